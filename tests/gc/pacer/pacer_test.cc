// What the pacer has allocations do: the ceilings, and the CPU limiter that lifts one of them.
#include "tern/gc/internal/pacer.h"

#include <gtest/gtest.h>

#include <random>

#include "gc/pacer/simulation.h"

namespace tern::gc {
namespace {

constexpr base::Nanos kTick = 10 * base::kMillisecond;

TEST(Pacer, NoRateOrSizeOfAllocationPassesALimitThatLiveDataFits) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 100; ++round) {
    const auto limit = static_cast<int64_t>(100 + random() % 1400) * kMiB;
    Simulation simulation({.gc_percent = round % 4 == 0 ? base::kGcOff : 100, .memory_limit = limit});
    simulation.live = limit * static_cast<int64_t>(10 + random() % 50) / 100;
    simulation.fixed = limit / 10;
    simulation.object_size = limit / 20 >> random() % 9;
    simulation.allocated_per_work = 0.1 * (1 << random() % 14);
    simulation.can_help = round % 2 == 0;
    ASSERT_LE(simulation.run(30).peak + simulation.fixed, limit) << round;
    ASSERT_FALSE(simulation.pacer.limit_is_lost()) << round;
  }
}

TEST(Pacer, WithoutALimitAllocationThatCannotHelpWaitsNearTheGoal) {
  for (const int64_t size : {int64_t{4096}, 16 * kMiB}) {
    Simulation simulation;
    simulation.live = 300 * kMiB;
    simulation.run(20);
    simulation.object_size = size;
    simulation.allocated_per_work = 100;
    simulation.can_help = false;
    EXPECT_LT(simulation.run(10).peak, 660 * kMiB);
  }
}

TEST(Pacer, OnlyACostlyFullCycleThatAllocationCalledForHasALeadIn) {
  const auto lead_in = [](base::Nanos cost, Request next) {
    Pacer pacer({}, {});
    pacer.begin_cycle({Trigger::heap, false}, {});
    pacer.end_cycle({.background_time = cost}, {});
    return pacer.lead_in(next);
  };
  constexpr Request kFull{Trigger::heap, false};
  EXPECT_EQ(lead_in(8 * base::kMillisecond, kFull), base::kMillisecond);
  EXPECT_EQ(lead_in(base::kSecond, {Trigger::memory_limit, false}), 2 * base::kMillisecond);
  EXPECT_EQ(lead_in(500 * base::kMicrosecond, kFull), 0);
  EXPECT_EQ(lead_in(base::kSecond, {Trigger::heap, true}), 0);
  EXPECT_EQ(lead_in(base::kSecond, {Trigger::forced, false}), 0);
}

TEST(Pacer, AnObjectThatCanNeverFitGoesThroughAfterTwoFullCycles) {
  Pacer pacer({.memory_limit = 100 * kMiB}, {});
  pacer.review({}, 200 * kMiB);
  const auto waits_after = [&](int64_t cycles) {
    return pacer.orders()
        .duty_of({.heap = 200 * kMiB, .is_first_after_cycle = true, .full_cycles_waited = cycles})
        .waits_for_cycle;
  };
  EXPECT_TRUE(waits_after(1));
  EXPECT_FALSE(waits_after(2));
}

TEST(Pacer, SmallAllocationsLeaveRoomForALargeOneThatWaits) {
  Simulation simulation({.gc_percent = base::kGcOff, .memory_limit = 100 * kMiB});
  simulation.pacer.review({.heap = 80 * kMiB, .managed_pages = 80 * kMiB}, 30 * kMiB);
  EXPECT_FALSE(simulation.pacer.orders().duty_of({.heap = 81 * kMiB}).waits_for_cycle);
  EXPECT_TRUE(simulation.pacer.orders().duty_of({.heap = 81 * kMiB, .awaited = 30 * kMiB}).waits_for_cycle);
}

// Has all threads wait for three seconds, during a cycle.
bool gives_up_the_limit(int64_t live) {
  const Readings now{.heap = 99 * kMiB, .managed_pages = 99 * kMiB};
  Pacer pacer({.memory_limit = 100 * kMiB}, {});
  pacer.end_cycle({.heap_start = now.heap, .marked = live}, now);
  pacer.begin_cycle({Trigger::memory_limit, false}, now);
  for (int tick = 0; tick < 300; ++tick)
    pacer.account({.elapsed = kTick, .collector = kTick, .waiting_threads = 8, .procs = 4});
  EXPECT_EQ(pacer.orders().duty_of({.heap = 101 * kMiB}).waits_for_cycle, !pacer.limit_is_lost());
  return pacer.limit_is_lost();
}

TEST(Pacer, GivesUpTheLimitToSaveCpuOnlyWhereLiveDataLeavesNoRoom) {
  EXPECT_FALSE(gives_up_the_limit(70 * kMiB));
  EXPECT_TRUE(gives_up_the_limit(95 * kMiB));
}

// The program gets four fifths of half a CPU, though its threads are mostly found waiting.
TEST(Pacer, DoesNotBlameTheCollectorForTimeThatAQuotaWithholds) {
  for (const double quota : {0.5, 0.0}) {
    const Readings now{.heap = 99 * kMiB, .managed_pages = 99 * kMiB};
    Pacer pacer({.memory_limit = 100 * kMiB}, {});
    pacer.end_cycle({.heap_start = now.heap, .marked = 95 * kMiB}, now);
    pacer.begin_cycle({Trigger::memory_limit, false}, now);
    for (int tick = 0; tick < 300; ++tick) {
      pacer.account({.elapsed = kTick,
                     .collector = kTick / 10,
                     .program = kTick * 4 / 10,
                     .waiting_threads = 2,
                     .procs = 2,
                     .quota = quota});
    }
    EXPECT_EQ(pacer.limit_is_lost(), quota == 0);
  }
}

TEST(Pacer, LimitsACollectorThatTakesMostOfGomaxprocsWhilePlainThreadsUseOtherCpus) {
  const Readings now{.heap = 99 * kMiB, .managed_pages = 99 * kMiB};
  Pacer pacer({.memory_limit = 100 * kMiB}, {});
  pacer.end_cycle({.heap_start = now.heap, .marked = 95 * kMiB}, now);
  pacer.begin_cycle({Trigger::memory_limit, false}, now);
  for (int tick = 0; tick < 300; ++tick) {
    pacer.account({.elapsed = kTick, .collector = kTick * 3 / 4, .program = kTick, .procs = 1});
  }
  EXPECT_FALSE(pacer.orders().duty_of({.heap = 101 * kMiB}).waits_for_cycle);
}

TEST(Pacer, AsksForAFullCycleEveryTwoMinutesUnlessGogcIsOff) {
  for (const int percent : {100, base::kGcOff}) {
    Pacer pacer({.gc_percent = percent}, {});
    pacer.end_cycle({}, {.time = base::kSecond});
    pacer.review({.time = 120 * base::kSecond});
    EXPECT_FALSE(pacer.request());
    pacer.review({.time = 121 * base::kSecond});
    EXPECT_EQ(pacer.request().has_value(), percent >= 0);
  }
}

TEST(CpuLimiter, HoldsAThrashingCollectorToHalfButAllowsBursts) {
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
