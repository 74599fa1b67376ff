// Destructors keep up with allocation, on few threads.
#include <gtest/gtest.h>

#include <latch>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "destroy/runner_pool.h"
#include "helpers/collector.h"
#include "tern/base/process.h"
#include "tern/sched/internal/inspect.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using namespace std::chrono_literals;

struct Request {
  std::string url = std::string(100, 'x');
  std::map<int, std::string> headers{{1, url}, {2, url}, {3, url}, {4, url}};
};

struct Crowd {
  int allocators;
  bool are_threads;
};
class Backlog : public testing::TestWithParam<Crowd> {};

TEST_P(Backlog, StaysBoundedWhoeverAllocates) {
  const auto [allocators, are_threads] = GetParam();
  const long total = base::is_sanitized() ? 200'000 : 2'000'000;  // Over 1.5 GB, with what they own.
  std::atomic<long> made = 0;
  std::atomic<long> most_waiting = 0;
  const auto allocate = [&] {
    // Each allocator may finish a burst, so the bursts must add up to no more than the total.
    for (const long burst = total / 2000; made < total; yield()) {
      for (long i = 0; i < burst; ++i) make<Request>();
      const long waiting = (made += burst) - static_cast<long>(mem_stats().destructors_run);
      most_waiting = std::max(most_waiting.load(), waiting);
    }
  };
  {
    std::vector<std::jthread> threads;
    WaitGroup group;
    for (int i = 0; i < allocators; ++i) are_threads ? void(threads.emplace_back(allocate)) : group.go(allocate);
  }
  EXPECT_LT(most_waiting, 200'000) << "about 150 MB";
}

INSTANTIATE_TEST_SUITE_P(Destructors, Backlog,
                         testing::Values(Crowd{1, false}, Crowd{200, false}, Crowd{2000, false}, Crowd{200, true}),
                         [](const testing::TestParamInfo<Crowd>& test) {
                           return std::to_string(test.param.allocators) +
                                  (test.param.are_threads ? "Threads" : "Goroutines");
                         });

TEST(Destructors, ThatMakeMoreOfTheirKindHoldUpOtherAllocation) {
  static std::atomic<long> alive = 0;
  struct Spawner {
    explicit Spawner(int count) : children(count) { ++alive; }
    ~Spawner() {
      for (int i = 0; i < children; ++i) make<Spawner>(0);
      --alive;
    }
    int children;
    std::string text = std::string(1000, 'x');
  };
  long most = 0;
  for (long i = 0; i < (base::is_sanitized() ? 10'000 : 500'000); ++i) {
    make<Spawner>(10);
    most = std::max(most, alive.load());
  }
  EXPECT_LT(most, 700'000) << "of 5,500,000";
}

void compute_for(base::Nanos time) {
  for (const base::Nanos end = base::thread_cpu_time() + time; base::thread_cpu_time() < end;) base::cpu_relax();
}

// Returns the most threads that ran goroutines while `count` such destructors did.
int threads_for(long count, void (*destructor)()) {
  static std::atomic<long> left;
  struct Slow {
    ~Slow() {
      body();
      --left;
    }
    void (*body)();
  };
  left = count;
  const ManualCycles manual;
  without_a_trace([&] {
    for (long i = 0; i < count; ++i) make<Slow>(destructor);
  });
  const std::jthread collector(collect);
  int most = 0;
  EXPECT_TRUE(eventually([&] { return most = std::max(most, sched::scheduler_stats().threads), left == 0; }, 150s));
  return most;
}

TEST(Destructors, ThatComputeStartNoStormOfThreads) {
  for (const long count : {4000, 40'000}) {
    EXPECT_LE(threads_for(count, [] { compute_for(100 * base::kMicrosecond); }), 2 * max_procs() + 4);
  }
}

TEST(Destructors, ThatComputeUnderOneLockStartNoStormOfThreads) {
  static std::mutex mutex;
  const auto locked = [] {
    const std::lock_guard guard(mutex);
    compute_for(100 * base::kMicrosecond);
  };
  EXPECT_LE(threads_for(10'000, locked), 2 * max_procs() + 8);
}

TEST(Destructors, ThatOneLockBlocksGetAThreadOnlyNowAndThen) {
  constexpr auto kHold = 400ms;
  static std::mutex mutex;
  std::latch is_held(1);
  const auto begin = std::chrono::steady_clock::now();
  std::chrono::steady_clock::duration held_for{};
  std::thread holder([&] {
    const std::lock_guard guard(mutex);
    is_held.count_down();
    std::this_thread::sleep_for(kHold);
    held_for = std::chrono::steady_clock::now() - begin;
  });
  is_held.wait();
  const int threads = threads_for(10'000, [] { const std::lock_guard guard(mutex); });
  holder.join();
  // One for each look, and an eighth more for those after the release.
  EXPECT_LE(threads, 2 * (held_for / 4ms) + 2 * max_procs() + 8);
}

TEST(Destructors, KeepUpWithAThreadThatAllocatesUnderTheirLock) {
  static std::mutex mutex;
  static long alive = 0;
  struct Entry {
    Entry() { ++alive; }
    ~Entry() {
      const std::lock_guard guard(mutex);
      --alive;
    }
    std::string text = std::string(2000, 'x');
  };
  if (!base::is_sanitized()) set_memory_limit(48 << 20);
  long most = 0;
  for (long i = 0; i < (base::is_sanitized() ? 10'000 : 300'000); ++i) {
    const std::lock_guard guard(mutex);
    make<Entry>();
    most = std::max(most, alive);
  }
  EXPECT_LT(most, 100'000);
}

TEST(Destructors, ThatWaitInTernsPrimitivesAllBeginAndTakeNoThreads) {
  constexpr long kCount = 1000;
  static WaitGroup all_begun;
  all_begun.add(kCount);
  EXPECT_LE(threads_for(kCount, [] { all_begun.done(), all_begun.wait(); }), kCount / 4);
}

TEST(Destructors, ThatAreWokenAllAtOnceStartNoStormOfThreads) {
  constexpr long kCount = 1000;
  static WaitGroup all_begun;
  static std::atomic<long> begun = 0;
  all_begun.add(kCount);
  const auto wait_or_compute = [] {
    if (++begun > kCount) return compute_for(100 * base::kMicrosecond);
    all_begun.done();
    all_begun.wait();
  };
  // A storm has one for each. How many it takes otherwise depends on what else the machine runs.
  EXPECT_LE(threads_for(10 * kCount, wait_or_compute), kCount / 2);
}

TEST(Destructors, ThatAreDueAreNotTracedByEveryCycle) {
  static std::atomic<bool> hurry = false;
  struct Heavy {
    ~Heavy() { compute_for(hurry ? 0 : base::kMillisecond); }
    Ptr<Box> links[1000];
  };
  const ManualCycles manual;
  constexpr size_t kCount = 10'000;
  without_a_trace([] {
    for (size_t i = 0; i < kCount; ++i) make<Heavy>();
  });
  // Each call returns only once the destructors have run.
  std::vector<std::jthread> callers;
  CycleRecord cycle;
  for (uint64_t number = mem_stats().num_gc; callers.size() < 4; ++number) {
    callers.emplace_back(gc::testing::collect_minor);
    ASSERT_TRUE(eventually([&] { return read_cycles(number, {&cycle, 1}) == 1; }));
  }
  EXPECT_GT(mem_stats().destructors_pending, kCount / 2);
  EXPECT_LT(cycle.heap_scanned + cycle.heap_dying, kCount * sizeof(Heavy) / 10);
  hurry = true;
  EXPECT_TRUE(eventually([] { return mem_stats().destructors_run == kCount; }));
}

TEST(RunnerPool, GrowsFreelyOnlyWhileTheRunnersLeaveTheCpuIdle) {
  gc::RunnerPool pool;
  EXPECT_EQ(pool.grow({.runners = 0}), 1);
  EXPECT_EQ(pool.grow({.runners = 1, .awake = 1, .advancing = 1, .cpus = 1, .procs = 4}), 0) << "it keeps up";
  EXPECT_EQ(pool.grow({.runners = 16, .parked = 16}), 17);
  EXPECT_EQ(pool.grow({.runners = 16, .advancing = 1}), 3);
  EXPECT_EQ(pool.grow({.runners = 16}), 1) << "they may all wait for one lock";
  EXPECT_EQ(pool.grow({.runners = gc::RunnerPool::kMaxRunners}), 0);
  int runners = 1;
  for (int look = 0; look < 100; ++look) {
    runners += pool.grow({.runners = runners, .advancing = 1, .cpus = 1, .allocation_waits = true, .procs = 4});
  }
  EXPECT_EQ(runners, 4);
}

TEST(RunnerPool, CountsOneBlockedRunnerForEachLockInWhateverOrderTheyCome) {
  static gc::LockWaiters waiters;
  const int locks[3] = {};
  for (const bool locks_are_busy : {true, false}) {
    for (int runner = 0; runner < 30; ++runner) waiters.add(&locks[runner % 3], runner % 3 != 0);
    gc::RunnersSeen seen;
    waiters.move_to(seen, locks_are_busy);
    EXPECT_EQ(seen.queueing, locks_are_busy ? 27 : 25);
    EXPECT_EQ(seen.parked, locks_are_busy ? 2 : 4);
  }
}

TEST(RunnerPool, ReplacesThoseThatBlockBesideOneThatComputesForEver) {
  gc::RunnerPool pool;
  EXPECT_EQ(pool.grow({.runners = 1, .awake = 1, .cpus = 1}), 1);
  EXPECT_EQ(pool.grow({.runners = 2, .parked = 1, .awake = 1, .cpus = 1}), 0);
  EXPECT_EQ(pool.grow({.runners = 2, .parked = 1, .awake = 1, .cpus = 1, .are_stuck = true}), 2);
  EXPECT_EQ(pool.grow({.runners = 2, .awake = 2, .cpus = 1, .are_stuck = true}), 0) << "more would not help";
}

}  // namespace
}  // namespace tern::test
