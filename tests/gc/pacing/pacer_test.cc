// The pacer, in a simulated process.
#include "tern/gc/internal/pacer.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace tern::gc {
namespace {

constexpr int64_t kMiB = 1 << 20;

// A mutator on three of four processors, and a marker on the fourth.
struct Simulation {
  struct Outcome {
    Plan plan;
    int64_t peak = 0;
    double assist_share = 0;  // Of the marking.
  };

  Pacer pacer{};
  Overhead overhead{};
  int64_t live = 0;
  double allocated_per_work = 0.1;  // While the marker scans a byte.
  double survival = 0;              // Of young objects, in a minor cycle.
  double dying = 0;                 // The share of garbage that has a destructor.
  bool is_chained = false;          // Garbage lies in deep chains behind unmanaged blocks.
  int64_t live_suspects = 0;        // The part of `live` that does.

  int64_t hidden = 0;
  int unwinding_cycles = 0;
  int64_t kept = 0;
  int64_t old = 0;

  Simulation() { pacer.generations = false; }

  Outcome cycle() {
    Outcome outcome{.plan = pacer.plan(overhead)};
    const bool minor = outcome.plan.minor;
    const bool unwinds = pacer.unwinds(minor, false);
    unwinding_cycles += unwinds ? 1 : 0;
    const int64_t start = std::max(outcome.plan.trigger, kept);
    const auto promoted = static_cast<int64_t>(survival * static_cast<double>(start - kept));
    if (is_chained) hidden += std::max<int64_t>(start - std::max(kept, live), 0);
    const int64_t behind = hidden;
    const int64_t work = std::max<int64_t>(minor ? promoted : std::min(live, start) + behind, 64 << 10);
    const Schedule schedule = pacer.schedule(outcome.plan.goal, start, minor);

    constexpr int64_t kStep = 16 << 10;
    int64_t heap = start;
    int64_t background = 0;
    int64_t assisted = 0;
    while (background + assisted < work) {
      heap += kStep;
      background += static_cast<int64_t>(kStep / allocated_per_work);
      const int64_t left = std::max<int64_t>(work - background - assisted, 0);
      assisted += std::min(schedule.assist_work(kStep, heap, background + assisted), left);
    }
    background = work - assisted;

    old = minor ? old + promoted : std::min(live, start) + behind;
    const int64_t marked = old + heap - start;
    const auto dead = static_cast<int64_t>(dying * static_cast<double>(std::max<int64_t>(start - kept, 0))) +
                      (is_chained || live_suspects != 0 ? 64 : 0);
    pacer.end_cycle({.minor = minor,
                     .heap_start = start,
                     .allocated_during = heap - start,
                     .marked = marked,
                     .dying = dead,
                     .unwinds = unwinds,
                     .suspects = unwinds ? behind + live_suspects : 0,
                     .heap_work = work,
                     .duration = background + assisted / 3 + 1,
                     .assist_time = assisted,
                     .background_time = background,
                     .procs = 4});
    const int64_t roots = is_chained || live_suspects != 0 ? 1 : 0;
    pacer.settle(
        {.bytes = unwinds ? behind : 0, .roots_freed = roots, .roots_missed = unwinds && is_chained ? 0 : roots});
    if (is_chained) hidden = (unwinds ? 0 : hidden) + heap - start;
    kept = marked + dead;
    outcome.peak = heap;
    outcome.assist_share = static_cast<double>(assisted) / static_cast<double>(work);
    return outcome;
  }

  // The last outcome, with the highest peak.
  Outcome run(int cycles) {
    Outcome last;
    int64_t peak = 0;
    while (cycles-- > 0) peak = std::max(peak, (last = cycle()).peak);
    last.peak = peak;
    return last;
  }
};

TEST(Pacer, FirstGoalIsGos) {
  for (const auto& [percent, goal] : {std::pair{100, 4 * kMiB}, {50, 2 * kMiB}, {200, 8 * kMiB}}) {
    Pacer pacer;
    pacer.gc_percent = percent;
    EXPECT_EQ(pacer.plan({}).goal, goal);
  }
}

TEST(Pacer, ExtremeSettingsDoNotOverflow) {
  for (const int percent : {base::kGcOff, 0, 1, INT32_MAX}) {
    for (const int64_t limit : {int64_t{0}, int64_t{700}, base::kNoLimit}) {
      Pacer pacer;
      pacer.gc_percent = percent;
      pacer.memory_limit = limit;
      pacer.end_cycle(
          {.heap_start = kMiB << 21, .allocated_during = kMiB, .marked = (kMiB << 20) + kMiB, .duration = 1});
      const Plan plan = pacer.plan({.fixed = kMiB});
      EXPECT_GT(plan.trigger, kMiB << 20);
      EXPECT_GE(plan.goal, plan.trigger);
      EXPECT_GT(pacer.schedule(plan.goal, plan.trigger, false).hard_goal(), plan.goal);
    }
  }
}

TEST(Pacer, InASteadyStateMeetsTheGoalWithoutAssists) {
  for (const int percent : {50, 100, 400}) {
    Simulation simulation;
    simulation.pacer.gc_percent = percent;
    simulation.live = 100 * kMiB;
    simulation.run(30);
    const auto outcome = simulation.run(1);
    EXPECT_NEAR(outcome.plan.goal, static_cast<double>(simulation.old) * (100 + percent) / 100, kMiB);
    EXPECT_LE(outcome.peak, outcome.plan.goal + kMiB);
    EXPECT_GE(outcome.peak, outcome.plan.goal * 9 / 10);
    EXPECT_LT(outcome.assist_share, 0.05);
  }
}

TEST(Pacer, FollowsStepsInLiveDataWithinTheHardGoal) {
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

TEST(Pacer, LiveDataThatSwingsGetsTheHeadroomOfItsLow) {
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

TEST(Pacer, AssistsHoldASpikeInAllocationAndThenEnd) {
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

TEST(Pacer, GarbageThatWaitsForDestructorsDoesNotRaiseTheGoal) {
  Simulation simulation;
  simulation.live = 100 * kMiB;
  simulation.dying = 1;
  EXPECT_LT(simulation.run(200).peak, 280 * kMiB);
}

TEST(Pacer, GarbageBehindUnmanagedBlocksStaysBounded) {
  Simulation simulation;
  simulation.live = 100 * kMiB;
  simulation.run(30);
  simulation.is_chained = true;
  EXPECT_LT(simulation.run(300).peak, 280 * kMiB);
  EXPECT_LT(simulation.run(300).peak, 240 * kMiB);
}

TEST(Pacer, SeldomUnwindsWhileTheSuspectsStayLiveAndStartsAgainWhenTheyGrow) {
  Simulation simulation;
  simulation.live = simulation.live_suspects = 100 * kMiB;
  simulation.run(320);
  EXPECT_GT(simulation.unwinding_cycles, 5);
  EXPECT_LT(simulation.unwinding_cycles, 25);
  simulation.is_chained = true;
  EXPECT_LT(simulation.run(100).peak, 450 * kMiB);
  EXPECT_LT(simulation.run(100).peak, 240 * kMiB);
}

TEST(Pacer, TheLimitCapsTheGoalEvenWithGogcOff) {
  for (const int percent : {100, base::kGcOff}) {
    Simulation simulation;
    simulation.pacer.gc_percent = percent;
    simulation.pacer.memory_limit = 500 * kMiB;
    simulation.overhead.fixed = 50 * kMiB;
    simulation.live = 300 * kMiB;
    const auto outcome = simulation.run(40);
    EXPECT_TRUE(outcome.plan.limited);
    EXPECT_FALSE(outcome.plan.limit_lost);
    EXPECT_NEAR(outcome.plan.goal, 450 * 0.97 * kMiB, kMiB);
    EXPECT_LE(outcome.peak, 450 * kMiB);
  }
}

TEST(Pacer, SaysWhenLiveDataIsAboveTheLimit) {
  Pacer pacer;
  pacer.memory_limit = 100 * kMiB;
  pacer.end_cycle({.heap_start = 110 * kMiB, .marked = 105 * kMiB});
  const Plan plan = pacer.plan({});
  EXPECT_TRUE(plan.limit_lost);
  EXPECT_FALSE(plan.minor);
  EXPECT_NEAR(plan.goal, 105 * kMiB, kMiB);
}

TEST(Pacer, HolesAloneDoNotLoseTheLimit) {
  Pacer pacer;
  pacer.memory_limit = 100 * kMiB;
  pacer.end_cycle({.heap_start = 97 * kMiB, .marked = 80 * kMiB});
  EXPECT_FALSE(pacer.plan({.holes = 20 * kMiB}).limit_lost);
  EXPECT_TRUE(pacer.plan({.fixed = 20 * kMiB}).limit_lost);
}

int minors_among(Simulation& simulation, int cycles) {
  int minors = 0;
  while (cycles-- > 0) minors += simulation.cycle().plan.minor ? 1 : 0;
  return minors;
}

TEST(Pacer, ChoosesMinorCyclesOnlyWhereTheyPayAndKeepsGogcsGoal) {
  Simulation simulation;
  simulation.pacer.generations = true;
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

TEST(CpuLimiter, HoldsAThrashingCollectorToHalfButAllowsBursts) {
  constexpr base::Nanos kTick = 10 * base::kMillisecond;
  CpuLimiter limiter;
  base::Nanos collecting = 0;
  int first_limited = -1;
  for (int tick = 0; tick < 10'000; ++tick) {
    const base::Nanos collector = limiter.is_limiting() ? kTick : 4 * kTick;
    limiter.add(collector, 4 * kTick - collector, 4);
    collecting += collector;
    if (first_limited < 0 && limiter.is_limiting()) first_limited = tick;
  }
  EXPECT_EQ(first_limited, 99);
  EXPECT_NEAR(static_cast<double>(collecting) / (10'000.0 * 4 * kTick), 0.5, 0.02);
}

}  // namespace
}  // namespace tern::gc
