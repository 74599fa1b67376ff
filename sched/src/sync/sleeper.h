// Blocking a goroutine or a plain thread: what every primitive is built on.
//
// A call that must wait makes a Sleeper and queues Waiters for it, all under the primitive's lock, then unlocks and
// sleeps. A waker takes a Waiter from the queue and claims its Sleeper under that lock; only one claim succeeds. Until
// the waker calls wake(), the Sleeper and its Waiters stay where they are. The wake may come before the sleep: a
// goroutine is not resumed until its thread has left its stack (see Stack::try_claim).
#pragma once

#include <atomic>
#include <cstdint>

#include "core/caller.h"
#include "tern/base/fatal.h"
#include "tern/sched/internal/wait_queue.h"

namespace tern::sched {

class Sleeper {
 public:
  enum class Wakers : bool { one, many };

  // sleep() must follow. With a deadline there are always many wakers.
  TERN_INLINE Sleeper(Caller& caller, WaitReason reason, const void* object, base::Nanos deadline = base::kForever,
                      Wakers wakers = Wakers::one)
      : deadline_(deadline), contested_(wakers == Wakers::many || deadline != base::kForever), timer_(reason) {
    if (Worker* worker = caller.worker()) [[likely]] {
      TERN_CHECK(worker->depth.load(std::memory_order_relaxed) == 1);
      goroutine_ = worker->goroutine.load(std::memory_order_relaxed);
      goroutine_->on_block(reason, object);
    } else {
      prepare_thread();
    }
  }
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;

  // Returns false if the deadline came first. The caller must then remove its Waiters.
  TERN_INLINE bool sleep(Caller& caller) {
    if (goroutine_ != nullptr && deadline_ == base::kForever) [[likely]] {
      caller.park();
    } else {
      sleep_slow(caller);
    }
    base::race_acquire(this);
    timer_.on_resume();
    return !timed_out_;
  }

  bool claim() { return !contested_ || !claimed_.exchange(true, std::memory_order_acq_rel); }
  bool claim_for_timeout() { return claim() && (timed_out_ = true); }

  // After a successful claim, and with no lock held. `processor` is the caller's, or null.
  TERN_INLINE void wake(Processor* processor, Turn turn = Turn::next) {
    timer_.on_wake();
    base::race_release(this);
    if (goroutine_ == nullptr) [[unlikely]] {
      return wake_thread();
    }
    goroutine_->on_unblock();
    enqueue(processor, *goroutine_, turn);
  }

 private:
  static constexpr uint32_t kAwake = 0, kAsleep = 1, kWoken = 2;

  void prepare_thread();
  void sleep_slow(Caller& caller);
  void sleep_thread(base::Thread& thread);
  void wake_thread();

  Goroutine* goroutine_ = nullptr;
  base::Nanos deadline_;
  std::atomic<uint32_t> thread_state_{kAwake};  // A futex.
  std::atomic<bool> claimed_{false};
  bool contested_;
  bool timed_out_ = false;
  WaitTimer timer_;
};

// Removes waiters up to the first that can be claimed, and returns that. The others have been woken by someone else.
TERN_INLINE Waiter* claim_first(WaitQueue& queue) {
  Waiter* waiter = queue.pop();
  while (waiter != nullptr && !waiter->sleeper->claim()) waiter = queue.pop();
  return waiter;
}

// Waiters that were claimed under a lock, to be woken after it is released.
class WakeList {
 public:
  // `waiter` has left its queue.
  bool claim(Waiter& waiter) {
    const bool is_claimed = waiter.sleeper->claim();
    if (is_claimed) claimed_.push_back(waiter);
    return is_claimed;
  }
  bool claim_one(WaitQueue& queue) {
    Waiter* waiter = claim_first(queue);
    if (waiter != nullptr) claimed_.push_back(*waiter);
    return waiter != nullptr;
  }
  void claim_all(WaitQueue& queue) {
    while (claim_one(queue)) {
    }
  }

  // In the order of the queue. A lone waiter gets `turn`.
  void wake(Processor* processor, Turn turn = Turn::next);

 private:
  WaitQueue claimed_;
};

// For the deadlock check: the plain threads that only a wake() can rouse, and how many wakes there have been.
struct StuckThreads {
  int count;
  uint32_t wakes;

  bool operator==(const StuckThreads&) const = default;
};
StuckThreads stuck_threads();

}  // namespace tern::sched
