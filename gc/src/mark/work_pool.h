// The marking work that no marker holds.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mark/recycler.h"
#include "roots/function_ref.h"
#include "tern/base/lock.h"

namespace tern::gc {

// An address in the arena whose object is to be marked, or, with a tag in the top bits, a job (see Marker).
using Work = uintptr_t;

struct WorkBlock {
  static constexpr size_t kCapacity = 510;

  WorkBlock* next = nullptr;
  size_t count = 0;
  Work items[kCapacity];
};
inline constinit Recycler<WorkBlock> work_blocks;

class WorkPool {
 public:
  // Takes over a block that is not empty. A closing round then fails.
  void put(WorkBlock* block);

  // Work may only be taken while the pool is open: once every thread has seen the barrier, until marking ends.
  void open() { open_ = true; }
  bool is_open() const { return open_; }
  void close() { open_ = false; }
  // Empties it of what threads queued as marking ended, and since.
  void discard(FunctionRef<void(Work)> visit);

  // Null if there is none. Otherwise the caller counts as holding work, if it did not yet, until it leaves.
  WorkBlock* take(bool holds_work);
  void join();
  void leave();

  bool has_work() const { return head_.load(std::memory_order_relaxed) != nullptr; }
  // No work is left here or with any marker. Threads may still have some in their shade buffers.
  bool is_drained();

  // Notified when work arrives, when the pool drains, and when a cycle ends.
  base::Signal changed;

 private:
  base::Lock lock_;
  std::atomic<WorkBlock*> head_{nullptr};  // Changed under the lock, and read without it as a hint.
  std::atomic<bool> open_{false};
  int holders_ TERN_GUARDED_BY(lock_) = 0;
};
alignas(base::kCacheLine) inline constinit WorkPool work_pool;

}  // namespace tern::gc
