#include "mark/mutator.h"

#include <utility>

namespace tern::gc {

void ShadeBuffer::push(const void* address) {
  queue(address);
  // Either this sees the closing round, or that round's handshake comes later and flushes the buffer.
  veto_close();
}

void ShadeBuffer::queue_words(base::Piece words) {
  const size_t most = words.size() / sizeof(Work) + base::WordFilter::kSpareWords;
  if (block_ == nullptr || block_->count + most > WorkBlock::kCapacity) make_room();
  Work* const items = block_->items;
  block_->count =
      base::WordFilter::best().copy({&words, 1}, heap::arena.base, heap::arena.size, items + block_->count) - items;
}

// No branch depends on a mark, so the cache misses overlap.
void ShadeBuffer::drop_marked() {
  const heap::Mark marked = current_mark();
  Work* kept = block_->items;
  for (const Work item : std::span(block_->items, block_->count)) {
    *kept = item;
    if (const heap::Slot slot = heap::find_slot(reinterpret_cast<const void*>(item))) {
      kept += is_unmarked(base::load_relaxed(*slot.mark), marked) ? 1 : 0;
    }
  }
  block_->count = kept - block_->items;
}

// Leaves at least half a block.
void ShadeBuffer::make_room() {
  if (block_ != nullptr) {
    drop_marked();
    if (block_->count < WorkBlock::kCapacity / 2) return;
    work_pool.put(block_);
  }
  block_ = work_blocks.take();
  block_->count = 0;
}

void ShadeBuffer::flush() {
  if (block_ == nullptr) return;
  drop_marked();
  if (block_->count > 0) work_pool.put(std::exchange(block_, nullptr));
}

Mutator& Mutator::create(base::Thread& thread) {
  auto* mutator = new (base::map_zeroed(sizeof(Mutator))) Mutator;
  thread.mutator = mutator;
  return *mutator;
}

}  // namespace tern::gc
