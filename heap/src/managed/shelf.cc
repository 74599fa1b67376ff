#include "tern/heap/shelf.h"

#include <algorithm>
#include <new>
#include <utility>

#include "managed/slot_lanes.h"
#include "managed/sweep.h"
#include "pages/walk_budget.h"
#include "tern/base/fatal.h"
#include "tern/base/sanitizer.h"
#include "tern/heap/page_heap.h"

namespace tern::heap {

constinit std::atomic<Colours> colours{};
constinit SlotLookup slot_lookups[kSizeClassCount]{};

namespace {

// Bounds the time that one allocation spends sweeping spans that turn out to be full.
constexpr size_t kSweepsPerRefill = 64;
constexpr size_t kMaxShelves = kSizeClassCount << std::popcount(unsigned{kKindFlags});

Shelf* shelves = nullptr;
std::atomic<size_t> shelf_count{0};
// The epoch, above the shelf that allocators have swept up to in it.
std::atomic<uint64_t> sweep_cursor{0};
// Spans that are on no list, because someone is sweeping them.
std::atomic<int> sweeps_in_flight{0};
// Each under its shelf's lock. Only the checked build uses these.
constinit WalkBudget walk_budgets[kMaxShelves];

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

// Sweeps one span of any shelf. False if none is left.
bool sweep_any() {
  const uint64_t first = uint64_t{colours.load().epoch} << 32;
  for (;;) {
    uint64_t seen = sweep_cursor.load();
    const uint64_t cursor = std::max(seen, first);
    const auto index = static_cast<uint32_t>(cursor);
    if (index >= shelf_count) return false;
    if (shelves[index].sweep_one()) return true;
    sweep_cursor.compare_exchange_strong(seen, cursor + 1);
  }
}

}  // namespace

void Shelf::List::push(Span& span) {
  span.next = head;
  if (head == nullptr) tail = &span;
  head = &span;
}

Span* Shelf::List::pop() {
  Span* span = head;
  if (span != nullptr) head = span->next;
  return span;
}

void Shelf::List::absorb(List& other) {
  if (other.head == nullptr) return;
  other.tail->next = head;
  if (head == nullptr) tail = other.tail;
  head = other.head;
  other = {};
}

Shelf& Shelf::of(SizeClass size_class, uint8_t flags) {
  if (shelves == nullptr) shelves = static_cast<Shelf*>(base::map_zeroed(kMaxShelves * sizeof(Shelf)));
  Shelf* const end = shelves + shelf_count;
  Shelf* const shelf = std::find_if(
      shelves, end, [&](const Shelf& other) { return other.size_class_ == size_class && other.flags_ == flags; });
  if (shelf == end) {
    (new (shelf) Shelf)->size_class_ = size_class;
    shelf->flags_ = flags;
    ++shelf_count;
  }
  return *shelf;
}

void Shelf::catch_up() {
  const Colours now = colours.load();
  if (epoch_ == now.epoch) return;
  if (!now.after_minor) unswept_.absorb(old_);
  for (List& list : with_room_) unswept_.absorb(list);
  unswept_.absorb(full_);
  epoch_ = now.epoch;
}

Shelf::List& Shelf::list_for(const Span& span, Swept state) {
  if (span.managed.epoch != epoch_) return unswept_;
  if (state == Swept::has_room) return with_room_[span.managed.fullness];
  return state == Swept::full ? full_ : old_;
}

void Shelf::file(Span& span, Swept state) {
  TERN_ASSERT(owns(&span));
  const base::LockGuard guard(lock_);
  TERN_ASSERT(state == Swept::has_room || span.managed.has_holes || is_full(span, size_class_));
  catch_up();
  list_for(span, state).push(span);
  TERN_ASSERT(!walk_budgets[this - shelves].allows(page_stats().managed / kPageSize) || lists_are_valid());
}

void Shelf::put_span(Span& span, bool has_room) {
  span.managed.fullness = kGrades - 1;  // It has new objects, so it is to be filled before another is begun.
  file(span, has_room ? Swept::has_room : Swept::full);
}

Span* Shelf::take_fullest() {
  for (size_t grade = kGrades; grade-- > 0;) {
    if (Span* span = with_room_[grade].pop()) return span;
  }
  return nullptr;
}

// A sweep rewrites whole vectors of marks, which would undo this. Allocation only writes those that it takes.
bool Shelf::take_back(Span& span, base::BumpRange run) {
  ManagedSpan& managed = span.managed;
  const base::LockGuard guard(lock_);
  if (__atomic_load_n(&managed.is_being_swept, __ATOMIC_ACQUIRE)) return false;
  const SpanLayout& layout = kSpanLayouts[size_class_];
  uint8_t* const marks = marks_of(span.first_page(), size_class_);
  const size_t first_slot = layout.slot_at(run.next - span.start());
  // The span's owner can take a slot as soon as it is free. So each is freed once, and after its gap has been read.
  while (!run.empty()) {
    std::byte* const slot = std::exchange(run, run.rest(layout.size)).next;
    if (run.next != slot + layout.size) base::fill(slot, sizeof(size_t), 0);  // The span may be known to be zeroed.
    base::store_release<uint8_t>(marks[layout.slot_at(slot - span.start())], kFree);
  }
  managed.has_holes = true;
  if (first_slot < base::load_relaxed(managed.next_slot)) base::store_release<uint16_t>(managed.next_slot, first_slot);
  return true;
}

// The caller sweeps it, and ends the flight.
Span* Shelf::take_unswept() {
  Span* span = unswept_.pop();
  if (span == nullptr) return nullptr;
  TERN_ASSERT(owns(span));
  __builtin_prefetch(unswept_.head);
  span->managed.is_being_swept = true;
  ++sweeps_in_flight;
  return span;
}

bool Shelf::sweep_one() {
  Span* span = nullptr;
  {
    const base::LockGuard guard(lock_);
    catch_up();
    span = take_unswept();
  }
  if (span == nullptr) return false;
  if (const Swept result = sweep(*span, size_class_); result != Swept::empty) {
    file(*span, result);
  } else {
    drop_slot_lanes(*span);
    free_span(span);
  }
  --sweeps_in_flight;
  return true;
}

Span* Shelf::take_used_span(LaneId lane) {
  for (size_t sweeps = 0; sweeps < kSweepsPerRefill; ++sweeps) {
    Span* span = nullptr;
    {
      const base::LockGuard guard(lock_);
      catch_up();
      if (Span* ready = take_fullest()) return ready;
      span = take_unswept();
    }
    if (span == nullptr) break;
    const Swept result = sweep(*span, size_class_);
    const bool usable = result == Swept::empty || result == Swept::has_room;
    if (!usable) file(*span, result);
    // Within the flight, since no marker reads the span's entries until that ends.
    if (result == Swept::empty) {
      drop_slot_lanes(*span);
      if (page_entry(span->first_page()).lane() != lane) publish(*span, lane);
    }
    --sweeps_in_flight;
    if (usable) return span;
  }
  return nullptr;
}

Span* Shelf::take_span(LaneId lane) {
  if (Span* used = take_used_span(lane)) {
    if (page_entry(used->first_page()).lane() == lane || keep_slot_lanes(*used)) return used;
    put_span(*used, true);
    return nullptr;
  }
  Span* span = new_span(kSpanLayouts[size_class_].pages);
  if (span != nullptr) publish(*span, lane);
  return span;
}

Span* Shelf::new_span(size_t pages) {
  Span* span = allocate_span(pages, Use::managed, Source::resident);
  for (size_t sweeps = 0;
       span == nullptr && (sweeps < kSweepsPerRefill + pages || passes_ceiling(pages)) && sweep_any(); ++sweeps) {
    span = allocate_span(pages, Use::managed, Source::resident);
  }
  // The pacer already counts garbage as free, and a thread that is giving back a large span may be off its CPU.
  while (span == nullptr && sweeps_in_flight != 0 && passes_ceiling(pages)) base::yield_cpu();
  if (span == nullptr) span = allocate_span(pages, Use::managed, Source::dense);
  if (span == nullptr) return nullptr;
  [[maybe_unused]] static const bool prepared = (prepare_arena(), true);
  base::fill(marks_of(span->first_page(), size_class_), kSpanLayouts[size_class_].marks_size, kFree);
  span->managed.epoch = colours.load().epoch;
  return span;
}

void Shelf::publish(Span& span, LaneId lane) const {
  set_page_entries(span.first_page(), span.pages,
                   {flags_, size_class_, static_cast<uint16_t>(lane), static_cast<uint32_t>(span.first_page())});
}

void finish_sweeping() {
  // Not by the cursor: it may have passed a shelf before the threads gave their spans back.
  for (size_t index = 0; index < shelf_count; ++index) {
    while (shelves[index].sweep_one()) {
    }
  }
  while (sweeps_in_flight != 0) base::yield_cpu();
}

}  // namespace tern::heap
