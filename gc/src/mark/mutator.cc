#include "mark/mutator.h"

#include <utility>

namespace tern::gc {

void ShadeBuffer::push(const void* address) {
  if (block_ == nullptr) block_ = work_blocks.take();
  block_->items[block_->count++] = reinterpret_cast<Work>(address);
  // Either this sees the closing round, or that round's handshake comes later and flushes the buffer.
  veto_close();
  if (block_->count == WorkBlock::kCapacity) flush();
}

void ShadeBuffer::flush() {
  if (block_ == nullptr) return;
  size_t kept = 0;
  for (size_t i = 0; i < block_->count; ++i) {
    if (needs_marking(reinterpret_cast<const void*>(block_->items[i]))) block_->items[kept++] = block_->items[i];
  }
  block_->count = kept;
  if (kept > 0) work_pool.put(std::exchange(block_, nullptr));
}

Mutator& Mutator::create(base::Thread& thread) {
  auto* mutator = new (base::map_zeroed(sizeof(Mutator))) Mutator;
  thread.mutator = mutator;
  return *mutator;
}

}  // namespace tern::gc
