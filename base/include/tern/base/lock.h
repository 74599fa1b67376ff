// The runtime's own lock and wake-up signal. Both are constant-initialised and never destroyed, so they work before
// main and after exit, and both block the thread rather than a goroutine.
#pragma once

#include <atomic>
#include <cstdint>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"
#include "tern/base/thread_safety.h"

namespace tern::base {

// For short critical sections. An attached thread holds it only inside a RuntimeScope, or a handshake or a preemption
// could stop the holder.
class TERN_LOCK_TYPE Lock {
 public:
  bool try_lock() TERN_TRIES_TO_ACQUIRE { return take(); }
  void lock() TERN_ACQUIRES() {
    if (!take()) [[unlikely]] {
      lock_slow();
    }
  }
  void unlock() TERN_RELEASES() {
    if (word_.exchange(kFree, std::memory_order_release) == kContended) [[unlikely]] {
      futex_wake(word_, 1);
    }
  }

 private:
  static constexpr uint32_t kFree = 0, kHeld = 1, kContended = 2;
  static constexpr int kSpins = 100;  // A guess: a few microseconds, about the cost of sleeping.

  bool take() {
    uint32_t expected = kFree;
    return word_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }

  [[gnu::noinline]] void lock_slow() {
    for (int spin = 0; spin < kSpins; ++spin) {
      if (word_.load(std::memory_order_relaxed) == kFree && take()) return;
      cpu_relax();
    }
    while (word_.exchange(kContended, std::memory_order_acquire) != kFree) futex_wait(word_, kContended);
  }

  std::atomic<uint32_t> word_{kFree};
};

// std::lock_guard, with the annotations that libstdc++'s lacks.
class TERN_GUARD_TYPE LockGuard {
 public:
  enum Adopt : bool { kAlreadyHeld };

  explicit LockGuard(Lock& lock) TERN_ACQUIRES(lock) : lock_(lock) { lock.lock(); }
  LockGuard(Lock& lock, Adopt /*tag*/) TERN_REQUIRES(lock) : lock_(lock) {}
  ~LockGuard() TERN_RELEASES() { lock_.unlock(); }
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;

 private:
  Lock& lock_;
};

// Lets threads sleep until a condition holds. Change the condition, then notify.
class Signal {
 public:
  // Returns whether `condition()` held by `deadline`.
  template <typename Condition>
  bool wait(Condition condition, Nanos deadline = kForever) {
    while (!condition()) {
      const uint32_t seen = word_.fetch_or(kHasWaiters) | kHasWaiters;
      if (condition()) break;
      if (deadline != kForever && now() >= deadline) return false;
      futex_wait(word_, seen, deadline);
    }
    return true;
  }

  void notify_all() {
    // A read-modify-write, so that the caller's change is visible before the test for waiters.
    uint32_t seen = word_.fetch_add(0);
    while ((seen & kHasWaiters) != 0) {
      if (word_.compare_exchange_weak(seen, seen + 1)) return futex_wake(word_);
    }
  }

 private:
  static constexpr uint32_t kHasWaiters = 1;  // The other bits count notifications.

  std::atomic<uint32_t> word_{0};
};

}  // namespace tern::base
