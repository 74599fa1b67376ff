// Goals, triggers and the choice of cycle, in a simulated process.
#include "tern/gc/internal/pacer/goals.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "gc/pacer/simulation.h"

namespace tern::gc {
namespace {

TEST(Goals, FirstGoalIsGos) {
  for (const auto& [percent, goal] : {std::pair{100, 4 * kMiB}, {50, 2 * kMiB}, {200, 8 * kMiB}}) {
    EXPECT_EQ(Pacer({.gc_percent = percent}, {}).plan().goal, goal);
  }
}

TEST(Goals, ExtremeSettingsDoNotOverflow) {
  for (const int percent : {base::kGcOff, 0, 1, INT32_MAX}) {
    for (const int64_t limit : {int64_t{0}, int64_t{700}, base::kNoLimit}) {
      Goals goals;
      goals.settings.gc_percent = percent;
      goals.settings.memory_limit = limit;
      goals.end_cycle(
          {.heap_start = kMiB << 21, .allocated_during = kMiB, .marked = (kMiB << 20) + kMiB, .duration = 1});
      const Plan plan = goals.plan({.fixed = kMiB});
      EXPECT_GT(plan.trigger, kMiB << 20);
      EXPECT_GE(plan.goal, plan.trigger);
      EXPECT_GT(goals.schedule(plan.goal, plan.trigger, false).hard_goal(), plan.goal);
    }
  }
}

TEST(Goals, InASteadyStateMeetsTheGoalWithoutAssists) {
  for (const int percent : {50, 100, 400}) {
    Simulation simulation({.gc_percent = percent, .generations = false});
    simulation.live = 100 * kMiB;
    simulation.run(30);
    const auto outcome = simulation.run(1);
    EXPECT_NEAR(outcome.plan.goal, static_cast<double>(simulation.old) * (100 + percent) / 100, kMiB);
    EXPECT_LE(outcome.peak, outcome.plan.goal + kMiB);
    EXPECT_GE(outcome.peak, outcome.plan.goal * 9 / 10);
    EXPECT_LT(outcome.assist_share, 0.05);
  }
}

TEST(Goals, FollowsStepsInLiveDataWithinTheHardGoal) {
  Simulation simulation;
  for (const int64_t live : {20 * kMiB, 400 * kMiB, 50 * kMiB}) {
    simulation.live = live;
    for (int i = 0; i < 20; ++i) {
      const auto outcome = simulation.cycle();
      ASSERT_LE(outcome.peak, outcome.plan.goal * 11 / 10);
    }
    EXPECT_NEAR(simulation.cycle().plan.goal, 2 * static_cast<double>(live), 0.15 * static_cast<double>(live));
  }
}

TEST(Goals, LiveDataThatSwingsGetsTheHeadroomOfItsLow) {
  Simulation simulation;
  const auto swing = [&] {
    int64_t goal = 0;
    for (const int64_t live : {60 * kMiB, 100 * kMiB, 80 * kMiB}) {
      simulation.live = live;
      goal = std::max(goal, simulation.cycle().plan.goal);
    }
    return goal;
  };
  for (int i = 0; i < 10; ++i) swing();
  EXPECT_NEAR(swing(), 160 * kMiB, kMiB);
  simulation.live = 100 * kMiB;
  EXPECT_NEAR(simulation.run(12).plan.goal, 200 * kMiB, kMiB);
}

TEST(Goals, AssistsHoldASpikeInAllocationAndThenEnd) {
  Simulation simulation;
  simulation.live = 100 * kMiB;
  simulation.run(20);
  simulation.allocated_per_work = 10;
  const auto spike = simulation.run(1);
  EXPECT_LE(spike.peak, spike.plan.goal * 103 / 100);
  EXPECT_GT(spike.assist_share, 0.8);
  simulation.allocated_per_work = 0.1;
  EXPECT_LT(simulation.run(10).assist_share, 0.05);
}

TEST(Goals, GarbageThatWaitsForDestructorsDoesNotRaiseTheGoal) {
  Simulation simulation;
  simulation.live = 100 * kMiB;
  simulation.dying = 1;
  EXPECT_LT(simulation.run(200).peak, 280 * kMiB);
}

TEST(Goals, GarbageBehindUnmanagedBlocksStaysBounded) {
  Simulation simulation;
  simulation.live = 100 * kMiB;
  simulation.run(30);
  simulation.is_chained = true;
  EXPECT_LT(simulation.run(300).peak, 280 * kMiB);
  EXPECT_LT(simulation.run(300).peak, 240 * kMiB);
}

TEST(Goals, SeldomUnwindsWhileTheSuspectsStayLiveAndStartsAgainWhenTheyGrow) {
  Simulation simulation;
  simulation.live = simulation.live_suspects = 100 * kMiB;
  simulation.run(320);
  EXPECT_GT(simulation.unwinding_cycles, 5);
  EXPECT_LT(simulation.unwinding_cycles, 25);
  simulation.is_chained = true;
  EXPECT_LT(simulation.run(100).peak, 450 * kMiB);
  EXPECT_LT(simulation.run(100).peak, 240 * kMiB);
}

TEST(Goals, TheLimitCapsTheGoalEvenWithGogcOff) {
  for (const int percent : {100, base::kGcOff}) {
    Simulation simulation({.gc_percent = percent, .memory_limit = 500 * kMiB, .generations = false});
    simulation.fixed = 50 * kMiB;
    simulation.live = 300 * kMiB;
    const auto outcome = simulation.run(40);
    EXPECT_TRUE(outcome.plan.is_limited);
    EXPECT_FALSE(outcome.plan.limit_is_lost);
    EXPECT_NEAR(outcome.plan.goal, 450 * 0.97 * kMiB, kMiB);
    EXPECT_LE(outcome.peak, 450 * kMiB);
  }
}

TEST(Goals, SaysWhenLiveDataIsAboveTheLimit) {
  Goals goals;
  goals.settings.memory_limit = 100 * kMiB;
  goals.end_cycle({.heap_start = 110 * kMiB, .marked = 105 * kMiB});
  const Plan plan = goals.plan({});
  EXPECT_TRUE(plan.limit_is_lost);
  EXPECT_FALSE(plan.minor);
  EXPECT_NEAR(plan.goal, 105 * kMiB, kMiB);
}

TEST(Goals, HolesAloneDoNotLoseTheLimit) {
  Goals goals;
  goals.settings.memory_limit = 100 * kMiB;
  goals.end_cycle({.heap_start = 97 * kMiB, .marked = 80 * kMiB});
  EXPECT_FALSE(goals.plan({.holes = 20 * kMiB}).limit_is_lost);
  EXPECT_TRUE(goals.plan({.fixed = 20 * kMiB}).limit_is_lost);
}

int minors_among(Simulation& simulation, int cycles) {
  int minors = 0;
  while (cycles-- > 0) minors += simulation.cycle().plan.minor ? 1 : 0;
  return minors;
}

TEST(Goals, ChoosesMinorCyclesOnlyWhereTheyPayAndKeepsGogcsGoal) {
  Simulation simulation({.generations = true});
  simulation.live = 100 * kMiB;
  simulation.survival = 0.005;
  simulation.run(20);
  EXPECT_GT(minors_among(simulation, 100), 90);
  EXPECT_LT(minors_among(simulation, 100), 100) << "old garbage needs a full cycle now and then";
  EXPECT_LT(simulation.run(100).peak, 230 * kMiB);
  simulation.survival = 0.9;
  simulation.run(100);
  EXPECT_LT(minors_among(simulation, 100), 6);
  simulation.survival = 0.005;
  simulation.run(50);
  EXPECT_GT(minors_among(simulation, 100), 90);
}

}  // namespace
}  // namespace tern::gc
