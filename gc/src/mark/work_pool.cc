#include "mark/work_pool.h"

#include <utility>

#include "mark/phase.h"

namespace tern::gc {

void WorkPool::put(WorkBlock* block) {
  bool was_empty = false;
  {
    const base::LockGuard guard(lock_);
    block->next = head_.load(std::memory_order_relaxed);
    was_empty = block->next == nullptr;
    head_.store(block, std::memory_order_relaxed);
  }
  veto_close();
  if (was_empty) changed.notify_all();
}

WorkBlock* WorkPool::take(bool holds_work) {
  if (!has_work()) return nullptr;
  const base::LockGuard guard(lock_);
  WorkBlock* block = head_.load(std::memory_order_relaxed);
  // A closing round checks under this lock that nobody holds work, and nobody may start to while it lasts.
  if (block == nullptr || !open_ || phase != Phase::marking) return nullptr;
  head_.store(block->next, std::memory_order_relaxed);
  if (!holds_work) ++holders_;
  return block;
}

void WorkPool::discard(FunctionRef<void(Work)> visit) {
  for (WorkBlock* block = head_.exchange(nullptr); block != nullptr;) {
    for (size_t i = 0; i < block->count; ++i) visit(block->items[i]);
    work_blocks.give(std::exchange(block, block->next));
  }
}

void WorkPool::join() {
  const base::LockGuard guard(lock_);
  ++holders_;
}

void WorkPool::leave() {
  bool drained = false;
  {
    const base::LockGuard guard(lock_);
    drained = --holders_ == 0 && !has_work();
  }
  if (drained) changed.notify_all();
}

bool WorkPool::is_drained() {
  const base::LockGuard guard(lock_);
  return holders_ == 0 && !has_work();
}

}  // namespace tern::gc
