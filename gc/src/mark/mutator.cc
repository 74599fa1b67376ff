#include "mark/mutator.h"

#include <atomic>
#include <utility>

namespace tern::gc {
namespace {

std::atomic<WorkBlock*> left_blocks{nullptr};

}  // namespace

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

// Neither a branch nor the address of a store depends on a mark until all are read, so the cache misses overlap.
void ShadeBuffer::drop_marked() {
  const heap::Mark marked = current_mark();
  const std::span items(block_->items, block_->count);
  bool stays[WorkBlock::kCapacity];
  bool any_stays = false;
  for (size_t i = 0; i < items.size(); ++i) {
    const heap::Slot slot = heap::find_slot(reinterpret_cast<const void*>(items[i]));
    any_stays |= stays[i] = slot && is_unmarked(base::load_relaxed(*slot.mark), marked);
  }
  size_t kept = 0;
  for (size_t i = 0; any_stays && i < items.size(); kept += stays[i++] ? 1 : 0) items[kept] = items[i];
  block_->count = kept;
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

void ShadeBuffer::leave_for_collector() {
  WorkBlock* const block = std::exchange(block_, nullptr);
  block->next = left_blocks.load(std::memory_order_relaxed);
  while (!left_blocks.compare_exchange_weak(block->next, block, std::memory_order_release, std::memory_order_relaxed)) {
  }
}

void ShadeBuffer::flush_left_blocks() {
  for (WorkBlock* next = left_blocks.exchange(nullptr, std::memory_order_acquire); next != nullptr;) {
    ShadeBuffer buffer;
    buffer.block_ = std::exchange(next, next->next);
    buffer.flush();
    if (buffer.block_ != nullptr) work_blocks.give(buffer.block_);
  }
}

Mutator& Mutator::create(base::Thread& thread) {
  auto* mutator = new (base::map_zeroed(sizeof(Mutator))) Mutator;
  thread.mutator = mutator;
  return *mutator;
}

}  // namespace tern::gc
