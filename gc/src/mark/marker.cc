#include "mark/marker.h"

#include <algorithm>
#include <utility>

#include "mark/phase.h"
#include "roots/cards.h"
#include "roots/stacks.h"

namespace tern::gc {
namespace {

// Steps between looks at whether other markers lack work.
constexpr int kStepsBetweenSharing = 16;
// What looking at one address, and starting one job, are charged as, in bytes scanned.
constexpr int64_t kEffortPerAddress = 8;
constexpr int64_t kEffortPerRootJob = 16 << 10;

TERN_INLINE void push_word(const std::byte* at, Work* stack, size_t& size, uintptr_t base, size_t extent) {
  const uintptr_t word = base::racy_load(at);
  if (word - base < extent) stack[size++] = word;
}

}  // namespace

Marker& Marker::create() { return *new (base::map_zeroed(sizeof(Marker))) Marker; }

void Marker::join() {
  if (!std::exchange(holds_work_, true)) work_pool.join();
}

void Marker::report() {
  if (marked_ != 0) mark_totals.marked += std::exchange(marked_, 0);
  if (scanned_ != 0) mark_totals.heap_scanned += std::exchange(scanned_, 0);
}

// From the bottom, where the largest subgraphs are.
void Marker::give_away(size_t count) {
  WorkBlock* block = work_blocks.take();
  block->count = count;
  for (size_t i = 0; i < count; ++i) block->items[i] = base::racy_load(&stack_[i]);
  size_ -= count;
  // The top fills the gap. Order matters little, and this costs no more than the copy did.
  const size_t moved = std::min(count, size_);
  for (size_t i = 0; i < moved; ++i) stack_[i] = base::racy_load(&stack_[size_ + count - moved + i]);
  if (private_) {
    block->next = std::exchange(overflow_, block);
  } else {
    work_pool.put(block);
  }
}

bool Marker::refill() {
  WorkBlock* block = private_ ? overflow_ : work_pool.take(holds_work_);
  if (block == nullptr) return false;
  if (private_) overflow_ = block->next;
  holds_work_ = !private_;
  for (size_t i = 0; i < block->count; ++i) stack_[size_++] = base::racy_load(&block->items[i]);
  work_blocks.give(block);
  return true;
}

void Marker::scan(const std::byte* start, size_t size) {
  scanned_ += static_cast<int64_t>(size);
  effort_ += static_cast<int64_t>(size);
  const uintptr_t base = heap::arena.base;
  const size_t extent = heap::arena.size;
  for (const std::byte* const end = start + size; start < end;) {
    const std::byte* const stop = std::min(start + kPieceSize, end);
    make_room((stop - start) / sizeof(Work));
    size_t top = size_;
#pragma GCC unroll 4
    for (; start < stop; start += sizeof(Work)) push_word(start, stack_, top, base, extent);
    size_ = top;
  }
}

TERN_INLINE void Marker::scan_objects(const uintptr_t* objects, size_t count) {
  make_room(kBatch * kMaxInlineScan / sizeof(Work));
  const uintptr_t base = heap::arena.base;
  const size_t extent = heap::arena.size;
  size_t top = size_;
  size_t scanned = 0;
  while (count-- > 0) {
    const size_t size = objects[count] >> kSizeShift;
    const uintptr_t address = objects[count] - (size << kSizeShift);
    if (size > kMaxInlineScan) [[unlikely]] {
      stack_[top++] = Work{static_cast<uint8_t>(Job::piece)} << kJobShift | address;
      continue;
    }
    // Every slot has two words at least.
    const auto* start = reinterpret_cast<const std::byte*>(address);
    push_word(start, stack_, top, base, extent);
    push_word(start + sizeof(Work), stack_, top, base, extent);
    for (size_t at = 2 * sizeof(Work); at < size; at += sizeof(Work)) push_word(start + at, stack_, top, base, extent);
    scanned += size;
  }
  size_ = top;
  scanned_ += static_cast<int64_t>(scanned);
  effort_ += static_cast<int64_t>(scanned);
}

void Marker::finish() {
  scan_objects(ready_, std::exchange(ready_count_, 0));
  while (size_ > 0) give_away(std::min(size_, WorkBlock::kCapacity));
  report();
  if (std::exchange(holds_work_, false)) work_pool.leave();
}

void Marker::run_job(Work work) {
  const uintptr_t argument = work & ((Work{1} << kJobShift) - 1);
  switch (static_cast<Job>(work >> kJobShift)) {
    case Job::piece: {
      const auto* start = reinterpret_cast<const std::byte*>(argument);
      const heap::Slot slot = heap::find_slot(start);
      const size_t left = slot.start + slot.size() - start;
      if (left > kPieceSize) add(Job::piece, argument + kPieceSize);
      return scan(start, std::min(left, kPieceSize));
    }
    case Job::cards:
      scan_arena_cards(*this, argument);
      break;
    case Job::stacks:
      Stacks::scan_some_parked(*this, argument);
      break;
    case Job::none:
      break;
  }
  effort_ += kEffortPerRootJob;
}

void Marker::mark_large(heap::PageEntry page, heap::Mark marked) {
  uint8_t& mark = *heap::marks_of(page.first_page, heap::kLarge);
  if (!is_unmarked(base::load_relaxed(mark), marked)) return;
  base::store_release<uint8_t>(mark, marked);
  const heap::Span& span = heap::arena.spans[page.first_page];
  marked_ += static_cast<int64_t>(span.managed.object_size);
  if ((page.flags & heap::kScanned) != 0) add(Job::piece, reinterpret_cast<uintptr_t>(span.start()));
}

// A pipeline: find the slots of one batch and prefetch their marks; scan the objects of the batch before, which have
// arrived by now; then mark this batch and prefetch its objects.
void Marker::step(heap::Mark marked) {
  if (size_ > 0 && stack_[size_ - 1] >> kJobShift != 0) return run_job(stack_[--size_]);
  const uintptr_t base = heap::arena.base;
  const size_t extent = heap::arena.size;
  const auto* const pages = reinterpret_cast<const uint64_t*>(heap::arena.pages);
  uint8_t* marks[kBatch];
  uintptr_t objects[kBatch];  // Without an address if there is nothing to scan.
  size_t count = 0;
  heap::PageEntry large{};
  const Work* top = stack_ + size_;
  for (const Work* const bottom = top - std::min(size_, kBatch); top != bottom;) {
    const size_t offset = top[-1] - base;
    if (offset >= extent) break;  // A job.
    --top;
    const auto page =
        std::bit_cast<heap::PageEntry>(__atomic_load_n(pages + (offset >> heap::kPageShift), __ATOMIC_ACQUIRE));
    if ((page.flags & heap::kManaged) == 0) [[unlikely]] {
      continue;
    }
    if (page.size_class == heap::kLarge) [[unlikely]] {
      large = page;
      break;
    }
    const heap::SlotLookup& lookup = heap::slot_lookups[page.size_class];
    const size_t index = lookup.slot_at(offset, page.first_page);
    const uintptr_t start = base + (size_t{page.first_page} << heap::kPageShift) + index * lookup.size;
    marks[count] = lookup.marks + page.first_page * lookup.marks_stride + index;
    __builtin_prefetch(marks[count]);
    objects[count++] = lookup.size << kSizeShift | ((page.flags & heap::kScanned) != 0 ? start : 0);
  }
  effort_ += (stack_ + size_ - top) * kEffortPerAddress;
  size_ = top - stack_;
  if (large.flags != 0) mark_large(large, marked);

  scan_objects(ready_, ready_count_);

  size_t ready = 0;
  size_t bytes = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!is_unmarked(base::load_relaxed(*marks[i]), marked)) continue;
    __atomic_store_n(marks[i], marked, __ATOMIC_RELAXED);
    const size_t size = objects[i] >> kSizeShift;
    const auto* const start = reinterpret_cast<const std::byte*>(objects[i] - (size << kSizeShift));
    bytes += size;
    if (start == nullptr) continue;
    __builtin_prefetch(start);
    if (size > 2 * sizeof(Work)) __builtin_prefetch(start + std::min(size, 2 * base::kCacheLine) - 1);
    ready_[ready++] = objects[i];
  }
  ready_count_ = ready;
  marked_ += static_cast<int64_t>(bytes);
}

int64_t Marker::drain(int64_t budget) {
  // Taking work keeps the cycle from ending, so only then is the mark known to be this cycle's.
  if (size_ + ready_count_ == 0 && !refill()) return 0;
  const heap::Mark marked = current_mark();
  effort_ = 0;
  for (int steps = 1; effort_ < budget && (size_ + ready_count_ > 0 || refill()); ++steps) {
    step(marked);
    if (steps % kStepsBetweenSharing == 0 && size_ > 1 && !work_pool.has_work()) {
      give_away(std::min(size_ / 2, WorkBlock::kCapacity));
    }
  }
  report();
  return effort_;
}

void Marker::drain_privately() {
  const heap::Mark marked = current_mark();
  while (size_ + ready_count_ > 0 || refill()) step(marked);
  report();
}

}  // namespace tern::gc
