// A lock or a WaitGroup may be destroyed the moment its last user returns. So whoever releases one touches it last
// before that user can get through, and wakes the waiters afterwards.
#include "tern/sched/sync.h"

#include <array>
#include <stdexcept>
#include <utility>

#include "core/steal.h"
#include "sync/sleeper.h"
#include "tern/base/lock_usher.h"
#include "tern/sched/time.h"

namespace tern {

using sched::Caller;
using sched::MayBlock;
using sched::Sleeper;
using sched::Waiter;
using sched::WaitReason;
using sched::WakeList;

bool sched::Semaphore::acquire(WaitReason reason, const void* object, base::Nanos deadline) {
  Caller caller(MayBlock::yes);
  std::unique_lock guard(lock_);
  if (count_ > 0) {
    --count_;
    base::race_acquire(this);
    return true;
  }
  Sleeper sleeper(caller, reason, object, deadline);
  Waiter waiter{.sleeper = &sleeper};
  waiters_.push_back(waiter);
  guard.unlock();
  if (sleeper.sleep(caller)) return true;
  guard.lock();
  waiters_.remove(waiter);
  return false;
}

void sched::Semaphore::release(int count) {
  const Caller caller;
  WakeList woken;
  base::race_release(this);
  {
    const std::lock_guard guard(lock_);
    while (count > 0 && woken.claim_one(waiters_)) --count;
    count_ += count;
  }
  woken.wake(caller.processor());
}

namespace {

// A waiter that has lost the lock to others for this long has it handed over. Go's number.
constexpr base::Nanos kStarvation = base::kMillisecond;

// When a call began to wait for a mutex.
struct Arrival {
  base::Nanos time;
  uint16_t turns;

  // Whether the mutex has since been taken in a tight loop. Another core would then only fight over it.
  bool has_seen_rush(uint16_t turns_now) const {
    constexpr int kEnoughToTell = 32;  // A guess.
    const auto taken = static_cast<uint16_t>(turns_now - turns);
    return taken >= kEnoughToTell && taken * sched::kRemoteExchange > 2 * (base::now() - time);
  }
};

void sleep_for_lock(base::Nanos deadline) { sleep(std::chrono::nanoseconds(deadline - base::now())); }

}  // namespace

// kMustWake sends unlock() to the slow path, which wakes one waiter and clears the bit. Until that waiter has run and
// set the bit again, others lock and unlock at full speed.
void Mutex::lock_slow() {
  const auto take = [this] {
    Caller caller(MayBlock::yes);
    Arrival arrival{base::now(), turns_.load(std::memory_order_relaxed)};
    for (bool has_waited = false;; has_waited = true) {
      const bool is_starved = has_waited && base::now() - arrival.time > kStarvation;
      queue_lock_.lock();
      if ((state_.exchange(kLocked | kMustWake, std::memory_order_acquire) & kLocked) == 0) {
        if (waiters_.empty()) state_.store(kLocked, std::memory_order_relaxed);
        queue_lock_.unlock();
        break;
      }
      Sleeper sleeper(caller, WaitReason::mutex, this);
      Waiter waiter{.sleeper = &sleeper, .slot = &arrival};
      if (has_waited) {
        starving_ = starving_ || is_starved;
        waiters_.push_front(waiter);
      } else {
        waiters_.push_back(waiter);
      }
      queue_lock_.unlock();
      sleeper.sleep(caller);
      if (waiter.satisfied) break;
    }
    base::race_acquire(&state_);
    return true;
  };
  base::take_in_turn(this, take, [this] { unlock(); }, sleep_for_lock);
}

void Mutex::unlock_slow() {
  if ((state_.load(std::memory_order_relaxed) & kLocked) == 0) base::fatal("sync: unlock of unlocked mutex");
  base::race_release(&state_);
  const Caller caller;
  queue_lock_.lock();
  Waiter* const waiter = waiters_.pop();
  if (waiter == nullptr) {
    state_.store(kLocked, std::memory_order_relaxed);
    queue_lock_.unlock();
    return release();
  }
  const Arrival& arrival = *static_cast<Arrival*>(waiter->slot);
  const bool hands_over = starving_;
  const uint16_t turns = turns_.load(std::memory_order_relaxed);
  if (hands_over) {
    waiter->satisfied = true;
    starving_ = !waiters_.empty() && base::now() - arrival.time > kStarvation;
  } else {
    state_.store(0, std::memory_order_release);  // The waiter keeps the mutex from being destroyed.
  }
  queue_lock_.unlock();
  if (!hands_over && caller.processor() != nullptr && arrival.has_seen_rush(turns)) sched::watch(*caller.processor());
  waiter->sleeper->wake(caller.processor());
}

// A writer subtracts this from the count of readers, which turns new ones away and still counts them.
constexpr int32_t kWriterBias = 1 << 30;

// Writers take turns with each other at `writer_`, and with readers under the address of `readers_`.
void RwMutex::lock() {
  const auto take = [this] {
    writer_.lock();
    while (readers_ < 0) yield();  // The last writer is in the middle of unlock().
    const int32_t active = readers_.fetch_sub(kWriterBias);
    if (active != 0 && departing_.fetch_add(active) + active != 0)
      writer_turn_.acquire(WaitReason::rw_mutex_lock, this);
    base::race_acquire(&readers_);
    base::race_acquire(&departing_);
    return true;
  };
  base::take_in_turn(&readers_, take, [this] { unlock(); }, sleep_for_lock);
}

bool RwMutex::try_lock() {
  if (!writer_.try_lock()) return false;
  if (int32_t none = 0; !readers_.compare_exchange_strong(none, -kWriterBias)) {
    writer_.unlock();
    return false;
  }
  base::race_acquire(&readers_);
  base::race_acquire(&departing_);
  return true;
}

// The bias goes last, because a reader may then get through and destroy the lock.
void RwMutex::unlock() {
  if (readers_.load(std::memory_order_relaxed) >= 0) base::fatal("sync: unlock of unlocked RwMutex");
  const Caller caller;
  base::race_release(&readers_);
  writer_.unlock();
  if (const int32_t blocked = readers_.fetch_add(kWriterBias) + kWriterBias) reader_turn_.release(blocked);
}

void RwMutex::lock_shared() {
  if (readers_.fetch_add(1) < 0) [[unlikely]] {
    const auto take = [this, is_counted = true]() mutable {
      if (std::exchange(is_counted, false) || readers_.fetch_add(1) < 0)
        reader_turn_.acquire(WaitReason::rw_mutex_shared, this);
      return true;
    };
    base::take_in_turn(&readers_, take, [this] { unlock_shared(); }, sleep_for_lock);
  }
  base::race_acquire(&readers_);
}

bool RwMutex::try_lock_shared() {
  for (int32_t readers = readers_.load(); readers >= 0;) {
    if (readers_.compare_exchange_weak(readers, readers + 1)) {
      base::race_acquire(&readers_);
      return true;
    }
  }
  return false;
}

void RwMutex::unlock_shared() {
  base::race_release(&departing_);
  const int32_t readers = readers_.fetch_sub(1);
  if (readers > 0) return;
  if (readers == 0 || readers == -kWriterBias) base::fatal("sync: unlock_shared of unlocked RwMutex");
  if (departing_.fetch_sub(1) == 1) writer_turn_.release();
}

// A notifier may destroy a Cond while a waiter whose time has run out is on its way to withdraw. So the lock lies
// outside it.
static sched::SpinLock& lock_of(const Cond* cond) {
  struct alignas(base::kCacheLine) Stripe {
    sched::SpinLock lock;
  };
  static constinit std::array<Stripe, 61> stripes;
  return stripes[reinterpret_cast<uintptr_t>(cond) % stripes.size()].lock;
}

// The user's unlock() runs between queueing and sleeping, outside the runtime, so each wait has a semaphore of its own.
bool Cond::unlock_and_wait(void (*unlock)(void*), void* argument, base::Nanos deadline) {
  sched::Semaphore notified;
  Waiter waiter{.slot = &notified};
  {
    const Caller caller;
    const std::lock_guard guard(lock_of(this));
    waiters_.push_back(waiter);
  }
  try {
    unlock(argument);
  } catch (...) {
    if (!withdraw(waiter)) notified.acquire(WaitReason::cond, this);
    throw;
  }
  return notified.acquire(WaitReason::cond, this, deadline) ||
         (!withdraw(waiter) && notified.acquire(WaitReason::cond, this));
}

// Fails if a notification is on its way.
bool Cond::withdraw(Waiter& waiter) {
  const Caller caller;
  const std::lock_guard guard(lock_of(this));
  if (waiter.satisfied) return false;
  waiters_.remove(waiter);
  return true;
}

void Cond::notify(bool all) {
  if (waiters_.empty()) return;
  const Caller caller;
  sched::WaitQueue chosen;
  {
    const std::lock_guard guard(lock_of(this));
    while (Waiter* waiter = waiters_.pop()) {
      waiter->satisfied = true;
      chosen.push_back(*waiter);
      if (!all) break;
    }
  }
  while (Waiter* waiter = chosen.pop()) static_cast<sched::Semaphore*>(waiter->slot)->release();
}

void Cond::notify_one() { notify(false); }
void Cond::notify_all() { notify(true); }

void WaitGroup::add(int64_t delta) {
  constexpr int64_t kMaxDelta = int64_t{1} << 48;  // Far from where the state would overflow.
  if (delta > kMaxDelta || delta < -kMaxDelta) throw std::logic_error("sync: WaitGroup delta out of range");
  if (delta >= 0) {
    state_.fetch_add(delta * kOneTask);
    return;
  }
  base::race_release(this);
  for (int64_t state = state_.load(std::memory_order_relaxed);;) {
    const int64_t next = state + delta * kOneTask;
    if (next < 0) throw std::logic_error("sync: negative WaitGroup counter");
    if (next == kHasWaiters ? finish(state) : state_.compare_exchange_weak(state, next)) return;
  }
}

// Takes the count from `state` to zero and wakes the waiters, or updates `state` and returns false. Under the lock,
// which wait() takes too, so that no wait() returns while this still uses the group.
bool WaitGroup::finish(int64_t& state) {
  const Caller caller;
  WakeList woken;
  {
    const std::lock_guard guard(lock_);
    if (!state_.compare_exchange_strong(state, 0)) return false;
    woken.claim_all(waiters_);
  }
  woken.wake(caller.processor());
  return true;
}

void WaitGroup::wait() {
  Caller caller(MayBlock::yes);
  lock_.lock();
  int64_t state = state_.load();
  while (state != 0 && !state_.compare_exchange_weak(state, state | kHasWaiters)) {
  }
  if (state == 0) {
    lock_.unlock();
  } else {
    Sleeper sleeper(caller, WaitReason::wait_group, this);
    Waiter waiter{.sleeper = &sleeper};
    waiters_.push_back(waiter);
    lock_.unlock();
    sleeper.sleep(caller);
  }
  base::race_acquire(this);
}

}  // namespace tern
