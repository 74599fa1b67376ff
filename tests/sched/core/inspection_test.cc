// Looking at goroutines from outside.
#include <poll.h>
#include <unistd.h>

#include <thread>

#include "sched/support.h"
#include "tern/base/no_preempt.h"

namespace tern::test {
namespace {

TEST(Inspect, TellsHowLongAGoroutineHasWaited) {
  const Chan<Unit> release(0);
  const Time start = Clock::now();
  WaitGroup group;
  group.go({.name = "patient"}, [&] { release.recv(); });
  std::chrono::nanoseconds waited{};
  EXPECT_TRUE(eventually([&] {
    visit_goroutines([&](const sched::GoroutineInfo& goroutine) {
      if (goroutine.name == "patient") waited = std::chrono::nanoseconds(goroutine.waited);
    });
    return waited > 10ms;
  }));
  EXPECT_LT(waited, Clock::now() - start);
  release.close();
}

TEST(Inspect, SeesWhereAGoroutineHasBlockedItsThread) {
  if (base::has_tsan()) GTEST_SKIP() << "ThreadSanitizer holds signals back";
  std::mutex mutex;
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  std::atomic<int> started = 0;
  WaitGroup group;
  const std::lock_guard held(mutex);
  // The kernel restarts one of these calls after a signal, and fails the other.
  group.go({.name = "blocked"}, [&] {
    ++started;
    const std::lock_guard guard(mutex);
  });
  group.go({.name = "blocked"}, [&] {
    ++started;
    for (pollfd request{ends[0], POLLIN, 0}; poll(&request, 1, -1) != 1;) {
    }
    close(ends[0]);
  });
  EXPECT_TRUE(eventually([&] { return started == 2; }) && await_sleeping_threads());
  EXPECT_TRUE(eventually([&] {
    int seen = 0;
    visit_goroutines([&](const sched::GoroutineInfo& goroutine) {
      seen += goroutine.name == "blocked" && goroutine.frames.size() > 1 ? 1 : 0;
    });
    return seen == 2;
  }));
  close(ends[1]);
}

TEST(Inspect, StopsNobodyInsideAnAllocator) {
  std::atomic<bool> inside = false;
  const Loops allocating(1, [&](int) {
    const base::NoPreemptScope scope;
    inside = true;
    for (int i = 0; i < 20; ++i) base::cpu_relax();
    inside = false;
  });
  for (int round = 0; round < 20; ++round) {
    visit_goroutines([&](const sched::GoroutineInfo& goroutine) {
      EXPECT_FALSE(goroutine.state == sched::GoroutineState::running && goroutine.frames.size() > 1 && inside);
    });
  }
}

TEST(Inspect, SeesRunningGoroutinesWhileTheyComeAndGo) {
  const Procs procs(4);
  const Loops spinning(1, [](int) { set_goroutine_name("spinner"); });
  const Loops churning(2, [](int) { WaitGroup().go([] { yield(); }); });
  int seen = 0;
  EXPECT_TRUE(eventually([&] {
    visit_goroutines([&](const sched::GoroutineInfo& goroutine) {
      seen += goroutine.name == "spinner" && goroutine.frames.size() > 1 ? 1 : 0;
    });
    return seen >= 20;
  }));
}

}  // namespace
}  // namespace tern::test
