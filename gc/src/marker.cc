#include "marker.h"

#include <algorithm>
#include <utility>

#include "cards.h"
#include "phase.h"
#include "stacks.h"

namespace tern::gc {
namespace {

// Steps between looks at whether other markers lack work.
constexpr int kStepsBetweenSharing = 16;
// What looking at one address, and starting one job, are charged as, in bytes scanned.
constexpr int64_t kEffortPerAddress = 8;
constexpr int64_t kEffortPerRootJob = 16 << 10;

// Stores every word, and keeps those that point into the arena: a branch here would often be mispredicted.
TERN_INLINE Work* push_words(const std::byte* start, size_t size, Work* top, uintptr_t base, size_t extent) {
  for (const std::byte* const end = start + size; start < end; start += sizeof(Work)) {
    const uintptr_t word = base::racy_load(start);
    *top = word;
    top += word - base < extent ? 1 : 0;
  }
  return top;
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

void Marker::finish() {
  scan_ready();
  while (size_ > 0) give_away(std::min(size_, WorkBlock::kCapacity));
  report();
  if (std::exchange(holds_work_, false)) work_pool.leave();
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
  for (size_t done = 0; done < size; done += kPieceSize) {
    const size_t part = std::min(size - done, kPieceSize);
    make_room(part / sizeof(Work));
    size_ = push_words(start + done, part, stack_ + size_, heap::arena.base, heap::arena.size) - stack_;
  }
}

void Marker::scan_ready() {
  make_room(kBatch * kMaxInlineScan / sizeof(Work));
  const uintptr_t base = heap::arena.base;
  const size_t extent = heap::arena.size;
  Work* top = stack_ + size_;
  size_t scanned = 0;
  for (size_t i = std::exchange(ready_count_, 0); i-- > 0;) {
    const auto [start, size] = ready_[i];
    if (size - 1 < kMaxInlineScan) [[likely]] {
      top = push_words(start, size, top, base, extent);
      scanned += size;
    } else {
      *top++ = Work{static_cast<uint8_t>(Job::piece)} << kJobShift | reinterpret_cast<uintptr_t>(start);
    }
  }
  size_ = top - stack_;
  scanned_ += static_cast<int64_t>(scanned);
  effort_ += static_cast<int64_t>(scanned);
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

// A pipeline: find the slots of one batch and prefetch their marks; scan the objects of the batch before, which have
// arrived by now; then mark this batch and prefetch its objects.
template <bool kDying>
TERN_INLINE void Marker::step(heap::Mark marked) {
  if (size_ > 0 && stack_[size_ - 1] >> kJobShift != 0) [[unlikely]] {
    return run_job(stack_[--size_]);
  }
  struct Candidate {
    uint8_t* mark;
    const std::byte* start;
    uint32_t size;
    uint32_t flags;
  };
  Candidate batch[kBatch];
  size_t count = 0;
  const Work* top = stack_ + size_;
  for (const Work* const bottom = top - std::min(size_, kBatch); top > bottom && top[-1] >> kJobShift == 0;) {
    const heap::Slot slot = heap::find_slot(reinterpret_cast<const void*>(*--top));
    if (!slot) continue;
    __builtin_prefetch(slot.mark, 1);
    batch[count++] = {slot.mark, slot.start, slot.small_size, slot.page.flags};
  }
  effort_ += (stack_ + size_ - top) * kEffortPerAddress;
  size_ = top - stack_;

  scan_ready();

  size_t ready = 0;
  size_t bytes = 0;
  for (size_t i = 0; i < count; ++i) {
    const Candidate candidate = batch[i];
    const uint8_t mark = base::load_relaxed(*candidate.mark);
    if (!is_unmarked(mark, marked) || (kDying && mark == heap::kDying)) continue;
    base::store_release<uint8_t>(*candidate.mark, kDying ? heap::kDying : marked);
    bytes += candidate.size != 0 ? candidate.size : heap::find_slot(candidate.start).size();
    if ((candidate.flags & heap::kScanned) == 0) continue;
    __builtin_prefetch(candidate.start);
    __builtin_prefetch(candidate.start + std::min<size_t>(candidate.size, 2 * base::kCacheLine) - 1);
    ready_[ready++] = {candidate.start, candidate.size};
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
    step<false>(marked);
    if (steps % kStepsBetweenSharing == 0 && size_ > 1 && !work_pool.has_work()) {
      give_away(std::min(size_ / 2, WorkBlock::kCapacity));
    }
  }
  report();
  return effort_;
}

int64_t Marker::drain_dying() {
  const heap::Mark marked = current_mark();
  while (size_ + ready_count_ > 0 || refill()) step<true>(marked);
  scanned_ = 0;
  return std::exchange(marked_, 0);
}

}  // namespace tern::gc
