// The standard locks exclude on goroutines, whatever their holders wait for.
#include <cstdio>
#include <mutex>
#include <shared_mutex>

#include "sched/support.h"

namespace tern::test {
namespace {

constexpr int kGoroutines = 20;

// Each goroutine adds one, and waits between reading and writing. `take` returns a guard.
template <typename Take>
void expect_exclusion(Take take) {
  for (const int count : {1, 2}) {
    const Procs procs(count);
    int balance = 0;
    {
      WaitGroup group;
      for (int i = 0; i < kGoroutines; ++i) {
        group.go([&] {
          const auto guard = take();
          const int seen = balance;
          sleep(200us);
          yield();
          balance = seen + 1;
        });
      }
    }
    EXPECT_EQ(balance, kGoroutines);
  }
}

template <typename Mutex>
class Locks : public testing::Test {};
using Mutexes = testing::Types<std::mutex, std::recursive_mutex, std::recursive_timed_mutex, std::shared_timed_mutex>;
TYPED_TEST_SUITE(Locks, Mutexes);

TYPED_TEST(Locks, ExcludeAcrossAWait) {
  TypeParam mutex;
  expect_exclusion([&] { return std::unique_lock(mutex); });
  expect_exclusion([&] {
    while (!mutex.try_lock()) sleep(50us);
    return std::unique_lock(mutex, std::adopt_lock);
  });
  if constexpr (requires { mutex.try_lock_for(1h); }) {
    expect_exclusion([&] { return std::unique_lock(mutex, std::chrono::system_clock::now() + 1h); });
    if (!base::has_tsan()) expect_exclusion([&] { return std::unique_lock(mutex, 1h); });  // It may not know this one.
  }
}

TEST(StreamLock, ExcludesAcrossAWait) {
  if (base::has_tsan()) GTEST_SKIP() << "ThreadSanitizer does not know this lock";
  expect_exclusion([] { return flockfile(stdin), std::unique_ptr<FILE, void (*)(FILE*)>(stdin, funlockfile); });
}

bool is_pinned() {
  bool pinned = false;
  visit_goroutines(
      [&, id = goroutine_id()](const sched::GoroutineInfo& info) { pinned |= info.id == id && info.pinned; });
  return pinned;
}

TEST(Pinning, LastsWhileALockWithAnOwnerIsHeld) {
  run([] {
    std::recursive_mutex recursive;
    std::shared_mutex shared;
    std::mutex plain;
    std::once_flag once;
    {
      const std::lock_guard outer(recursive);
      std::unique_lock(recursive).unlock();
      EXPECT_TRUE(is_pinned());
    }
    EXPECT_FALSE(is_pinned());
    EXPECT_TRUE((static_cast<void>(std::unique_lock(shared)), is_pinned()));
    EXPECT_FALSE((static_cast<void>(std::shared_lock(shared)), is_pinned()));
    EXPECT_FALSE((static_cast<void>(std::unique_lock(plain)), is_pinned()));
    // ThreadSanitizer has a pthread_once of its own.
    std::call_once(once, [] { EXPECT_TRUE(is_pinned() || base::has_tsan()); });
    EXPECT_FALSE(is_pinned());
  });
}

TEST(Pinning, HoldersOfPlainMutexesWaitWithoutThreads) {
  constexpr int kHolders = 1000;
  const Procs procs(2);
  ASSERT_TRUE(eventually([] { return sched::scheduler_stats().threads < 10; }));
  const Chan<int> gate(0);
  WaitGroup group;
  for (int i = 0; i < kHolders; ++i) {
    group.go([&] {
      std::mutex own;
      const std::lock_guard guard(own);
      gate.recv();
    });
  }
  await_status("chan receive", kHolders);
  EXPECT_LT(sched::scheduler_stats().threads, kHolders / 10);
  gate.close();
}

TEST(ThreadCap, TheHolderOfALockGetsAThreadThoughItsWaitersHaveTakenAll) {
  constexpr int kCap = 10, kRivals = 40;
  const Procs procs(2);
  ASSERT_TRUE(eventually([] { return sched::scheduler_stats().threads <= kCap; }));
  const int before = set_max_threads(kCap);
  std::mutex mutex;
  const Chan<int> gate(0);
  int balance = 0;
  int most_threads = 0;
  WaitGroup group;
  for (int i = 0; i < kRivals; ++i) {
    group.go([&] {
      const std::lock_guard guard(mutex);
      gate.recv();
      sleep(100us);
      most_threads = std::max(most_threads, sched::scheduler_stats().threads);
      ++balance;
    });
  }
  EXPECT_TRUE(eventually([] {
    const sched::SchedulerStats stats = sched::scheduler_stats();
    return stats.busy_procs == 0 && stats.runnable == kRivals - kCap - 1;
  }));
  gate.close();
  group.wait();
  EXPECT_EQ(balance, kRivals);
  EXPECT_LT(most_threads, kRivals / 2);
  set_max_threads(before);
}

}  // namespace
}  // namespace tern::test
