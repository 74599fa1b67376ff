// A heap that no scheduler looks at, so its timers fire only at the times that the test gives it.
#include "time/timer_heap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <random>
#include <vector>

#include "sync/sleeper.h"

namespace tern::sched {
namespace {

using base::kForever;
using base::Nanos;

// A sleeper's timer, and the time that the test expects it at.
struct Timer {
  explicit Timer(Caller& caller) { renew(caller); }

  void renew(Caller& caller) { node.sleeper = &sleeper.emplace(caller, WaitReason::sleep, nullptr, 1); }
  bool is_pending() const { return node.position != TimerNode::kNotPending; }

  std::optional<Sleeper> sleeper;
  TimerNode node;
  Nanos when = kForever;
};

class TimerHeapTest : public testing::Test {
 protected:
  void add_timers(size_t count) {
    while (timers.size() < count) timers.emplace_back(caller);
  }

  void set(Timer& timer, Nanos when) {
    EXPECT_EQ(heap.set(&processor, timer.node, when), timer.when != kForever);
    timer.when = when;
  }

  // Returns the times of those that fired, in order.
  std::vector<Nanos> fire(Nanos now) {
    heap.fire(&processor, now);
    std::vector<Nanos> fired;
    for (Timer& timer : timers) {
      if (timer.when == kForever || timer.is_pending()) continue;
      EXPECT_FALSE(timer.sleeper->claim()) << "it left the heap without timing out";
      EXPECT_FALSE(timer.sleeper->sleep(caller));
      fired.push_back(std::exchange(timer.when, kForever));
      timer.renew(caller);
    }
    std::ranges::sort(fired);
    return fired;
  }

  std::vector<Nanos> due_by(Nanos now) const {
    std::vector<Nanos> due;
    for (const Timer& timer : timers) {
      if (timer.when <= now) due.push_back(timer.when);
    }
    std::ranges::sort(due);
    return due;
  }

  Caller caller;
  Processor processor;
  TimerHeap& heap = processor.timers;
  std::deque<Timer> timers;
};

TEST_F(TimerHeapTest, RandomCallsFireExactlyWhatIsDue) {
  std::mt19937 random(1);
  // The last is more than fits before the heap has grown twice.
  for (const size_t count : {1, 6, 30, 1200}) {
    add_timers(count);
    Nanos now = 0;
    for (int step = 0; step < 8000 && !HasFailure(); ++step) {
      Timer& timer = timers[random() % count];
      if (const auto choice = random() % 10; choice == 0) {
        now += static_cast<Nanos>(random() % 4);
        const std::vector<Nanos> due = due_by(now);
        ASSERT_EQ(fire(now), due);
      } else {
        // Few enough times that many are equal.
        set(timer, choice == 1 ? kForever : now + static_cast<Nanos>(random() % count));
      }
      ASSERT_EQ(heap.earliest(), std::ranges::min_element(timers, {}, &Timer::when)->when);
    }
    for (Timer& timer : timers) set(timer, kForever);
    EXPECT_EQ(heap.earliest(), kForever);
  }
}

TEST_F(TimerHeapTest, ABacklogFiresEarliestFirstInBatchesThatFitTheRunQueue) {
  std::mt19937 random(2);
  add_timers(1000);
  for (Timer& timer : timers) set(timer, static_cast<Nanos>(random() % 1'000'000));
  const std::vector<Nanos> expected = due_by(1'000'000);
  std::vector<Nanos> fired;
  while (heap.earliest() != kForever) {
    const std::vector<Nanos> batch = fire(1'000'000);
    ASSERT_FALSE(batch.empty());
    ASSERT_LE(batch.size(), Processor::Queue::kHalf);
    fired.insert(fired.end(), batch.begin(), batch.end());
  }
  EXPECT_EQ(fired, expected);
}

TEST_F(TimerHeapTest, ASleeperThatSomeoneElseHasClaimedDoesNotTimeOut) {
  Timer timer(caller);
  set(timer, 5);
  ASSERT_TRUE(timer.sleeper->claim());
  heap.fire(&processor, 5);
  EXPECT_FALSE(timer.is_pending());
  timer.sleeper->wake(&processor);
  EXPECT_TRUE(timer.sleeper->sleep(caller));
}

}  // namespace
}  // namespace tern::sched
