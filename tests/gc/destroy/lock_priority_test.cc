// Destructors keep up with callers who take turns at allocating under the lock that they need.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "destroy/destructors.h"
#include "helpers/collector.h"
#include "tern/base/no_preempt.h"
#include "tern/base/sanitizer.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

// If a destructor had to queue behind them all, each would make a batch of garbage meanwhile.
constexpr int kCallers = 128;

void on_threads(void (*body)()) {
  std::vector<std::jthread> threads(kCallers);
  for (std::jthread& thread : threads) thread = std::jthread(body);
}

void on_goroutines(void (*body)()) {
  WaitGroup group;
  for (int i = 0; i < kCallers; ++i) group.go(body);
  group.wait();
}

template <typename Lock, template <typename> typename DestructorsGuard = std::lock_guard>
void expect_bounded_garbage(void (*run)(void (*)())) {
  constexpr long kBatch = 1000;
  static const long kTurns = base::is_sanitized() ? 1 : 2;
  static Lock lock;
  static std::atomic<long> alive = 0;
  static long most = 0;
  static long turns = 0;
  struct Entry {
    Entry() { ++alive; }
    ~Entry() {
      const DestructorsGuard<Lock> guard(lock);
      --alive;
    }
    std::array<char, 1000> data{};
  };
  most = turns = 0;
  run([] {
    for (long turn = 0; turn < kTurns; ++turn) {
      const std::lock_guard guard(lock);
      const long before = turns;
      for (long i = 0; i < kBatch; ++i) make<Entry>();
      most = std::max(most, alive.load());
      turns = before + 1;
    }
  });
  EXPECT_EQ(turns, kCallers * kTurns) << "the lock did not exclude";
  if (!base::is_sanitized()) {
    EXPECT_LT(most, kCallers * kBatch / 4) << "of " << turns * kBatch;
  }
  EXPECT_TRUE(eventually([] { return collect(), alive < kBatch; }));
}

TEST(LockPriority, AtAStdMutex) { expect_bounded_garbage<std::mutex>(on_threads); }
TEST(LockPriority, AtAStdMutexOnGoroutines) { expect_bounded_garbage<std::mutex>(on_goroutines); }
TEST(LockPriority, AtARecursiveMutex) { expect_bounded_garbage<std::recursive_mutex>(on_goroutines); }
TEST(LockPriority, AtASharedMutex) { expect_bounded_garbage<std::shared_mutex>(on_threads); }
TEST(LockPriority, AtTernsMutex) { expect_bounded_garbage<Mutex>(on_goroutines); }
TEST(LockPriority, AtTernsMutexOnThreads) { expect_bounded_garbage<Mutex>(on_threads); }
TEST(LockPriority, AtTernsRwMutex) { expect_bounded_garbage<RwMutex>(on_goroutines); }
TEST(LockPriority, AsReadersOfTernsRwMutex) { expect_bounded_garbage<RwMutex, std::shared_lock>(on_goroutines); }

// Or the callers would all stop giving way, for fear that they hold what it waits for.
TEST(LockPriority, ADestructorThatHasGotItsLockNoLongerCountsAsBlocked) {
  static Mutex lock;
  static Mutex others_lock;  // Or one that has only just begun could take `lock` without ever having waited.
  static std::atomic<int> begun = 0;
  static std::atomic<bool> counted_as_blocked = false;
  static std::atomic<bool> ended = false;
  struct Entry {
    ~Entry() {
      const bool is_first = begun++ == 0;
      const std::lock_guard guard(is_first ? lock : others_lock);
      const base::NoPreemptScope stays_awake;
      const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(5 * gc::kTendInterval);
      while (is_first && !ended) {
        if (gc::destructors_are_stalled()) counted_as_blocked = true;
        ended = std::chrono::steady_clock::now() >= end;
      }
    }
    std::array<char, 1000> data{};
  };
  const std::lock_guard others_wait(others_lock);
  lock.lock();
  EXPECT_TRUE(eventually([] {
    for (int i = 0; i < 200; ++i) make<Entry>();
    return begun > 4 && gc::destructors_are_stalled();  // It takes more than one look to find the first blocked.
  }));
  lock.unlock();
  EXPECT_TRUE(eventually([] { return ended.load(); }));
  EXPECT_FALSE(counted_as_blocked);
}

TEST(LockPriority, DestructorsThatEachWaitForTheirOwnMutexAllBegin) {
  static const long kCount = base::is_sanitized() ? 200 : 3000;
  static std::vector<Mutex> locks(kCount);
  static std::atomic<long> begun = 0;
  static std::atomic<long> ended = 0;
  struct Row {
    ~Row() {
      Mutex& lock = locks[begun++];
      lock.lock();
      lock.unlock();
      ++ended;
    }
  };
  for (Mutex& lock : locks) lock.lock();
  without_a_trace([] {
    for (long i = 0; i < kCount; ++i) make<Row>();
  });
  collect();
  EXPECT_TRUE(eventually([] { return begun == kCount; })) << begun;
  for (Mutex& lock : locks) lock.unlock();
  EXPECT_TRUE(eventually([] { return ended == kCount; }));
}

}  // namespace
}  // namespace tern::test
