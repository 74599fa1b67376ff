// What the agent does for the judge, beside sampling.
#include <gtest/gtest.h>
#include <tern/tern.h>

#include <thread>

#include "accounting/first_cycle.h"
#include "accounting/goroutine_census.h"

namespace tern::agent {
namespace {

TEST(FirstCycle, StartsOnlyInAServiceThatKeepsAllocatingWithoutOne) {
  const auto starts = [](int64_t seconds, uint64_t gained, uint64_t cycles, int gc_percent) {
    const uint64_t before = mem_stats().num_forced_gc;
    {
      FirstCycle first_cycle;
      v1::Sample sample;
      sample.set_total_alloc_bytes(1000);
      sample.set_num_gc(cycles);
      sample.set_gc_percent(gc_percent);
      first_cycle.start_if_due(sample);
      sample.set_uptime_ns(seconds * base::kSecond);
      sample.set_total_alloc_bytes(1000 + gained);
      first_cycle.start_if_due(sample);
    }
    return mem_stats().num_forced_gc != before;
  };
  EXPECT_FALSE(starts(10, 100, 0, 100));
  EXPECT_FALSE(starts(100, 0, 0, 100));
  EXPECT_FALSE(starts(100, 100, 1, 100));
  EXPECT_FALSE(starts(100, 100, 0, -1));
  EXPECT_TRUE(starts(100, 100, 0, 100));
}

TEST(GoroutineCensus, CountsThoseThatGatherByTheLineThatStartedThem) {
  run([] {
    const Chan<int> release(0);
    WaitGroup started;
    WaitGroup ended;
    started.add(40);
    ended.add(40);
    for (int i = 0; i < 40; ++i) {
      go([&] {
        started.done();
        (void)release.recv();
        ended.done();
      });
    }
    started.wait();
    GoroutineCensus census;
    blocking([&] { std::thread([&] { census.tick(); }).join(); });
    release.close();
    ended.wait();

    v1::Survival survival;
    census.report(survival);
    ASSERT_FALSE(survival.spawn_sites().empty());
    EXPECT_EQ(survival.spawn_sites(0).objects(), 40);
    EXPECT_EQ(survival.spawn_sites(0).frames_size(), 1);
    // Only this one blocked its thread.
    ASSERT_EQ(survival.blocked_sites_size(), 1);
    EXPECT_EQ(survival.blocked_sites(0).objects(), 1);
  });
}

}  // namespace
}  // namespace tern::agent
