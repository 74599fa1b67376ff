// No goroutine starves the others, whatever it does.
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <latch>
#include <mutex>
#include <thread>
#include <vector>

#include "sched/support.h"
#include "tern/base/internal/os.h"

namespace tern::test {
namespace {

using sched::scheduler_stats;

// A connection to a goroutine that sends every byte back.
class Echo {
 public:
  Echo() {
    const net::Listener listener = *net::listen("127.0.0.1:0");
    client_ = *net::dial(listener.address());
    server_.go([conn = *listener.accept()] {
      char byte[1];
      while (conn.read(byte).value_or(0) == 1 && conn.write(std::string_view(byte, 1))) {
      }
    });
  }

  void round_trip() const {
    char byte[1];
    EXPECT_EQ(*client_.write("x") + *client_.read(byte), 2);
  }

 private:
  WaitGroup server_;
  net::Conn client_;
};

TEST(Preemption, GoroutinesMayYieldHoldingAStdMutex) {
  const Procs procs(1);
  std::mutex mutex;
  int count = 0;
  run([&] {
    WaitGroup group;
    for (int i = 0; i < 100; ++i) {
      group.go([&] {
        const std::lock_guard guard(mutex);
        yield();
        ++count;
      });
    }
  });
  EXPECT_EQ(count, 100);
}

TEST(Preemption, AStaticsConstructorMaySleep) {
  const Procs procs(1);
  std::atomic<int> arrived = 0;
  std::atomic<int> sum = 0;
  run([&] {
    WaitGroup group;
    for (int i = 0; i < 100; ++i) {
      group.go([&] {
        ++arrived;
        // The others block their threads at its guard.
        static const int value = eventually([&] { return arrived == 100; }) ? 3 : 0;
        sum += value;
      });
    }
  });
  EXPECT_EQ(sum, 300);
}

TEST(Preemption, AnUndeclaredBlockingCallGivesUpItsProcessor) {
  const Procs procs(1);
  std::latch everyone(30);
  std::atomic<int> passed = 0;
  run([&] {
    WaitGroup group;
    for (int i = 0; i < 30; ++i) group.go([&] { everyone.arrive_and_wait(), ++passed; });
  });
  EXPECT_EQ(passed, 30);
}

TEST(Preemption, TwoHundredHogsTakeTurnsAndCollectionGoesOn) {
  if (base::has_tsan()) GTEST_SKIP() << "hogs are not paused under ThreadSanitizer";
  const Procs procs(2);
  struct alignas(64) Progress {
    std::atomic<uint64_t> steps = 0;
  };
  std::vector<Progress> hogs(200);
  run([&] {
    const Loops loops(200, [&](int i) { hogs[i].steps.fetch_add(1, std::memory_order_relaxed); });
    for (int round = 0; round < 2; ++round) {
      for (Progress& hog : hogs) hog.steps = 0;
      collect();
      EXPECT_TRUE(eventually([&] { return std::ranges::all_of(hogs, [](Progress& hog) { return hog.steps != 0; }); }));
    }
  });
}

TEST(Preemption, APreemptedGoroutineKeepsItsThreadErrnoAndObjects) {
  const Procs procs(1);
  std::atomic<int> started = 0;
  std::atomic<bool> stop = false;
  WaitGroup group;
  for (int id = 1; id <= 4; ++id) {
    group.go([&, id] {
      Ptr<int> made = make<int>(id);
      const int* const object = made.get();
      made.reset();
      const int thread = base::os_thread_id();
      errno = id;
      ++started;
      while (!stop) {
      }
      EXPECT_EQ(errno, id);
      EXPECT_EQ(base::os_thread_id(), thread);
      EXPECT_EQ(*object, id);
    });
  }
  EXPECT_TRUE(eventually([&] { return started == 4; }));
  collect();
  for (int i = 0; i < 100'000; ++i) make<int>(0);
  stop = true;
}

TEST(Preemption, HogsDoNotStarveNewGoroutinesWhereEveryTurnRunsLate) {
  if (base::has_tsan()) GTEST_SKIP() << "hogs are not paused under ThreadSanitizer";
  // The monitor inherits this, and so wakes as late as on an overloaded machine. gVisor lacks it, and is late anyway.
  ASSERT_TRUE(prctl(PR_SET_TIMERSLACK, 30 * base::kMillisecond) == 0 || errno == EINVAL);
  const Procs procs(1);
  std::atomic<int> started = 0;
  std::atomic<bool> stop = false;
  WaitGroup group;
  for (int i = 0; i < 8; ++i) {
    group.go([&] {
      for (++started; !stop;) {
      }
    });
  }
  EXPECT_TRUE(eventually([&] { return started == 8; }));
  stop = true;
}

TEST(Preemption, HogsInsideMallocAndLibcHoldNobodyUp) {
  const Procs procs(1);
  std::atomic<int> started = 0;
  run([&] {
    const Loops loops(8, [&, first = std::make_shared<std::vector<char>>(8, 1)](int i) {
      started += std::exchange((*first)[i], 0);
      std::vector<char> block(50'000, 1);
      base::escape(block.data());
    });
    EXPECT_TRUE(eventually([&] { return started == 8; }));
    collect();
  });
}

TEST(Preemption, TheHolderOfASpinlockGetsItsTurnAndCollectionGoesOn) {
  constexpr int kRivals = 3;
  const Procs procs(1);
  std::atomic_flag lock;
  std::atomic<int> arrived = 0;
  Ptr<int> count = make<int>(0);
  WaitGroup group;
  for (int i = 0; i < kRivals; ++i) {
    group.go([&] {
      ++arrived;
      while (lock.test_and_set()) {
      }
      // The others can only arrive by taking the holder's processor.
      EXPECT_TRUE(spin_until([&] { return arrived == kRivals; }));
      count = make<int>(*count + 1);
      collect();
      lock.clear();
    });
  }
  group.wait();
  EXPECT_EQ(*count, kRivals);
}

void stall_the_runtime_beside(int other_hogs) {
  // A channel moves its values inside the scheduler, where the processor cannot be taken away.
  static std::mutex mutex;
  static std::atomic<bool> wanted;
  struct Registered {
    Registered() = default;
    Registered(Registered&& /*other*/) noexcept {
      wanted = true;
      const std::lock_guard guard(mutex);
    }
  };
  const Procs procs(1);
  wanted = false;
  run([&] {
    const Loops others(other_hogs, [](int) {});
    const Chan<Registered> chan(1);
    WaitGroup group;
    group.go([&] {
      const std::lock_guard guard(mutex);
      group.go([&, hog = base::os_thread_id()] {
        // Until the hog is paused, which it never is under ThreadSanitizer.
        EXPECT_TRUE(base::has_tsan() || spin_until([&] { return base::is_thread_asleep(hog); }));
        chan.send({});
      });
      while (!wanted) {
      }
    });
    EXPECT_TRUE(chan.recv());
  });
}

TEST(Preemption, AHogThatHoldsALockWhichTheRuntimeNeedsGoesOn) { stall_the_runtime_beside(0); }
TEST(Preemption, AHogThatHoldsALockWhichTheRuntimeNeedsGoesOnAmongOthers) { stall_the_runtime_beside(20); }

TEST(Preemption, AGoroutineThatSpinsAfterATimerStopsNoTimerOrSocket) {
  for (const int count : {1, 2}) {
    const Procs procs(count);
    run([] {
      const Echo echo;
      std::atomic<bool> spinning = false;
      std::atomic<bool> done = false;
      WaitGroup group;
      group.go([&] {
        sleep(1ms);
        spinning = true;
        EXPECT_TRUE(spin_until([&] { return done.load(); }));
      });
      EXPECT_TRUE(eventually([&] { return spinning.load(); }));
      for (int i = 0; i < 5; ++i) sleep(1ms), echo.round_trip();
      done = true;
    });
  }
}

TEST(Fairness, AnIdleProcessorTakesOverFromAWakerThatSpins) {
  // With processors to spare, nobody preempts the waker. So only a theft can start the other.
  const Procs procs(8);
  run([] {
    for (int round = 0; round < 10; ++round) {
      const Chan<bool> ball(0);
      std::atomic<bool> started = false;
      WaitGroup group;
      group.go([&] {
        while (*ball.recv()) {
        }
        started = true;
      });
      await_status("chan receive");
      // After a rally, the scheduler expects the two to go on sharing a processor.
      for (int i = 0; i < round % 2 * 5000; ++i) ball.send(true);
      ball.send(false);
      ASSERT_TRUE(spin_until([&] { return started.load(); }));
    }
  });
}

TEST(Fairness, TalkativeGroupsThatAreStrangersGetAProcessorEach) {
  const Procs procs(2);
  run([] {
    // Both pairs start on one processor.
    set_max_procs(1);
    const Chan<int> tables[] = {Chan<int>(0), Chan<int>(0)};
    std::atomic<int> threads[2] = {};
    WaitGroup group;
    for (const Chan<int>& table : tables) {
      group.go([&] {
        while (table.recv()) {
        }
      });
    }
    {
      const Loops loops(2, [&](int pair) {
        for (int i = 0; i < 100; ++i) tables[pair].send(i);
        threads[pair] = base::os_thread_id();
      });
      EXPECT_TRUE(eventually([&] { return threads[0] != 0 && threads[1] != 0; }));
      set_max_procs(2);
      int apart = 0;
      EXPECT_TRUE(eventually([&] { return (apart = threads[0] != threads[1] ? apart + 1 : 0) == 20; }));
    }
    for (const Chan<int>& table : tables) table.close();
  });
}

// A busy processor does its chores every 61 switches. Those include sockets and other processors' timers, once 200 us
// have passed since the last look. What they find then waits its turn in the queue.
constexpr auto kPollInterval = 200us;
constexpr int kMostLateSwitches = 61 + 10;

// For the only processor. Calls `cause`, which returns when its event is due, and yields until the event has
// `happened`. Returns the median of the switches made after the look at it was due. A busy machine makes time pass in
// fewer switches, and raises a count only if it stops another thread that has the event in hand.
template <typename Cause, typename Happened>
uint64_t median_late_switches(Cause cause, Happened happened) {
  std::array<uint64_t, 21> counts{};
  for (uint64_t& count : counts) {
    const Time look = cause() + kPollInterval;
    while (!happened() && Clock::now() < look) yield();
    const uint64_t before = scheduler_stats().switches;
    EXPECT_TRUE(spin_until([&] { return happened() || (yield(), false); }));
    count = scheduler_stats().switches - before;
  }
  std::ranges::sort(counts);
  return counts[counts.size() / 2];
}

TEST(Fairness, YieldLoopsDoNotDelaySockets) {
  const Procs procs(1);
  run([] {
    const net::Listener listener = *net::listen("127.0.0.1:0");
    std::atomic<int> unread = 0;
    WaitGroup reader;
    const net::Conn client = *net::dial(listener.address());
    reader.go([&, conn = *listener.accept()] {
      for (char byte[1]; conn.read(byte).value_or(0) == 1;) --unread;
    });
    const Loops loops(3, [](int) { yield(); });
    const auto send = [&] { return ++unread, client.write("x").value(), Clock::now(); };
    EXPECT_LE(median_late_switches(send, [&] { return unread == 0; }), kMostLateSwitches);
    client.close();
  });
}

TEST(Fairness, ARallyDoesNotStarveTheRest) {
  const Procs procs(1);
  run([] {
    const Chan<int> ball(0);
    std::atomic<int> served = 0;
    std::atomic<bool> rallying = false;
    WaitGroup group;
    group.go([&] { ++served; });
    group.go([&] { sleep(1ms), ++served; });
    group.go([&] {
      // The rally can go on only once this has lost the processor.
      EXPECT_TRUE(blocking([&] { return rallying = false, eventually([&] { return rallying.load(); }); }));
      ++served;
    });
    group.go([&] {
      while (ball.recv()) {
      }
    });
    const std::jthread outsider([&] { group.go([&] { ++served; }); });
    EXPECT_TRUE(spin_until([&] { return ball.send(0), rallying = true, served == 4; }));
    ball.close();
  });
}

void compute_for(Clock::duration length) {
  for (const Time end = Clock::now() + length; Clock::now() < end;) {
  }
}

TEST(Fairness, LongTurnsBetweenYieldsDoNotStarveANewGoroutine) {
  const Procs procs(1);
  run([] {
    for (int round = 0; round < 5; ++round) {
      std::atomic<bool> ran = false;
      WaitGroup group;
      group.go([&] { ran = true; });
      for (int turn = 0; turn < 3 && !ran; ++turn) compute_for(2ms), yield();
      EXPECT_TRUE(ran);
    }
  });
}

TEST(Fairness, TheTimersOfAnIdleProcessorFire) {
  const Procs procs(8);
  std::atomic<int> fired = 0;
  std::optional<Timer> timers[2];
  {
    // A timer stays with the processor that made it. With some to spare, neither maker loses its own to the other.
    std::atomic<int> made = 0;
    WaitGroup makers;
    for (std::optional<Timer>& timer : timers) {
      makers.go([&] {
        timer.emplace(1h, [&] { ++fired; });
        ++made;
        EXPECT_TRUE(spin_until([&] { return made == 2; }));
      });
    }
  }
  set_max_procs(1);
  run([&] {
    const Loops loops(2, [](int) { yield(); });
    const auto set_both = [&] {
      fired = 0;
      for (const std::optional<Timer>& timer : timers) timer->reset(2ms);
      return Clock::now() + 2ms;
    };
    EXPECT_LE(median_late_switches(set_both, [&] { return fired == 2; }), kMostLateSwitches);
  });
}

}  // namespace
}  // namespace tern::test
