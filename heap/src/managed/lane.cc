#include "tern/heap/lane.h"

#include <algorithm>
#include <new>

#include "managed/sweep.h"
#include "pages/walk_budget.h"
#include "tern/base/empty_function.h"
#include "tern/base/fatal.h"
#include "tern/base/sanitizer.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::heap {

constinit std::atomic<Colours> colours{};
constinit SlotLookup slot_lookups[kSizeClassCount]{};

namespace {

// Bounds the time that one allocation spends sweeping spans that turn out to be full.
constexpr size_t kSweepsPerRefill = 64;

constinit base::Lock registry_lock;  // For adding a lane.
Lane* lanes = nullptr;
std::atomic<size_t> lane_count{1};  // Lane 0 stays empty.
std::atomic<int> flags_in_use{0};
// The epoch, above the lane that allocators have swept up to in it.
std::atomic<uint64_t> sweep_cursor{0};
// Spans that are on no list, because someone is sweeping them.
std::atomic<int> sweeps_in_flight{0};
// Each under its lane's lock. A Lane has no room to spare, and only the checked build uses these.
constinit WalkBudget walk_budgets[Lane::kMaxLanes];

// Once the arena has an address.
void prepare_arena() {
  // Managed objects may own malloc's blocks. The cards follow the heap.
  base::add_leak_root(arena.at(0), arena.cards - reinterpret_cast<uint8_t*>(arena.base));
  for (size_t i = 0; i < kSizeClassCount; ++i) {
    const SpanLayout& layout = kSpanLayouts[i];
    auto* const first =
        layout.marks_in_span ? reinterpret_cast<uint8_t*>(arena.base) : reinterpret_cast<uint8_t*>(arena.spans);
    slot_lookups[i] = {layout.reciprocal, layout.size, layout.marks_in_span ? kPageSize : sizeof(Span),
                       first + layout.marks_offset};
  }
}

uint8_t page_flags_of(const Kind& kind) {
  return kManaged | (kind.scanned ? kScanned : 0) | (kind.exact_fit ? kExactFit : 0) |
         (kind.destroy != nullptr ? kDestructors : 0) | (kind.closure ? kClosures : 0) |
         (kind.free_text != nullptr ? kOwnsText : 0);
}

// Sweeps one span of any lane. False if none is left.
bool sweep_any() {
  const uint64_t first = uint64_t{colours.load().epoch} << 32 | 1;
  for (;;) {
    uint64_t seen = sweep_cursor.load();
    const uint64_t cursor = std::max(seen, first);
    const auto index = static_cast<uint32_t>(cursor);
    if (index >= lane_count) return false;
    if (lanes[index].sweep_one()) return true;
    sweep_cursor.compare_exchange_strong(seen, cursor + 1);
  }
}

}  // namespace

void Lane::List::push(Span& span) {
  span.next = head;
  if (head == nullptr) tail = &span;
  head = &span;
}

Span* Lane::List::pop() {
  Span* span = head;
  if (span != nullptr) head = span->next;
  return span;
}

void Lane::List::absorb(List& other) {
  if (other.head == nullptr) return;
  other.tail->next = head;
  if (head == nullptr) tail = other.tail;
  head = other.head;
  other = {};
}

Lane& Lane::of(Kind& kind) {
  if (__atomic_load_n(&kind.lane_offset, __ATOMIC_ACQUIRE) == 0) [[unlikely]] {
    const base::LockGuard guard(registry_lock);
    if (kind.lane_offset == 0) {
      if (lanes == nullptr) lanes = static_cast<Lane*>(base::map_zeroed(kMaxLanes * sizeof(Lane)));
      const size_t index = lane_count;
      if (index == kMaxLanes) base::fatal("more than %zu different types were passed to make()", kMaxLanes - 1);
      Kind& own = (new (&lanes[index]) Lane)->kind_ = kind;
      // Such as that of a class which has one only to make it virtual.
      if (own.destroy != nullptr && base::is_empty_function(own.destroy)) own.destroy = nullptr;
      flags_in_use |= page_flags_of(own);
      lane_count = index + 1;
      base::store_release(kind.lane_offset, static_cast<uint32_t>(index * ThreadCache::kEntrySize));
    }
  }
  return lanes[kind.lane_offset / ThreadCache::kEntrySize];
}

Lane& Lane::at(LaneId id) { return lanes[static_cast<size_t>(id)]; }
size_t Lane::count() { return lane_count; }
bool Lane::any_has(int flags) { return (flags_in_use & flags) != 0; }
LaneId Lane::id() const { return static_cast<LaneId>(this - lanes); }

std::string_view Lane::type_name() const {
  std::string_view name = kind_.signature();
  name.remove_prefix(name.find("T = ") + 4);
  name.remove_suffix(1);
  return name;
}

void Lane::catch_up() {
  const Colours now = colours.load();
  if (epoch_ == now.epoch) return;
  if (!now.after_minor) unswept_.absorb(old_);
  unswept_.absorb(with_room_);
  unswept_.absorb(full_);
  epoch_ = now.epoch;
}

void Lane::file(Span& span, List& list) {
  TERN_ASSERT(owns(&span));
  TERN_ASSERT(&list == &with_room_ || is_full(span, kind_.size_class));
  const base::LockGuard guard(lock_);
  catch_up();
  (span.managed.epoch == epoch_ ? list : unswept_).push(span);
  TERN_ASSERT(!walk_budgets[this - lanes].allows(page_stats().managed / kPageSize) || lists_are_valid());
}

void Lane::put_span(Span& span, bool has_room) { file(span, has_room ? with_room_ : full_); }

// The caller ends the flight.
Span* Lane::take_unswept() {
  Span* span = unswept_.pop();
  if (span == nullptr) return nullptr;
  TERN_ASSERT(owns(span));
  __builtin_prefetch(unswept_.head);
  ++sweeps_in_flight;
  return span;
}

bool Lane::sweep_one() {
  Span* span = nullptr;
  {
    const base::LockGuard guard(lock_);
    catch_up();
    span = take_unswept();
  }
  if (span == nullptr) return false;
  switch (sweep(*span, kind_.size_class)) {
    case Swept::empty:
      free_span(span);
      break;
    case Swept::has_room:
      file(*span, with_room_);
      break;
    case Swept::full:
      file(*span, full_);
      break;
    case Swept::all_marked:
      file(*span, old_);
      break;
  }
  --sweeps_in_flight;
  return true;
}

Span* Lane::take_span() {
  for (size_t sweeps = 0; sweeps < kSweepsPerRefill; ++sweeps) {
    Span* span = nullptr;
    {
      const base::LockGuard guard(lock_);
      catch_up();
      if (Span* ready = with_room_.pop()) return ready;
      span = take_unswept();
    }
    if (span == nullptr) break;
    const Swept result = sweep(*span, kind_.size_class);
    const bool usable = result == Swept::empty || result == Swept::has_room;
    if (!usable) file(*span, result == Swept::full ? full_ : old_);
    --sweeps_in_flight;
    if (usable) return span;
  }
  Span* span = new_span(kSpanLayouts[kind_.size_class].pages);
  if (span != nullptr) publish(*span);
  return span;
}

Span* Lane::new_span(size_t pages) {
  Span* span = allocate_span(pages, Use::managed, Source::resident);
  for (size_t sweeps = 0;
       span == nullptr && (sweeps < kSweepsPerRefill + pages || passes_ceiling(pages)) && sweep_any(); ++sweeps) {
    span = allocate_span(pages, Use::managed, Source::resident);
  }
  if (span == nullptr) span = allocate_span(pages, Use::managed, Source::dense);
  if (span == nullptr) return nullptr;
  [[maybe_unused]] static const bool prepared = (prepare_arena(), true);
  const SpanLayout& layout = kSpanLayouts[kind_.size_class];
  base::fill(marks_of(span->first_page(), kind_.size_class), layout.marks_size, kFree);
  span->managed.epoch = colours.load().epoch;
  return span;
}

void Lane::publish(Span& span) const {
  set_page_entries(
      span.first_page(), span.pages,
      {page_flags_of(kind_), kind_.size_class, static_cast<uint16_t>(id()), static_cast<uint32_t>(span.first_page())});
}

void finish_sweeping() {
  // Not by the cursor: it may have passed a lane before the threads gave their spans back.
  for (size_t index = 1; index < lane_count; ++index) {
    while (lanes[index].sweep_one()) {
    }
  }
  while (sweeps_in_flight != 0) base::yield_cpu();
}

}  // namespace tern::heap
