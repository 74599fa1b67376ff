// What the scheduler's tests share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <string_view>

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

template <typename Visit>
void visit_goroutines(Visit visit) {
  blocking([&] {
    sched::for_each_goroutine(
        [](const sched::GoroutineInfo& goroutine, void* visitor) { (*static_cast<Visit*>(visitor))(goroutine); },
        &visit);
  });
}

// Waits until `count` goroutines have `status`, such as "chan send".
inline void await_status(std::string_view status, int count = 1) {
  const auto reached = [&] {
    int found = 0;
    visit_goroutines([&](const sched::GoroutineInfo& goroutine) {
      found += !goroutine.is_runtime && goroutine.status() == status ? 1 : 0;
    });
    return found == count;
  };
  ASSERT_TRUE(eventually(reached)) << count << " in " << status;
}

// Whether `measure` ever returns less than `limit`. A busy machine only adds to a latency, so its least value is the
// runtime's own.
template <typename Measure>
[[nodiscard]] testing::AssertionResult can_beat(Clock::duration limit, Measure measure) {
  Clock::duration least = Clock::duration::max();
  for (const Time deadline = Clock::now() + kPatience; least >= limit && Clock::now() < deadline;) {
    least = std::min<Clock::duration>(least, measure());
  }
  return testing::AssertionResult(least < limit) << "the least was " << least.count() << " ns";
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
