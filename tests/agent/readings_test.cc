// What the agent does for the judge, beside sampling.
#include <gtest/gtest.h>
#include <tern/tern.h>

#include <array>
#include <thread>

#include "accounting/bookkeeper.h"
#include "accounting/first_cycle.h"
#include "accounting/goroutine_census.h"
#include "tern/heap/sampling.h"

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

struct Scrap {
  std::array<char, 1024> bytes{};
};

TEST(Samples, AreNoLikelierThanOtherGarbageToBeKeptByAWaitingGoroutine) {
  run([] {
    constexpr int kWorkers = 200;
    constexpr int kPerSample = 32;
    const size_t rate = heap::set_sample_rate(kPerSample * sizeof(Scrap));
    const Chan<int> jobs(0);
    WaitGroup ended;
    ended.add(kWorkers);
    for (int i = 0; i < kWorkers; ++i) {
      go([&] {
        while (jobs.recv()) make<Scrap>();
        ended.done();
      });
    }
    for (int i = 0; i < 4 * kPerSample * kWorkers; ++i) jobs.send(i);
    collect();
    double kept = 0;
    heap::for_each_live_sample([&](const heap::LiveSample& sample) {
      if (sample.counted != 0 && sample.stack->label().ends_with("Scrap")) kept += sample.weight;
    });
    // Each may have kept a few. If those were its last samples, they would count for 32 each.
    EXPECT_LT(kept, kWorkers * kPerSample / 4);
    jobs.close();
    ended.wait();
    heap::set_sample_rate(rate);
  });
}

TEST(Bookkeeper, PagesThatTheHeapTookSinceTheCountAreUntouchedAndNotUnexplained) {
  Bookkeeper bookkeeper;
  v1::Sample sample;
  // So large that what follows is too little for a new count.
  sample.set_resident_bytes(uint64_t{1} << 40);
  bookkeeper.fill(sample, 0, true);
  const v1::Ledger counted = sample.ledger();
  constexpr int64_t kTaken = int64_t{1} << 30;
  sample.set_heap_inuse_bytes(kTaken);
  bookkeeper.fill(sample, 0, false);
  EXPECT_EQ(sample.ledger().unexplained_bytes(), counted.unexplained_bytes());
  EXPECT_LT(sample.ledger().untouched_bytes(), counted.untouched_bytes() - kTaken / 2);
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
