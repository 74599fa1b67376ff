// The weighted semaphore.
#include <list>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "sched/support.h"

namespace tern::test {
namespace {

TEST(Semaphore, RefusesWhatCanNeverWork) {
  on_both([] {
    EXPECT_THROW(Semaphore(-1), std::invalid_argument);
    Semaphore slots(4);
    EXPECT_THROW(slots.acquire(-1), std::invalid_argument);
    EXPECT_THROW(slots.release(-1), std::invalid_argument);
    EXPECT_THROW(static_cast<void>(slots.try_acquire(-1)), std::invalid_argument);
    EXPECT_EQ(slots.acquire(Context(), 5).error(), Error::exceeds_capacity);
    EXPECT_THROW(slots.acquire(5), std::system_error);
    EXPECT_FALSE(slots.try_acquire(5));
    slots.acquire(1);
    EXPECT_THROW(slots.release(2), std::logic_error);
    EXPECT_FALSE(slots.try_acquire(4));
    EXPECT_TRUE(slots.try_acquire(3));
  });
}

TEST(Semaphore, ACancelledOrExpiredContextTakesNothing) {
  on_both([] {
    Semaphore slots(2);
    const Context cancelled = Context().with_cancel();
    cancelled.cancel();
    EXPECT_EQ(slots.acquire(cancelled).error(), Error::canceled);
    slots.acquire();
    EXPECT_EQ(slots.acquire(Context().with_timeout(1ms), 2).error(), Error::deadline_exceeded);
    EXPECT_TRUE(slots.try_acquire());
  });
}

TEST(Semaphore, APermitReleasesOnceWhereverItIsMoved) {
  Semaphore slots(3);
  {
    Semaphore::Permit permit = *slots.hold(Context(), 2);
    EXPECT_FALSE(slots.try_acquire(2));
    permit = *slots.hold();
    EXPECT_EQ(slots.hold(Context().with_timeout(1ms), 3).error(), Error::deadline_exceeded);
    EXPECT_TRUE(slots.hold(Context(), 2));
    WaitGroup().go([&slots, moved = std::move(permit)] { EXPECT_FALSE(slots.try_acquire(3)); });
  }
  EXPECT_TRUE(slots.try_acquire(3));
}

// One step at a time, so that the model knows who must have been let in and who must still wait.
TEST(Semaphore, AgreesWithAQueueModel) {
  static constexpr int64_t kCapacity = 10;
  struct Request {
    int64_t weight;
    Context context = Context().with_cancel();
    Chan<std::error_code> outcome{1};
  };
  for (const unsigned seed : {1, 2, 3}) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Semaphore slots(kCapacity);
    ErrGroup group;
    int64_t free = kCapacity;
    std::list<Request> queue;
    for (int step = 0; step < 300; ++step) {
      const auto weight = static_cast<int64_t>(random() % 7);
      const auto choice = random() % 8;
      if (choice < 3) {
        const Request& request = queue.emplace_back(Request{weight, group.context().with_cancel()});
        group.go([&slots, request] { request.outcome.send(slots.acquire(request.context, request.weight).error()); });
      } else if (choice < 6) {
        const int64_t returned = std::min(weight, kCapacity - free);
        slots.release(returned);
        free += returned;
      } else if (choice == 6) {
        const bool fits = queue.empty() && weight <= free;
        ASSERT_EQ(slots.try_acquire(weight), fits) << step;
        if (fits) free -= weight;
      } else if (!queue.empty()) {
        const auto victim = std::next(queue.begin(), static_cast<ptrdiff_t>(random() % 2 * (random() % queue.size())));
        victim->context.cancel();
        ASSERT_EQ(*victim->outcome.recv(), Error::canceled) << step;
        queue.erase(victim);
      }
      for (; !queue.empty() && queue.front().weight <= free; queue.pop_front()) {
        ASSERT_EQ(*queue.front().outcome.recv(), std::error_code()) << step;
        free -= queue.front().weight;
      }
      ASSERT_NO_FATAL_FAILURE(await_status("semacquire", static_cast<int>(queue.size())));
    }
  }
}

TEST(Semaphore, LosesNoUnitWhenDeadlinesRaceReleasesOnGoroutinesAndThreads) {
  static constexpr int64_t kCapacity = 5;
  const Procs procs(4);
  Semaphore slots(kCapacity);
  std::atomic<int64_t> held = 0;
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 1000; ++round) {
      const auto weight = static_cast<int64_t>(1 + random() % kCapacity);
      const Context context = round % 4 == 0 ? Context() : Context().with_timeout(1us * (random() % 100));
      if (!slots.acquire(context, weight)) continue;
      EXPECT_LE(held += weight, kCapacity);
      yield();
      held -= weight;
      slots.release(weight);
    }
  };
  {
    WaitGroup group;
    for (unsigned seed = 0; seed < 8; ++seed) group.go(work, seed);
    const std::jthread thread(work, 8);
    work(9);
  }
  EXPECT_TRUE(slots.try_acquire(kCapacity));
}

TEST(Semaphore, MayBeDestroyedByTheWaiterThatAReleaseLetsIn) {
  run([] {
    for (int round = 0; round < 5000; ++round) {
      auto slots = std::make_unique<Semaphore>(1);
      slots->acquire();
      go([raw = slots.get()] { raw->release(); });
      slots->acquire();
      EXPECT_FALSE(slots->try_acquire());
    }
  });
}

}  // namespace
}  // namespace tern::test
