// No goroutine starves the others, whatever it does.
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>
#include <latch>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "sched/support.h"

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
  std::atomic<int> sum = 0;
  run([&] {
    WaitGroup group;
    for (int i = 0; i < 100; ++i) {
      group.go([&] {
        static const int value = (sleep(20ms), 3);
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
      const int thread = gettid();
      errno = id;
      ++started;
      while (!stop) {
      }
      EXPECT_EQ(errno, id);
      EXPECT_EQ(gettid(), thread);
      EXPECT_EQ(*object, id);
    });
  }
  EXPECT_TRUE(eventually([&] { return started == 4; }));
  collect();
  for (int i = 0; i < 100'000; ++i) make<int>(0);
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

TEST(Preemption, AHogThatHoldsALockWhichTheRuntimeNeedsGoesOn) {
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
  run([] {
    const Chan<Registered> chan(1);
    WaitGroup group;
    group.go([&] {
      const std::lock_guard guard(mutex);
      group.go([&] { sleep(20ms), chan.send({}); });
      while (!wanted) {
      }
    });
    EXPECT_TRUE(chan.recv());
  });
}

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
  const Procs procs(2);
  run([] {
    // After a rally, the scheduler expects the two to go on sharing a processor.
    for (const int rally : {0, 5000}) {
      EXPECT_TRUE(can_beat(1ms, [&] {
        const Chan<bool> ball(0);
        std::atomic<bool> started = false;
        WaitGroup group;
        group.go([&] {
          while (*ball.recv()) {
          }
          started = true;
        });
        sleep(2ms);
        for (int i = 0; i < rally; ++i) ball.send(true);
        const Time start = Clock::now();
        ball.send(false);
        EXPECT_TRUE(spin_until([&] { return started.load(); }));
        return Clock::now() - start;
      }));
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
        threads[pair] = gettid();
      });
      EXPECT_TRUE(eventually([&] { return threads[0] != 0 && threads[1] != 0; }));
      set_max_procs(2);
      int apart = 0;
      EXPECT_TRUE(eventually([&] { return (apart = threads[0] != threads[1] ? apart + 1 : 0) == 20; }));
    }
    for (const Chan<int>& table : tables) table.close();
  });
}

TEST(Fairness, YieldLoopsDoNotDelaySockets) {
  const Procs procs(2);
  run([] {
    const Echo echo;
    const Loops loops(4, [](int) { yield(); });
    EXPECT_TRUE(can_beat(10 * 2ms, [&] {
      const Time start = Clock::now();
      for (int i = 0; i < 10; ++i) echo.round_trip();
      return Clock::now() - start;
    }));
  });
}

TEST(Fairness, ARallyDoesNotStarveTheRest) {
  const Procs procs(1);
  run([] {
    const Chan<int> ball(0);
    std::atomic<int> served = 0;
    WaitGroup group;
    group.go([&] { ++served; });
    group.go([&] { sleep(1ms), ++served; });
    group.go([&] { blocking([] { usleep(5000); }), ++served; });
    group.go([&] {
      while (ball.recv()) {
      }
    });
    const std::jthread outsider([&] { group.go([&] { ++served; }); });
    EXPECT_TRUE(spin_until([&] { return ball.send(0), served == 4; }));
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
  const Procs procs(2);
  std::atomic<int> fired = 0;
  std::optional<Timer> timers[2];
  {
    // A timer stays with the processor that made it.
    std::atomic<int> running = 0;
    WaitGroup makers;
    for (std::optional<Timer>& timer : timers) {
      makers.go([&] {
        ++running;
        EXPECT_TRUE(spin_until([&] { return running == 2; }));
        timer.emplace(1h, [&] { ++fired; });
      });
    }
  }
  set_max_procs(1);
  const Loops loops(2, [](int) { compute_for(50us), yield(); });
  EXPECT_TRUE(can_beat(5 * 10ms, [&] {
    const Time start = Clock::now();
    for (int round = 0; round < 5; ++round) {
      fired = 0;
      for (const std::optional<Timer>& timer : timers) timer->reset(2ms);
      EXPECT_TRUE(eventually([&] { return fired == 2; }));
    }
    return Clock::now() - start;
  }));
}

TEST(Blocking, PassesResultsErrnoAndExceptionsOnTheSameThread) {
  const Procs procs(1);
  const Loops rivals(2, [](int) { errno = 0, yield(); });
  on_both([] {
    const int thread = gettid();
    int number = 0;
    EXPECT_EQ(&blocking([&]() -> int& { return number; }), &number);
    EXPECT_EQ(blocking([] { return usleep(20'000), close(-1); }), -1);
    EXPECT_EQ(errno, EBADF);
    EXPECT_EQ(*blocking([] { return blocking([] { return make<int>(gettid()); }); }), thread);
    EXPECT_THROW(blocking([] { throw std::runtime_error("from inside"); }), std::runtime_error);
    EXPECT_EQ(gettid(), thread);
  });
}

TEST(Blocking, IsNeverInterruptedByCollection) {
  const Loops collecting(1, [](int) { collect(); });
  const uint64_t cycles = mem_stats().num_gc;
  WaitGroup group;
  for (int i = 0; i < 4; ++i) {
    group.go([&] {
      for (int round = 0; round < 50 || mem_stats().num_gc < cycles + 20; ++round) {
        const timespec time{.tv_sec = 0, .tv_nsec = 1'000'000};
        ASSERT_EQ(blocking([&] { return nanosleep(&time, nullptr); }), 0);
        ASSERT_EQ(blocking([] { return poll(nullptr, 0, 1); }), 0);
      }
    });
  }
}

long context_switches() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw + usage.ru_nivcsw;
}

TEST(Blocking, ExtraThreadsRetireAndAnIdleProcessSleeps) {
  const Procs procs(2);
  run([] {
    std::latch everyone(200);
    WaitGroup group;
    for (int i = 0; i < 200; ++i) group.go([&] { blocking([&] { everyone.arrive_and_wait(); }); });
    group.wait();
    EXPECT_GT(scheduler_stats().threads, 100);
  });
  EXPECT_TRUE(eventually([] { return scheduler_stats().threads <= 3; }));
  if (base::has_tsan()) return;  // Its own thread keeps waking.
  EXPECT_TRUE(eventually([] {
    const long switches = context_switches();
    const std::clock_t cpu = std::clock();
    usleep(500'000);
    return context_switches() - switches <= 2 && std::clock() - cpu < CLOCKS_PER_SEC / 500;
  }));
}

TEST(Blocking, AtTheThreadCapGoroutinesWait) {
  const Procs procs(2);
  ASSERT_TRUE(eventually([] { return scheduler_stats().threads <= 5; }));
  const int before = set_max_threads(5);
  EXPECT_EQ(before, 10'000);
  std::latch gate(1);
  std::atomic<int> entered = 0;
  WaitGroup group;
  for (int i = 0; i < 20; ++i) group.go([&] { blocking([&] { ++entered, gate.wait(); }); });
  EXPECT_TRUE(eventually([&] { return entered >= 5; }));
  sleep(50ms);
  EXPECT_EQ(entered, 5);
  set_max_threads(8);
  EXPECT_TRUE(eventually([&] { return entered == 8; }));
  gate.count_down();
  group.wait();
  EXPECT_EQ(entered, 20);
  set_max_threads(before);
}

}  // namespace
}  // namespace tern::test
