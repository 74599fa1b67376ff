#include "pacing/gauge.h"

#include <algorithm>
#include <cstdlib>

#include "destroy/destructors.h"
#include "tern/base/internal/os.h"
#include "tern/base/mappings.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

// Page tables cost several times as much to ask about, and mostly grow by a five-hundredth of the rest.
constexpr base::Nanos kPageTablesFresh = 20 * base::kMillisecond;
// Lazily freed pages take a walk of the page tables to count. That is done again once the heap has changed by this
// much, or the kernel has had this long to take some.
constexpr int64_t kLazyChange = 4 << 20;
constexpr base::Nanos kLazyFresh = base::kSecond;

// The heap's pages are counted again once the estimate has moved by this share of the limit. The faults that moved it
// took longer than the count does.
constexpr int64_t kRecountShare = 100;

int64_t signed_size(size_t size) { return static_cast<int64_t>(size); }

}  // namespace

// Under GODEBUG=madvdontneed=0, pages that were given back stay resident until the kernel wants them.
int64_t Gauge::lazily_freed(base::Nanos time, int64_t heap_resident) {
  if (base::debug_settings().madvdontneed != 0) return 0;
  if (time - lazily_freed_at_ >= kLazyFresh || std::abs(heap_resident - heap_resident_then_) >= kLazyChange) {
    lazily_freed_ = signed_size(base::lazily_freed_bytes());
    heap_resident_then_ = heap_resident;
    lazily_freed_at_ = time;
  }
  return lazily_freed_;
}

void Gauge::count_outside(int64_t resident) {
  const int64_t in_heap = signed_size(base::resident_bytes_in(heap::arena.base, base::load_relaxed(heap::arena.size)));
  if (in_heap == 0) return;  // The kernel would not say.
  // Pages come and go during the count, so the answer lies between these two.
  const int64_t after = signed_size(base::anonymous_resident_bytes());
  counted_outside_ =
      std::clamp(counted_outside_, std::min(resident, after) - in_heap, std::max(resident, after) - in_heap);
}

void Gauge::refresh(base::Nanos max_age, int64_t limit) {
  const base::Nanos time = base::now();
  if (time - measured_at_ < max_age) return;
  measured_at_ = time;
  // The heap may change between the two readings, and must not be taken for something else.
  const size_t before = heap::page_stats().resident();
  const int64_t resident = signed_size(base::anonymous_resident_bytes());
  const int64_t in_heap = signed_size(std::max(before, heap::page_stats().resident()));
  const int64_t outside = resident - in_heap - lazily_freed(time, in_heap);
  outside_heap_ = std::max<int64_t>(outside, 0);
  // While the heap and all that is resident fit side by side, nothing that one hides of the other matters.
  if (in_heap + resident < limit) {
    counted_outside_ = 0;
    outside_when_counted_.reset();
  } else if (!outside_when_counted_ || std::abs(outside - *outside_when_counted_) > limit / kRecountShare) {
    outside_when_counted_ = outside;
    count_outside(resident);
  }
  if (time - page_tables_at_ < kPageTablesFresh) return;
  page_tables_ = signed_size(base::page_table_bytes());
  page_tables_at_ = time;
}

Readings Gauge::read(int64_t heap) const {
  const heap::PageStats pages = heap::page_stats();
  const heap::Allocated allocated = heap::total_allocated();
  const DestructorCounts destructors = destructor_counts();
  const bool has_owners = heap::Lane::any_has(heap::kDestructors | heap::kOwnsText);
  const bool is_terns = pages.malloc != 0;
  return {.time = base::now(),
          .heap = heap,
          .managed_pages = signed_size(pages.managed),
          .fixed = beside_heap() + signed_size(pages.malloc),
          .malloc = is_terns                                 ? Malloc::tern
                    : has_owners && base::malloc_is_glibcs() ? Malloc::glibc
                                                             : Malloc::other,
          .malloc_bytes = is_terns ? signed_size(pages.malloc) : outside_heap_,
          .has_owners = has_owners,
          .owners = allocated.owners,
          .owned = allocated.owned,
          .deaths = static_cast<int64_t>(destructors.run),
          .freed = signed_size(destructors.bytes_freed),
          .graph_room = destructors.graph_room};
}

}  // namespace tern::gc
