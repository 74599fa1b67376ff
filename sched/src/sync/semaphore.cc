// A waiter stands in two queues, the semaphore's and its context's, and whoever claims its Sleeper first decides. A
// release takes the units for it only after winning that claim, so a cancelled waiter never has any to give back.
//
// The first waiter never fits in what is free, unless it has been cancelled and is on its way to leave. So each change
// to the free units or to the front of the queue ends with admit_waiters().
#include "tern/sched/semaphore.h"

#include <mutex>
#include <stdexcept>

#include "sync/channel_ops.h"

namespace tern {

using sched::Caller;
using sched::Sleeper;
using sched::Waiter;
using sched::WakeList;

static void check_weight(int64_t weight) {
  if (weight < 0) throw std::invalid_argument("semaphore: negative weight");
}

Semaphore::Semaphore(int64_t capacity) : capacity_(capacity), free_(capacity) {
  if (capacity < 0) throw std::invalid_argument("semaphore: negative capacity");
}

// Under the lock.
bool Semaphore::take_if_first(int64_t weight) {
  if (weight > free_ || !waiters_.empty()) return false;
  free_ -= weight;
  base::race_acquire(this);
  return true;
}

// Under the lock.
void Semaphore::admit_waiters(WakeList& woken) {
  while (Waiter* const first = waiters_.front()) {
    const int64_t weight = *static_cast<const int64_t*>(first->slot);
    if (weight > free_) return;
    waiters_.remove(*first);
    if (!woken.claim(*first)) continue;
    free_ -= weight;
    first->satisfied = true;
  }
}

Result<void> Semaphore::acquire(const Context& context, int64_t weight) {
  check_weight(weight);
  if (const std::error_code error = context.err()) return error;
  if (weight > capacity_) return Error::exceeds_capacity;
  const Ptr<sched::Channel> done = context.done().channel();

  Caller caller(sched::MayBlock::yes);
  std::unique_lock guard(lock_);
  if (take_if_first(weight)) return {};
  std::unique_lock done_guard = done ? std::unique_lock(done->lock) : std::unique_lock<sched::SpinLock>();
  if (done && done->closed) return context.err();

  Sleeper sleeper(caller, sched::WaitReason::semaphore, this, base::kForever,
                  done ? Sleeper::Wakers::many : Sleeper::Wakers::one);
  Waiter for_units{.sleeper = &sleeper, .slot = &weight};
  Waiter for_cancel{.sleeper = &sleeper};
  waiters_.push_back(for_units);
  if (done) {
    done->receivers.push_back(for_cancel);
    done_guard.unlock();
  }
  guard.unlock();
  sleeper.sleep(caller);

  if (for_units.satisfied) {
    base::race_acquire(this);
    if (done) {
      done_guard.lock();
      done->receivers.remove(for_cancel);
    }
    return {};
  }
  WakeList woken;
  guard.lock();
  waiters_.remove(for_units);
  admit_waiters(woken);
  guard.unlock();
  woken.wake(caller.processor());
  return context.err();
}

Result<Semaphore::Permit> Semaphore::hold(const Context& context, int64_t weight) {
  if (const Result<void> acquired = acquire(context, weight); !acquired) return acquired.error();
  return Permit(this, weight);
}

bool Semaphore::try_acquire(int64_t weight) {
  check_weight(weight);
  const Caller caller;
  const std::lock_guard guard(lock_);
  return take_if_first(weight);
}

void Semaphore::release(int64_t weight) {
  check_weight(weight);
  {
    const Caller caller;
    std::unique_lock guard(lock_);
    if (weight <= capacity_ - free_) {
      base::race_release(this);
      free_ += weight;
      WakeList woken;
      admit_waiters(woken);
      guard.unlock();  // The last touch, since a waiter that is woken may destroy the semaphore.
      return woken.wake(caller.processor());
    }
  }
  throw std::logic_error("semaphore: released more than was acquired");
}

}  // namespace tern
