#include "mark/marker.h"

#include <algorithm>
#include <utility>

#include "mark/phase.h"
#include "roots/cards.h"
#include "roots/stacks.h"

namespace tern::gc {
namespace {

// Steps between looks at whether other markers lack work, and the least that is worth waking one for.
constexpr int kStepsBetweenSharing = 4;
constexpr size_t kLeastToShare = 16;
// Of a chain, in one step: some microseconds' worth.
constexpr int kLinksPerStep = 256;
// A larger link is mostly data, which vectors pass over more quickly.
constexpr size_t kMaxScalarScan = 128;
// What looking at one address, and starting one job, are charged as, in bytes scanned.
constexpr int64_t kEffortPerAddress = 8;
constexpr int64_t kEffortPerRootJob = 16 << 10;

}  // namespace

// What an address in the arena leads to. It takes no branch to find out, and any page gives a mark that can be
// prefetched. A mark is read with acquire, so that the scan does not find what its slot held before it was zeroed.
struct Marker::Target {
  TERN_INLINE Target(uintptr_t address, uintptr_t base, const heap::PageEntry* pages) {
    const size_t offset = address - base;
    const auto page = std::bit_cast<heap::PageEntry>(
        __atomic_load_n(reinterpret_cast<const uint64_t*>(pages) + (offset >> heap::kPageShift), __ATOMIC_ACQUIRE));
    const heap::SlotLookup& lookup = heap::slot_lookups[page.size_class];
    const size_t index = lookup.slot_at(offset, page.first_page);
    mark = lookup.marks + page.first_page * lookup.marks_stride + index;
    object = {base + (size_t{page.first_page} << heap::kPageShift) + index * lookup.size, lookup.size};
    flags = page.flags;
  }

  uint8_t* mark;
  base::Piece object;  // Of no size if it is large.
  uint8_t flags;
};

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

TERN_INLINE void Marker::scan_pieces(std::span<const base::Piece> pieces, size_t bytes) {
  make_room(bytes / sizeof(Work));
  size_ = base::WordFilter::best().copy(pieces, heap::arena.base, heap::arena.size, stack_ + size_) - stack_;
  scanned_ += static_cast<int64_t>(bytes);
  effort_ += static_cast<int64_t>(bytes);
}

void Marker::scan(const std::byte* start, size_t size) {
  for (size_t done = 0; done < size; done += kPieceSize) {
    const base::Piece piece(reinterpret_cast<uintptr_t>(start + done), std::min(size - done, kPieceSize));
    scan_pieces({&piece, 1}, piece.size());
  }
}

TERN_INLINE void Marker::scan_ready() {
  scan_pieces({ready_, std::exchange(ready_count_, 0)}, std::exchange(ready_bytes_, 0));
}

void Marker::finish() {
  scan_ready();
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

// For one that has just been marked, and is too big for `ready_`.
[[gnu::noinline]] void Marker::add_big(base::Piece object) {
  const heap::Slot slot = heap::find_slot(object.start());
  if (object.size() == 0) marked_ += static_cast<int64_t>(slot.size());
  if ((slot.page.flags & heap::kScanned) != 0) add(Job::piece, reinterpret_cast<uintptr_t>(slot.start));
}

// A pipeline: find the slots of one batch and prefetch their marks; scan the objects of the batch before, which have
// arrived by now; then mark this batch and prefetch its objects. Nothing that varies between objects is a branch.
[[gnu::noinline]] void Marker::mark_batch(heap::Mark marked) {
  const uintptr_t base = heap::arena.base;
  const size_t extent = heap::arena.size;
  const heap::PageEntry* const pages = heap::arena.pages;
  uint8_t* marks[kBatch];
  base::Piece objects[kBatch];
  uint8_t flags[kBatch];
  size_t count = 0;
  const Work* top = stack_ + size_;
  // Down to the first job.
  for (const Work* const bottom = top - std::min(size_, kBatch); top != bottom && top[-1] - base < extent; --top) {
    const Target target(top[-1], base, pages);
    __builtin_prefetch(target.mark);
    marks[count] = target.mark;
    objects[count] = target.object;
    flags[count] = target.flags;
    count += target.flags & heap::kManaged;
  }
  effort_ += (stack_ + size_ - top) * kEffortPerAddress;
  size_ = top - stack_;

  // Otherwise the stack empties, and the next step can follow a chain.
  if (count > kLeastToShare || ready_count_ > kFew) scan_ready();

  const uint8_t unmarked_bit = marked ^ heap::kYoung;
  size_t ready = ready_count_;
  size_t ready_bytes = ready_bytes_;
  size_t bytes = 0;
  uint8_t spare_mark = 0;
  // Backwards, so that the scan leaves the first object's children on top.
  for (size_t i = count; i-- > 0;) {
    const size_t is_new = (base::load_acquire(*marks[i]) & unmarked_bit) != 0 ? 1 : 0;
    __atomic_store_n(base::choose(is_new != 0, marks[i], &spare_mark), marked, __ATOMIC_RELAXED);
    const base::Piece object = objects[i];
    const size_t size = object.size() & -is_new;
    bytes += size;
    if (size - is_new >= kMaxInlineScan) [[unlikely]] {
      add_big(object);
      continue;
    }
    const size_t is_ready = flags[i] / heap::kScanned & is_new;
    ready_[ready] = object;
    ready += is_ready;
    ready_bytes += size & -is_ready;
  }
  for (const base::Piece object : std::span(ready_, ready)) {
    __builtin_prefetch(object.start());
    __builtin_prefetch(object.start() + object.size() / 2);
    __builtin_prefetch(object.start() + object.size() - 1);
  }
  ready_count_ = ready;
  ready_bytes_ = ready_bytes;
  marked_ += static_cast<int64_t>(bytes);
}

// In a list, each object is found only from the one before. Branches are then well predicted, and let the CPU run
// ahead.
[[gnu::noinline]] void Marker::follow_chain(heap::Mark marked) {
  const uintptr_t base = heap::arena.base;
  const size_t extent = heap::arena.size;
  const heap::PageEntry* const pages = heap::arena.pages;
  size_t ready = ready_count_;
  size_t added = 0;
  size_t scanned = 0;
  size_t bytes = 0;
  const auto visit = [&](uintptr_t word) __attribute__((always_inline)) {
    if (word - base >= extent) return;
    const Target target(word, base, pages);
    if ((target.flags & heap::kManaged) == 0 || !is_unmarked(base::load_acquire(*target.mark), marked)) return;
    __atomic_store_n(target.mark, marked, __ATOMIC_RELAXED);
    bytes += target.object.size();
    if (target.object.size() - 1 >= kMaxInlineScan) {
      add_big(target.object);
    } else if ((target.flags & heap::kScanned) != 0) {
      ready_[ready++] = target.object;
      added += target.object.size();
    }
  };
  for (int links = 0; links < kLinksPerStep && ready - 1 < kFew && size_ == 0; ++links) {
    const base::Piece object = ready_[--ready];
    scanned += object.size();
    if (object.size() <= kMaxScalarScan) {
      for (size_t at = 0; at < object.size(); at += sizeof(Work)) visit(base::racy_load(object.start() + at));
    } else {
      Work* const first = stack_ + size_;
      const Work* const last = base::WordFilter::best().copy({&object, 1}, base, extent, first);
      // Any jobs that `visit` pushes take the places of words that it has had.
      for (const Work* word = first; word != last; ++word) visit(*word);
    }
  }
  ready_count_ = ready;
  ready_bytes_ += added - scanned;
  marked_ += static_cast<int64_t>(bytes);
  scanned_ += static_cast<int64_t>(scanned);
  effort_ += static_cast<int64_t>(scanned);
}

TERN_INLINE void Marker::step(heap::Mark marked) {
  if (size_ > 0 && stack_[size_ - 1] >> kJobShift != 0) return run_job(stack_[--size_]);
  size_ == 0 && ready_count_ <= kFew ? follow_chain(marked) : mark_batch(marked);
}

int64_t Marker::drain(int64_t budget) {
  // Taking work keeps the cycle from ending, so only then is the mark known to be this cycle's.
  if (size_ + ready_count_ == 0 && !refill()) return 0;
  const heap::Mark marked = current_mark();
  effort_ = 0;
  for (int steps = 1; effort_ < budget && (size_ + ready_count_ > 0 || refill()); ++steps) {
    step(marked);
    if (steps % kStepsBetweenSharing == 0 && size_ >= kLeastToShare && !work_pool.has_work()) {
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
