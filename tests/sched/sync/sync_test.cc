// Locks, conditions and wait groups.
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "sched/support.h"

namespace tern::test {
namespace {

// Runs `body` on six goroutines and two plain threads at once.
template <typename Body>
void in_a_crowd(Body body) {
  const std::jthread threads[] = {std::jthread(body), std::jthread(body)};
  WaitGroup group;
  for (int i = 0; i < 6; ++i) group.go(body);
}

// Shows whether a T is used after its end.
template <typename T>
class Overwritten {
 public:
  T* operator->() { return object_; }
  void destroy() {
    object_->~T();
    std::ranges::fill(memory_, kFill);
  }
  bool is_untouched() const { return std::ranges::count(memory_, kFill) == sizeof(T); }

 private:
  static constexpr unsigned char kFill = 0xff;

  alignas(T) unsigned char memory_[sizeof(T)];
  T* object_ = new (memory_) T;
};

TEST(Mutex, ExcludesGoroutinesAndThreads) {
  Mutex mutex;
  int count = 0;
  in_a_crowd([&] {
    for (int i = 0; i < 5000; ++i) {
      const std::lock_guard guard(mutex);
      const int seen = count;
      if (i % 100 == 0) yield();
      count = seen + 1;
    }
  });
  EXPECT_EQ(count, 8 * 5000);
}

TEST(Mutex, AnyoneMayUnlock) {
  Mutex mutex;
  ASSERT_TRUE(mutex.try_lock());
  EXPECT_FALSE(mutex.try_lock());
  WaitGroup().go([&] { mutex.unlock(); });
  EXPECT_TRUE(mutex.try_lock());
}

TEST(Mutex, AStarvedWaiterHasItHandedOver) {
  // On one processor the waiter runs only while the holder sleeps, so it never finds the mutex free.
  const Procs procs(1);
  run([] {
    Mutex mutex;
    bool served = false;
    WaitGroup group;
    mutex.lock();
    group.go([&] {
      const std::lock_guard guard(mutex);
      served = true;
    });
    int rounds = 0;
    for (; !served && rounds < 100; ++rounds) {
      sleep(500us);
      mutex.unlock();
      mutex.lock();
    }
    mutex.unlock();
    EXPECT_LT(rounds, 100);
  });
}

TEST(RwMutex, ReadersShareAndAWaitingWriterHoldsBackNewOnes) {
  RwMutex mutex;
  std::vector<char> order;
  mutex.lock_shared();
  ASSERT_TRUE(mutex.try_lock_shared());
  EXPECT_FALSE(mutex.try_lock());
  WaitGroup group;
  group.go([&] {
    const std::lock_guard guard(mutex);
    order.push_back('w');
  });
  await_status("sync.RWMutex.Lock");
  EXPECT_FALSE(mutex.try_lock_shared());
  group.go([&] {
    const std::shared_lock guard(mutex);
    order.push_back('r');
  });
  await_status("sync.RWMutex.RLock");
  mutex.unlock_shared();
  mutex.unlock_shared();
  group.wait();
  EXPECT_EQ(order, (std::vector{'w', 'r'}));
  EXPECT_TRUE(mutex.try_lock());
}

TEST(RwMutex, ReadersNeverSeeHalfAWrite) {
  RwMutex mutex;
  int left = 0;
  int right = 0;
  in_a_crowd([&] {
    for (int i = 0; i < 1000; ++i) {
      if (i % 5 == 0) {
        const std::lock_guard guard(mutex);
        ++left;
        if (i % 50 == 0) yield();
        ++right;
      } else {
        const std::shared_lock guard(mutex);
        ASSERT_EQ(left, right);
      }
    }
  });
  EXPECT_EQ(right, 8 * 200);
}

TEST(RwMutex, MayBeDestroyedByAReaderThatFollowsAWriter) {
  const Procs procs(2);
  run([] {
    for (int i = 0; i < 5000; ++i) {
      Overwritten<RwMutex> mutex;
      WaitGroup writer;
      mutex->lock();
      writer.go([&] { mutex->unlock(); });
      while (!mutex->try_lock_shared()) yield();
      mutex->unlock_shared();
      mutex.destroy();
      writer.wait();
      ASSERT_TRUE(mutex.is_untouched());
    }
  });
}

TEST(Cond, NotifiesOneInOrderOrAll) {
  Mutex mutex;
  Cond cond;
  const Chan<int> woken(4);
  WaitGroup group;
  for (int i = 0; i < 4; ++i) {
    group.go([&, i] {
      std::unique_lock lock(mutex);
      cond.wait(lock);
      woken.send(i);
    });
    await_status("sync.Cond.Wait", i + 1);
  }
  cond.notify_one();
  EXPECT_EQ(woken.recv(), 0);
  await_status("sync.Cond.Wait", 3);
  cond.notify_all();
  group.wait();
  EXPECT_EQ(woken.size(), 3);
}

TEST(Cond, TimesOutHoldingTheLock) {
  on_both([] {
    Mutex mutex;
    Cond cond;
    std::unique_lock lock(mutex);
    const Time start = Clock::now();
    EXPECT_FALSE(cond.wait_for(lock, 2ms));
    EXPECT_FALSE(cond.wait_for(lock, 2ms, [] { return false; }));
    EXPECT_GE(Clock::now() - start, 4ms);
    EXPECT_FALSE(mutex.try_lock());
  });
}

TEST(Cond, LosesNoNotificationToATimeout) {
  Mutex mutex;
  Cond cond;
  std::atomic<int> next_id = 0;
  int turn = 0;
  in_a_crowd([&] {
    const int id = next_id++;
    for (int round = 0; round < 100; ++round) {
      std::unique_lock lock(mutex);
      const auto mine = [&] { return turn % 8 == id; };
      while (id % 2 == 0 && !cond.wait_for(lock, 20us, mine)) {
      }
      cond.wait(lock, mine);
      ++turn;
      cond.notify_all();
    }
  });
  EXPECT_EQ(turn, 800);
}

TEST(Cond, MayBeDestroyedOnceItsWaitersAreNotified) {
  const Procs procs(1);
  run([] {
    for (int i = 0; i < 50; ++i) {
      Mutex mutex;
      Overwritten<Cond> cond;
      WaitGroup group;
      mutex.lock();
      // Both timers fire together, so the waiter has timed out but not yet run.
      const Time due = Clock::now() + 200us;
      group.go([&] {
        sleep_until(due);
        const std::lock_guard guard(mutex);
        cond->notify_all();
        cond.destroy();
      });
      cond->wait_for(mutex, due + 1us - Clock::now());
      mutex.unlock();
      group.wait();
      ASSERT_TRUE(cond.is_untouched());
    }
  });
}

TEST(Once, RunsOnceWhileTheOthersWait) {
  Once once;
  int calls = 0;
  EXPECT_THROW(once.call([] { throw std::runtime_error("try again"); }), std::runtime_error);
  std::atomic<int> arrived = 0;
  in_a_crowd([&] {
    ++arrived;
    once.call([&] {
      // This may be one of the six goroutines.
      EXPECT_TRUE(eventually([&] { return arrived == 8 && count_goroutines("sync.Mutex.Lock") >= 5; }));
      ++calls;
    });
    EXPECT_EQ(calls, 1);
  });
}

TEST(WaitGroup, WakesEveryWaiterAndCanBeReused) {
  WaitGroup tasks;
  for (int round = 0; round < 3; ++round) {
    tasks.add(2);
    WaitGroup waiters;
    for (int i = 0; i < 3; ++i) waiters.go([&] { tasks.wait(); });
    await_status("sync.WaitGroup.Wait", 3);
    tasks.done();
    await_status("sync.WaitGroup.Wait", 3);
    tasks.done();
  }
}

TEST(WaitGroup, RefusesANegativeCount) {
  WaitGroup group;
  group.add(1);
  EXPECT_THROW(group.add(-2), std::logic_error);
  EXPECT_THROW(group.add(INT64_MAX), std::logic_error);
  group.done();
  EXPECT_THROW(group.done(), std::logic_error);
}

TEST(WaitGroup, IsLeftAloneOnceItsWaitHasReturned) {
  run([] {
    for (int i = 0; i < 20'000; ++i) {
      Overwritten<WaitGroup> group;
      group->go([] {});
      group->go([] {});
      group.destroy();
      yield();
      ASSERT_TRUE(group.is_untouched());
    }
  });
}

}  // namespace
}  // namespace tern::test
