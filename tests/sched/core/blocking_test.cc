// Calls that block their thread, declared or not.
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <latch>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include "core/call_sites.h"
#include "sched/support.h"
#include "tern/base/internal/os.h"

namespace tern::test {
namespace {

using sched::scheduler_stats;

TEST(CallSites, AgreeWithAModel) {
  const auto sites = std::make_unique<sched::CallSites>();
  std::mt19937 random(1);
  std::vector<uint64_t> quick_in_a_row(200);
  int trusted = 0;
  for (int step = 0; step < 500'000; ++step) {
    const size_t index = random() % quick_in_a_row.size();
    const void* const site = reinterpret_cast<const void*>(0x5555'5555'0000 + index * 37);
    const bool may_wait = sites->may_wait(site);
    ASSERT_EQ(may_wait, quick_in_a_row[index] < sched::CallSites::kQuickCallsToTrust);
    trusted += may_wait ? 0 : 1;
    const bool waits = random() % 700 == 0;
    sites->note(site, waits);
    quick_in_a_row[index] = waits ? 0 : quick_in_a_row[index] + 1;
  }
  EXPECT_GT(trusted, 0);
}

// The monitor could take a processor only from a call that lasts two of its rounds.
TEST(Blocking, ACallThatWaitsGivesUpItsProcessorItself) {
  const Procs procs(1);
  const auto count_handoffs = [](auto call) {
    const uint64_t before = scheduler_stats().handoffs;
    for (int i = 0; i < 100; ++i) sleep(1us), call();
    return scheduler_stats().handoffs - before;
  };
  run([&] {
    EXPECT_GE(count_handoffs([] { usleep(1); }), 100);
    EXPECT_GE(count_handoffs([] { blocking([] { base::nap_until(base::now() + 30'000); }); }), 100);
  });
}

[[gnu::noinline]] bool read_byte(int fd) {
  char byte = 0;
  return read(fd, &byte, 1) == 1;
}

TEST(Blocking, ACallThatDoesNotWaitKeepsItsProcessorUntilOneDoes) {
  const Procs procs(1);
  const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  run([&] {
    // On a busy machine, any call may seem to have waited.
    EXPECT_TRUE(spin_until([&] {
      const uint64_t before = scheduler_stats().handoffs;
      for (int i = 0; i < 200; ++i) sleep(1us), read_byte(zeros);
      return scheduler_stats().handoffs == before;
    }));
    WaitGroup group;
    group.go([&] { EXPECT_EQ(write(ends[1], "x", 1), 1); });
    EXPECT_TRUE(read_byte(ends[0]));
  });
  for (const int fd : {zeros, ends[0], ends[1]}) close(fd);
}

TEST(Blocking, ThoseThatComputeAfterwardsStillTakeTurns) {
  if (base::has_tsan()) GTEST_SKIP() << "hogs are not paused under ThreadSanitizer";
  constexpr int kHogs = 6;
  const Procs procs(1);
  std::atomic<int> threads[kHogs] = {};
  std::atomic<bool> stop = false;
  WaitGroup group;
  for (std::atomic<int>& thread : threads) {
    group.go([&] {
      for (int i = 0; i < 10; ++i) usleep(100);
      for (thread = base::os_thread_id(); !stop;) {
      }
    });
  }
  const auto is_paused = [](const std::atomic<int>& thread) { return thread != 0 && base::is_thread_asleep(thread); };
  EXPECT_TRUE(eventually([&] { return std::ranges::count_if(threads, is_paused) >= kHogs - 1; }));
  stop = true;
}

TEST(Blocking, ThoseThatComputeBetweenCallsKeepToMaxProcs) {
  if (base::has_tsan()) GTEST_SKIP() << "hogs are not paused under ThreadSanitizer";
  const Procs procs(1);
  std::atomic<int> computing = 0;
  std::atomic<int> runs = 0;
  std::atomic<int> lone_runs = 0;
  const Loops loops(8, [&](int) {
    lone_runs += ++computing == 1 ? 1 : 0;
    for (const base::Nanos end = base::thread_cpu_time() + 500'000; base::thread_cpu_time() < end;) {
    }
    --computing;
    ++runs;
    usleep(1), usleep(1);
  });
  // On a busy machine, a run may lose its processor half way.
  EXPECT_TRUE(eventually([&] { return runs >= 100 && 2 * lone_runs.exchange(0) > runs.exchange(0); }));
}

TEST(Blocking, PassesResultsErrnoAndExceptionsOnTheSameThread) {
  const Procs procs(1);
  std::atomic<int> turns = 0;
  const Loops rivals(2, [&](int) { errno = 0, ++turns, yield(); });
  const auto await_rivals = [&] { EXPECT_TRUE(eventually([&, before = turns.load()] { return turns > before + 2; })); };
  on_both([&] {
    const int thread = base::os_thread_id();
    int number = 0;
    EXPECT_EQ(&blocking([&]() -> int& { return number; }), &number);
    EXPECT_EQ(blocking([&] { return await_rivals(), close(-1); }), -1);
    EXPECT_EQ(errno, EBADF);
    EXPECT_EQ(*blocking([] { return blocking([] { return make<int>(base::os_thread_id()); }); }), thread);
    EXPECT_THROW(blocking([] { throw std::runtime_error("from inside"); }), std::runtime_error);
    EXPECT_EQ(base::os_thread_id(), thread);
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
  // The processors are idle beside runnable goroutines, so the scheduler has tried for a thread and gone without.
  EXPECT_TRUE(eventually([] { return scheduler_stats().busy_procs == 0 && scheduler_stats().runnable == 15; }));
  EXPECT_EQ(scheduler_stats().threads, 5);
  EXPECT_EQ(entered, 5);
  set_max_threads(8);
  EXPECT_TRUE(eventually([&] { return entered == 8; }));
  gate.count_down();
  group.wait();
  EXPECT_EQ(entered, 20);
  set_max_threads(before);
}

TEST(BlockingWithAContext, ReturnsTheCallsResultAndForgetsTheCallback) {
  on_both([] {
    const Context context = Context().with_cancel();
    const auto never = [] { ADD_FAILURE(); };
    EXPECT_EQ(**blocking(context, [] { return std::make_unique<int>(7); }, never), 7);
    EXPECT_TRUE(blocking(Context(), [] {}, never));
    EXPECT_EQ(blocking(context, [] { return Result<int>(Error::closed); }, never).error(), Error::closed);
    EXPECT_EQ(blocking(context, [] { return std::error_code(Error::closed); }, never).error(), Error::closed);
    EXPECT_THROW(static_cast<void>(blocking(context, [] { throw 1; }, never)), int);
    context.cancel();
    EXPECT_EQ(blocking(context, never, never).error(), Error::canceled);
  });
}

TEST(BlockingWithAContext, TheCallbackEndsTheCallAndIsOverBeforeItReturns) {
  const Procs procs(1);
  on_both([] {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const Context context = Context().with_cancel();
    const pid_t thread = base::os_thread_id();
    bool is_over = false;
    const Result<ssize_t> size = blocking(
        context,
        [&] {
          go([=] { context.cancel(); });
          char byte = 0;
          const ssize_t got = read(ends[0], &byte, 1);
          errno = EXDEV;
          return got;
        },
        [&] {
          close(ends[1]);
          sleep(5ms);
          is_over = true;
        });
    EXPECT_EQ(errno, EXDEV);
    EXPECT_EQ(base::os_thread_id(), thread);
    EXPECT_TRUE(is_over);
    EXPECT_EQ(*size, 0);
    close(ends[0]);
  });
}

TEST(BlockingWithAContext, TheCallbacksExceptionIsThrownUnlessTheCallThrows) {
  const auto attempt = [](bool call_throws) {
    const Context context = Context().with_cancel();
    const auto call = [&] {
      context.cancel();
      if (call_throws) throw std::length_error("the call's");
    };
    blocking(context, call, [] { throw std::range_error("the callback's"); }).value();
  };
  on_both([&] {
    EXPECT_THROW(attempt(false), std::range_error);
    EXPECT_THROW(attempt(true), std::length_error);
  });
}

TEST(BlockingWithAContext, ACancellationThatRacesTheReturnNeverComesLate) {
  constexpr int kRounds = 3000;
  const Procs procs(4);
  std::vector<std::atomic<bool>> has_returned(kRounds);
  run([&] {
    for (int round = 0; round < kRounds; ++round) {
      const Context context = Context().with_cancel();
      WaitGroup canceller;
      const auto call = [&] {
        canceller.go([=] { context.cancel(); });
        for (const Time end = Clock::now() + 1us * (round % 100); Clock::now() < end;) continue;
      };
      EXPECT_TRUE(blocking(context, call, [flag = &has_returned[round]] {
        yield();
        EXPECT_FALSE(*flag);
      }));
      has_returned[round] = true;
    }
  });
}

}  // namespace
}  // namespace tern::test
