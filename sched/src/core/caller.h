// The way into the scheduler, for a goroutine or a plain thread.
#pragma once

#include <cstdint>

#include "core/scheduler.h"

namespace tern::sched {

struct ThreadState {
  Worker* worker = nullptr;      // Null on a plain thread, and inside blocking().
  Worker* own_worker = nullptr;  // Null on a plain thread.
  uint64_t random = 0;
  uint64_t random_seed = 0;              // The seed of randomize_scheduling that `random` comes from.
  std::atomic<Locals*> locals{nullptr};  // A plain thread's.
};
TERN_THREAD_LOCAL(ThreadState, tern_sched_state, thread_state)

TERN_INLINE Worker* current_worker() { return thread_state().load<Worker*, offsetof(ThreadState, worker)>(); }

// Null on a plain thread.
TERN_INLINE Goroutine* current_goroutine() {
  const Worker* worker = thread_state()->own_worker;
  return worker != nullptr ? worker->goroutine.load(std::memory_order_relaxed) : nullptr;
}

// Below `bound`. Wyrand, which is good enough for fairness and costs one multiplication.
TERN_INLINE uint32_t random_below(uint32_t bound) {
  const uint64_t state = thread_state()->random += 0xa0761d6478bd642f;
  const __uint128_t product = static_cast<__uint128_t>(state) * (state ^ 0xe7037ed1a0b428db);
  return static_cast<uint32_t>(uint64_t{static_cast<uint32_t>((product >> 64) ^ product)} * bound >> 32);
}

// Finds out whether the monitor has really taken the processor, and if so tries for another.
Processor* recover_processor(Worker& worker);

TERN_INLINE void enter_scheduler(Worker& worker) {
  worker.thread->enter_runtime();
  const int depth = worker.depth.load(std::memory_order_relaxed);
  worker.depth.store(depth + 1, std::memory_order_relaxed);
  base::compiler_fence();
  if (depth != 0) [[unlikely]] {
    return;
  }
  Processor* const owned = worker.owned.load(std::memory_order_acquire);
  worker.processor = owned != nullptr ? owned : recover_processor(worker);
}

TERN_INLINE void leave_scheduler(Worker& worker) {
  bump(worker.depth, -1);
  worker.thread->leave_runtime();
}

// Whether the caller of an operation expects that it may come back on another thread.
enum class MayBlock : bool { no, yes };

// Honours the monitor's request for a yield. Called outside the scheduler.
void give_way(Worker& worker, MayBlock may_block);

// Parks the running goroutine, which is already waiting or queued. Returns the worker that resumed it.
Worker& switch_away(Worker& worker);

// A RuntimeScope in which a goroutine also has the use of its processor. Callers nest, but only the outermost may park.
class Caller {
 public:
  TERN_INLINE explicit Caller(MayBlock may_block = MayBlock::no) : worker_(current_worker()), may_block_(may_block) {
    if (worker_ != nullptr) [[likely]] {
      enter_scheduler(*worker_);
    } else {
      base::Thread::attach().enter_runtime();
    }
  }
  TERN_INLINE ~Caller() {
    if (worker_ == nullptr) [[unlikely]] {
      base::Thread::current()->leave_runtime();
      return;
    }
    leave_scheduler(*worker_);
    if (worker_->yield_wanted.load(std::memory_order_relaxed)) [[unlikely]] {
      give_way(*worker_, may_block_);
    }
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  // Null for a plain thread.
  Worker* worker() const { return worker_; }
  // Null for a goroutine that is adrift, too.
  Processor* processor() const { return worker_ != nullptr ? worker_->processor : nullptr; }
  base::Thread& thread() const { return *base::Thread::current(); }

  TERN_INLINE void park() { worker_ = &switch_away(*worker_); }

 private:
  Worker* worker_;
  MayBlock may_block_;
};

}  // namespace tern::sched
