#include "pacing/malloc_watch.h"

#include <algorithm>

#include "destroy/destructors.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

// Cycles that rest on a guess are this many of their own CPU times apart, and no closer than this.
constexpr int kGuessSpacing = 20;
constexpr base::Nanos kMinGuessInterval = 2 * base::kMillisecond;
// A guess holds allocation up only for cycles that are short enough to come this often.
constexpr base::Nanos kShortGuessInterval = 20 * base::kMillisecond;

int64_t freed_by_destructors() { return static_cast<int64_t>(destructor_counts().bytes_freed); }

}  // namespace

Urgency MallocWatch::review(int64_t bytes, base::Nanos time, const Pacer& pacer) const {
  const heap::Allocated allocated = heap::total_allocated();
  // Another allocator reuses what destructors freed without the resident size showing it, so growth is also reckoned
  // from what objects of each type have turned out to own.
  const int64_t owned = (allocated.owned - baseline_.owned) - (freed_by_destructors() - baseline_.freed);
  const int64_t growth = std::max(bytes - baseline_.measured, owned);
  const int64_t allowance = pacer.malloc_allowance(baseline_.in_use);
  const bool may_guess = objects_per_cycle_ != 0 && time >= guess_after_ + guess_interval_;
  const int64_t guessed = may_guess ? (allocated.objects - baseline_.objects) / objects_per_cycle_ : 0;
  if (growth / 2 >= allowance || (guessed >= 2 && guess_interval_ <= kShortGuessInterval)) return Urgency::overdue;
  return growth >= allowance || guessed >= 1 ? Urgency::due : Urgency::none;
}

void MallocWatch::begin_full_cycle(int64_t bytes, bool for_growth) {
  const heap::Allocated allocated = heap::total_allocated();
  for_growth_ = for_growth;
  grown_between_cycles_ = bytes - at_full_cycle_.measured;
  at_full_cycle_.measured = bytes;
  at_full_cycle_.freed = freed_by_destructors();
  at_full_cycle_.owned = allocated.owned;
  at_full_cycle_.objects = allocated.objects;
}

void MallocWatch::end_full_cycle(base::Nanos cpu_time) {
  guess_after_ = base::now();
  guess_interval_ = std::max(kGuessSpacing * cpu_time, kMinGuessInterval);
}

bool MallocWatch::growth_is_unexplained() const {
  // Tern's own malloc reports every free.
  return for_growth_ && heap::page_stats().malloc == 0 &&
         freed_by_destructors() - at_full_cycle_.freed < (at_full_cycle_.measured - baseline_.measured) / 2;
}

bool MallocWatch::wants_trim() const {
  // glibc reuses small blocks in the order in which another thread freed them, and that scatters them more with each
  // cycle, until programs run at a third of their speed. A trim merges them. It looks at every free block, so it is
  // worth its cost only if destructors have freed a good share of the whole.
  constexpr int kShare = 4;
  return growth_is_unexplained() ||
         (base::malloc_is_glibcs() && freed_by_destructors() - baseline_.freed >= at_full_cycle_.measured / kShare);
}

void MallocWatch::settle(int64_t bytes, bool complete, const Pacer& pacer) {
  const uint64_t destructors = destructor_counts().run;
  const int64_t freed = freed_by_destructors();
  const int64_t grown = at_full_cycle_.measured - baseline_.measured;
  const int64_t objects = std::max<int64_t>(at_full_cycle_.objects - baseline_.objects, 1);
  // An allocator's size includes what is free for reuse. So the estimate rises only by growth that destructors have not
  // undone, or each allowance would become part of the next.
  const int64_t kept = std::max<int64_t>(grown_between_cycles_ - (freed - baseline_.freed), 0);
  int64_t left = std::min({at_full_cycle_.measured - (freed - at_full_cycle_.freed), bytes, baseline_.in_use + kept});
  if (growth_is_unexplained() && destructors != baseline_.destructors) {
    // The objects that were born since the cycle began may own as much as those before, and be garbage too.
    const int64_t born_since = std::min(heap::total_allocated().objects - at_full_cycle_.objects, objects);
    left = std::min(left, bytes - grown / objects * born_since);
    // What another allocator keeps for reuse is not in use either. Its resident size will not grow until that is used
    // up, so the next cycle is also due after as many objects as this one took.
    if (!base::malloc_is_glibcs() && grown >= pacer.malloc_allowance(baseline_.in_use)) {
      objects_per_cycle_ = objects_per_cycle_ != 0 ? std::min(objects_per_cycle_, objects) : objects;
    }
  }
  baseline_ = {.in_use = complete && objects_per_cycle_ == 0 ? std::max<int64_t>(left, 0) : baseline_.in_use,
               .measured = bytes,
               .owned = at_full_cycle_.owned,
               .freed = freed,
               .objects = at_full_cycle_.objects,
               .destructors = destructors};
}

}  // namespace tern::gc
