// A thief among processors that no thread runs, on a clock of the test's own. So each outcome is certain.
#include "core/steal.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <set>
#include <vector>

namespace tern::sched {

using base::kMicrosecond;
using base::kMillisecond;
using base::Nanos;

namespace {

Nanos clock = base::kSecond;
// What the victims do while so much time passes.
std::function<void(Nanos)> meanwhile;

void advance(Nanos time) {
  clock += time;
  if (meanwhile) meanwhile(time);
}

}  // namespace

// The linker sends the calls of base::now() here.
Nanos read_test_clock() asm("__wrap__ZN4tern4base3nowEv");
Nanos read_test_clock() {
  advance(kMicrosecond / 4);
  return clock;
}

namespace {

using Goroutines = std::vector<Goroutine*>;

Goroutines drain(Processor& processor) {
  Goroutines all;
  while (Goroutine* goroutine = processor.queue.pop()) all.push_back(goroutine);
  return all;
}

class Steal : public testing::Test {
 protected:
  static constexpr size_t kProcessors = 5;

  Steal() {
    while (scheduler.processors.size() < kProcessors) scheduler.processors.add();
    for_each_processor([](Processor& processor) { std::construct_at(&processor); });
    thief.thread = &base::Thread::attach();
    thief.processor = &scheduler.processors[0];
  }
  ~Steal() override { meanwhile = nullptr; }

  static Processor& victim(size_t number = 1) { return scheduler.processors[number]; }

  Goroutines queue_up(Processor& processor, size_t count) {
    Goroutines added;
    while (added.size() < count) push_local(processor, *added.emplace_back(&goroutines[used++ % goroutines.size()]));
    return added;
  }

  // Tries for `duration`, always with something to take. Returns the whole milliseconds between the thefts.
  std::vector<Nanos> gaps_between_thefts(Nanos duration) {
    std::vector<Nanos> gaps;
    for (Nanos end = clock + duration, last = 0; clock < end; advance(100 * kMicrosecond)) {
      if (victim().queue.empty()) queue_up(victim(), 1);
      victim().watched = false;  // As the monitor does.
      if (steal(thief) == nullptr) continue;
      if (last != 0) gaps.push_back((clock - last) / kMillisecond);
      last = clock;
    }
    return gaps;
  }

  std::vector<Goroutine> goroutines{1000};
  size_t used = 0;
  Worker thief;
};

TEST_F(Steal, TakesTheOlderHalfInOrderAndLeavesTheNextSlot) {
  for (size_t count = 1; count <= size_t{2} * Processor::Queue::kHalf; ++count) {
    const Goroutines queued = queue_up(victim(), count);
    Goroutine next;
    victim().queue.swap_next(next);
    const auto middle = queued.begin() + static_cast<ptrdiff_t>((count + 1) / 2);
    ASSERT_EQ(steal(thief), queued.front());
    ASSERT_EQ(drain(*thief.processor), Goroutines(queued.begin() + 1, middle));
    ASSERT_EQ(victim().queue.take_next(), &next);
    ASSERT_EQ(drain(victim()), Goroutines(middle, queued.end()));
  }
}

TEST_F(Steal, FindsWorkOnAnyProcessor) {
  for (size_t round = 0; round < 100; ++round) {
    const Goroutines queued = queue_up(victim(1 + round % (kProcessors - 1)), 1);
    ASSERT_EQ(steal(thief), queued.front());
  }
}

TEST_F(Steal, RobsOneVictimAtATimeAndEachInItsTurn) {
  std::set<size_t> robbed;
  for (int round = 0; round < 200; ++round) {
    for (size_t number = 1; number < kProcessors; ++number) queue_up(victim(number), 1);
    ASSERT_NE(steal(thief), nullptr);
    size_t left = 0;
    for (size_t number = 1; number < kProcessors; ++number) {
      drain(victim(number)).empty() ? void(robbed.insert(number)) : void(++left);
    }
    ASSERT_EQ(left, kProcessors - 2);
  }
  EXPECT_EQ(robbed.size(), kProcessors - 1);
}

TEST_F(Steal, TakesTheNextSlotOnlyWhenNoRingHasAnything) {
  for (int round = 0; round < 20; ++round) {
    Goroutine next;
    victim(1).queue.swap_next(next);
    const Goroutines queued = queue_up(victim(2), 1);
    ASSERT_EQ(steal(thief), queued.front());
    ASSERT_EQ(steal(thief), &next);
  }
}

TEST_F(Steal, LeavesTheNextSlotOfAProcessorThatKeepsSwitchingAndHasItWatched) {
  Goroutine next;
  victim().queue.swap_next(next);
  meanwhile = [](Nanos) { bump(victim().switches); };
  EXPECT_EQ(steal(thief), nullptr);
  EXPECT_TRUE(victim().watched);
}

TEST_F(Steal, LeavesAWatchedProcessorAlone) {
  const Goroutines queued = queue_up(victim(), 10);
  watch(victim());
  EXPECT_EQ(steal(thief), nullptr);
  victim().watched = false;
  EXPECT_EQ(steal(thief), queued.front());
}

TEST_F(Steal, LooksAgainForSomeMicrosecondsUnlessThereIsSharedWork) {
  const auto time_in_vain = [&] {
    const Nanos start = clock;
    EXPECT_EQ(steal(thief), nullptr);
    return clock - start;
  };
  EXPECT_THAT(time_in_vain(), testing::AllOf(testing::Gt(5 * kMicrosecond), testing::Lt(50 * kMicrosecond)));

  Goroutine late;
  meanwhile = [&, due = clock + 5 * kMicrosecond](Nanos) {
    if (clock == due) push_local(victim(), late);
  };
  EXPECT_EQ(steal(thief), &late);

  scheduler.queue.push(late);
  EXPECT_LT(time_in_vain(), kMicrosecond);
  scheduler.queue.pop();
}

TEST_F(Steal, TriesATalkativeProcessorAtIntervalsThatDouble) {
  meanwhile = [](Nanos time) { bump(victim().exchanges, 2 * time / kRemoteExchange); };
  advance(10 * base::kSecond);
  EXPECT_THAT(gaps_between_thefts(200 * kMillisecond), testing::ElementsAre(1, 2, 4, 8, 16, 32, 64, 64));
  advance(base::kSecond);
  EXPECT_THAT(gaps_between_thefts(4 * kMillisecond), testing::ElementsAre(1, 2)) << "after a calm, it starts afresh";
}

TEST_F(Steal, RobsAProcessorThatTalksLessAtEveryTry) {
  meanwhile = [](Nanos time) { bump(victim().exchanges, time / kRemoteExchange / 2); };
  EXPECT_THAT(gaps_between_thefts(5 * kMillisecond), testing::AllOf(testing::SizeIs(49), testing::Each(0)));
}

}  // namespace
}  // namespace tern::sched
