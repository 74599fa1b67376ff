// Locks and waiting, as in Go's sync package. They block only the goroutine, and work from plain threads too.
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <mutex>
#include <utility>

#include "tern/base/internal/os.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/internal/semaphore.h"
#include "tern/sched/internal/wait_queue.h"
#include "tern/sched/time.h"

namespace tern {

// Not recursive. Any goroutine may unlock it, and unlocking a free one is fatal. A newcomer may take the lock ahead
// of waiters, until one has waited for a millisecond; then it is handed from waiter to waiter.
class Mutex {
 public:
  [[nodiscard]] bool try_lock() { return (state_.fetch_or(kLocked, std::memory_order_acquire) & kLocked) == 0; }
  void lock() {
    if (!try_lock()) [[unlikely]] {
      lock_slow();
    }
  }
  void unlock() {
    turns_.store(turns_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    release();
  }

 private:
  static constexpr uint32_t kLocked = 1, kMustWake = 2;

  void release() {
    uint32_t expected = kLocked;
    if (!state_.compare_exchange_strong(expected, 0, std::memory_order_release)) [[unlikely]] {
      unlock_slow();
    }
  }
  void lock_slow();
  void unlock_slow();

  std::atomic<uint32_t> state_{0};
  sched::SpinLock queue_lock_;
  bool starving_ = false;
  std::atomic<uint16_t> turns_{0};  // How often it has been held. It may wrap.
  sched::WaitQueue waiters_;
};

// Many readers or one writer. A waiting writer holds back new readers, so a reader must not lock twice.
class RwMutex {
 public:
  void lock();
  [[nodiscard]] bool try_lock();
  void unlock();

  void lock_shared();
  [[nodiscard]] bool try_lock_shared();
  void unlock_shared();

 private:
  Mutex writer_;
  std::atomic<int32_t> readers_{0};    // Negative while a writer holds the lock or waits for it.
  std::atomic<int32_t> departing_{0};  // The readers that the writer still waits for.
  sched::Semaphore writer_turn_;
  sched::Semaphore reader_turn_;
};

// A condition variable for any lock, used like std::condition_variable_any. It never wakes spuriously.
class Cond {
 public:
  template <typename Lock>
  void wait(Lock& lock) {
    wait_at(lock, base::kForever);
  }
  template <typename Lock, std::predicate Ready>
  void wait(Lock& lock, Ready ready) {
    while (!ready()) wait(lock);
  }

  // These return false if the time ran out first.
  template <typename Lock>
  bool wait_for(Lock& lock, Duration timeout) {
    return wait_at(lock, sched::deadline_after(timeout));
  }
  template <typename Lock, std::predicate Ready>
  bool wait_for(Lock& lock, Duration timeout, Ready ready) {
    const base::Nanos deadline = sched::deadline_after(timeout);
    while (!ready()) {
      if (!wait_at(lock, deadline)) return ready();
    }
    return true;
  }

  void notify_one();
  void notify_all();

 private:
  template <typename Lock>
  bool wait_at(Lock& lock, base::Nanos deadline) {
    auto unlock = [&] { lock.unlock(); };
    const bool notified = unlock_and_wait(sched::call_erased<decltype(unlock)>, &unlock, deadline);
    lock.lock();
    return notified;
  }

  bool unlock_and_wait(void (*unlock)(void*), void* argument, base::Nanos deadline);
  bool withdraw(sched::Waiter& waiter);
  void notify(bool all);

  sched::WaitQueue waiters_;
};

// Runs one function to completion, once. Other callers wait for it. If it throws, the next caller tries again.
class Once {
 public:
  template <std::invocable F>
  void call(F&& function) {
    if (done_.load(std::memory_order_acquire)) return;
    const std::lock_guard guard(mutex_);
    if (done_.load(std::memory_order_relaxed)) return;
    std::forward<F>(function)();
    done_.store(true, std::memory_order_release);
  }

 private:
  std::atomic<bool> done_{false};
  Mutex mutex_;
};

// Waits for a count of tasks to reach zero. The destructor waits too, so declare it after what its tasks use.
class WaitGroup {
 public:
  WaitGroup() = default;
  ~WaitGroup() { wait(); }
  WaitGroup(const WaitGroup&) = delete;
  WaitGroup& operator=(const WaitGroup&) = delete;

  // Starts a goroutine as a task. It is done once `function` has returned and been destroyed.
  template <typename F, typename... Arguments>
    requires(!std::same_as<F, GoOptions>)
  TERN_INLINE void go(F function, Arguments... arguments) {
    sched::spawn_call(nullptr, this, function, arguments...);
  }
  template <typename F, typename... Arguments>
  TERN_INLINE void go(const GoOptions& options, F function, Arguments... arguments) {
    sched::spawn_call(&options, this, function, arguments...);
  }

  // These throw std::logic_error, and change nothing, if the count would fall below zero.
  void add(int64_t delta);
  void done() { add(-1); }

  void wait();

 private:
  static constexpr int64_t kHasWaiters = 1, kOneTask = 2;

  bool finish(int64_t& state);

  std::atomic<int64_t> state_{0};
  sched::SpinLock lock_;
  sched::WaitQueue waiters_;
};

}  // namespace tern
