// What the scheduler's tests share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <string_view>

#include "helpers/goroutines.h"
#include "helpers/threads.h"
#include "tern/base/sanitizer.h"
#include "tern/sched/internal/inspect.h"
#include "tern/tern.h"

namespace tern::test {

using std::chrono_literals::operator""h;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

// Long enough for any machine, so that running out of it means a hang.
inline constexpr auto kPatience = 60s;

class Procs {
 public:
  explicit Procs(int count) : before_(set_max_procs(count)) {}
  ~Procs() { set_max_procs(before_); }
  Procs(const Procs&) = delete;
  Procs& operator=(const Procs&) = delete;

 private:
  int before_;
};

// Runs `body` on a plain thread, and again on a goroutine.
template <typename Body>
void on_both(Body body) {
  {
    SCOPED_TRACE("on a plain thread");
    body();
  }
  SCOPED_TRACE("on a goroutine");
  run(body);
}

template <typename Condition>
[[nodiscard]] bool eventually(Condition condition) {
  for (const Time deadline = Clock::now() + kPatience; !condition(); sleep(200us)) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

// Without giving the processor up.
template <typename Condition>
[[nodiscard]] bool spin_until(Condition condition) {
  for (const Time deadline = Clock::now() + kPatience; !condition();) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

// Waits until `count` goroutines have `status`, such as "chan send".
inline void await_status(std::string_view status, int count = 1) {
  ASSERT_TRUE(eventually([&] { return count_goroutines(status) == count; })) << count << " in " << status;
}

// Goroutines that repeat `work` until this is destroyed.
class Loops {
 public:
  template <typename Work>
  Loops(int count, Work work) {
    for (int i = 0; i < count; ++i) {
      group_.go([this, work, i] {
        while (!stop_.load(std::memory_order_relaxed)) work(i);
      });
    }
  }
  ~Loops() { stop_ = true; }

 private:
  std::atomic<bool> stop_{false};
  WaitGroup group_;
};

// Counts the instances that exist, moved-from ones included.
struct Counted {
  static inline std::atomic<int> live{0};

  Counted() { ++live; }
  Counted(const Counted& /*other*/) noexcept { ++live; }
  ~Counted() { --live; }
  Counted& operator=(const Counted&) = default;
};

}  // namespace tern::test
