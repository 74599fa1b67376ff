// The scheduler's hooks for profiles and traces. While those are off, each costs one test.
#pragma once

#include <atomic>

#include "tern/base/event_log.h"
#include "tern/sched/internal/inspect.h"

namespace tern::sched {

struct Goroutine;

[[gnu::cold]] void log_transition_slow(base::EventKind kind, const Goroutine& goroutine);

// Call it before the new state is stored.
TERN_INLINE void log_transition(base::EventKind kind, const Goroutine& goroutine) {
  if (base::is_logging_events()) [[unlikely]] {
    log_transition_slow(kind, goroutine);
  }
}

extern constinit std::atomic<int> wait_profiles_on;

// Times one wait, for the block and mutex profiles.
class WaitTimer {
 public:
  TERN_INLINE explicit WaitTimer(WaitReason reason) {
    if (wait_profiles_on.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      start(reason);
    }
  }
  // For the waker, before it lets the waiter go.
  TERN_INLINE void on_wake() {
    if (stage_ != Stage::off) [[unlikely]] {
      stop();
    }
  }
  // For the waiter, afterwards.
  TERN_INLINE void on_resume() {
    if (stage_ != Stage::off) [[unlikely]] {
      report();
    }
  }

 private:
  enum class Stage : uint8_t { off, waiting, waiting_for_lock, woken };

  [[gnu::cold]] void start(WaitReason reason);
  [[gnu::cold]] void stop();
  [[gnu::cold]] void report();

  base::Nanos time_;  // When the wait began, and once woken, its length.
  Stage stage_ = Stage::off;
};

}  // namespace tern::sched
