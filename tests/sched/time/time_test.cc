// Sleeping, timers, tickers and contexts.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "sched/support.h"

namespace tern::test {
namespace {

template <typename T>
bool is_ready(const Chan<T>& chan) {
  return select(on_recv(chan), otherwise()) == 0;
}

TEST(Sleep, NeverEndsEarly) {
  std::mt19937 random(1);
  WaitGroup group;
  for (int i = 0; i < 2000; ++i) {
    group.go([delay = random() % 20'000 * 1us] {
      const Time due = Clock::now() + delay;
      delay.count() % 2 == 0 ? sleep(delay) : sleep_until(due);
      EXPECT_GE(Clock::now(), due);
    });
  }
}

// How long the process's timerfd has yet to run. Zero if it is not armed.
Clock::duration kernel_timer_left() {
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fdinfo")) {
    std::ifstream info(descriptor.path());
    long seconds = 0, nanoseconds = 0;
    for (std::string line; std::getline(info, line);) {
      if (sscanf(line.c_str(), "it_value: (%ld, %ld)", &seconds, &nanoseconds) != 2) continue;
      return std::chrono::seconds(seconds) + std::chrono::nanoseconds(nanoseconds);
    }
  }
  return {};
}

// So a short sleep is short, where epoll's own timeout would round it up to a millisecond.
TEST(Sleep, AnIdleRuntimeHasTheKernelWakeItAtTheVeryDeadline) {
  // Each is earlier than the last, so the timer must move.
  Time due = std::chrono::ceil<std::chrono::seconds>(Clock::now()) + 600s;
  for (int round = 0; round < 10; ++round) {
    due -= 300us;
    const Context context = Context().with_deadline(due);
    ASSERT_TRUE(eventually([] { return kernel_timer_left() > 0s; }));
    ASSERT_TRUE(await_sleeping_threads());
    // A busy machine only widens these bounds.
    const Time before = Clock::now();
    const Clock::duration left = kernel_timer_left();
    EXPECT_LE(before + left, due);
    EXPECT_GE(Clock::now() + left, due);
    context.cancel();
  }
}

TEST(Duration, SaturatesAndRoundsUp) {
  EXPECT_EQ(Duration(std::chrono::hours::max()).nanos(), INT64_MAX);
  EXPECT_EQ(Duration(std::chrono::hours::min()).nanos(), 0);
  EXPECT_EQ(Duration(std::chrono::duration<double, std::pico>(1)).nanos(), 1);
  EXPECT_EQ(Duration(1.5s).nanos(), 1'500'000'000);
  EXPECT_FALSE(is_ready(after(std::chrono::hours::max())));
  EXPECT_TRUE(is_ready(after(-1s)));
}

TEST(Timer, DeliversOnce) {
  on_both([] {
    const Time start = Clock::now();
    const Timer timer(2ms);
    const Time delivered = *timer.chan().recv();
    EXPECT_GE(delivered - start, 2ms);
    EXPECT_GE(Clock::now(), delivered);
    EXPECT_FALSE(is_ready(timer.chan()));
    EXPECT_FALSE(timer.stop());
  });
}

TEST(Timer, NoOldValueArrivesAfterStopOrReset) {
  const Timer timer(0s);
  EXPECT_EQ(timer.chan().size(), 0);
  EXPECT_TRUE(timer.stop());
  EXPECT_FALSE(is_ready(timer.chan()));
  EXPECT_FALSE(timer.reset(0s));
  EXPECT_TRUE(timer.reset(1h));
  EXPECT_FALSE(is_ready(timer.chan()));
}

TEST(Timer, ResetReachesThoseWhoWait) {
  const Timer timer(1h);
  const Chan<int> served(3);
  for (int i = 0; i < 3; ++i) go([=] { timer.chan().recv(), served.send(i); });
  for (int waiting = 3; waiting > 0; --waiting) {
    await_status("chan receive", waiting);
    EXPECT_EQ(served.size(), 0);
    timer.reset(1ms);
    served.recv();
  }
}

TEST(Timer, StillFiresWhenTheFirstWaiterHasLeft) {
  const Timer timer(200ms);
  const Chan<Unit> leave(0);
  std::atomic<int> delivered = 0;
  WaitGroup group;
  const Context give_up = Context().with_cancel();
  // On a busy machine the timer may come first.
  const auto have_queued = [&](int count) {
    return eventually([&] { return count_goroutines("select") == count || delivered != 0; });
  };
  group.go([&] { select(on_recv(timer.chan(), [&] { ++delivered; }), on_recv(leave)); });
  EXPECT_TRUE(have_queued(1));
  group.go([&] { select(on_recv(timer.chan(), [&] { ++delivered; }), on_recv(give_up.done())); });
  EXPECT_TRUE(have_queued(2));
  leave.close();
  EXPECT_TRUE(eventually([&] { return delivered == 1; }));
  give_up.cancel();
}

TEST(Timer, RunsAFunctionUnlessStopped) {
  on_both([] {
    std::mt19937 random(2);
    std::vector<std::atomic<int>> runs(1000);
    std::vector<int> expected;
    std::vector<Timer> timers;
    WaitGroup pending;
    pending.add(std::ssize(runs));
    for (std::atomic<int>& count : runs)
      timers.emplace_back(1h + random() % 1000 * 1s, [&] { ++count, pending.done(); });
    for (const Timer& timer : timers) {
      expected.push_back(static_cast<int>(random() % 2));
      EXPECT_TRUE(expected.back() == 1 ? timer.reset(random() % 5000 * 1us) : timer.stop());
      if (expected.back() == 0) pending.done();
    }
    pending.wait();
    for (size_t i = 0; i < runs.size(); ++i) {
      EXPECT_EQ(runs[i], expected[i]);
      EXPECT_FALSE(timers[i].stop());
    }
  });
}

TEST(Timer, APendingFunctionSurvivesCollectionAndAStoppedOneDoesNot) {
  const Chan<int> result(1);
  WaitGroup().go([=] {
    const Timer dropped(50ms, [=, value = make<int>(7)] { result.send(*value); });
    Timer(1h, [counted = Counted()] {}).stop();
  });
  EXPECT_TRUE(eventually([] { return collect(), Counted::live == 0; }));
  EXPECT_EQ(result.recv(), 7);
}

TEST(Ticker, DropsMissedTicksAndKeepsItsPhase) {
  on_both([] {
    const Ticker ticker(2ms);
    const Time first = *ticker.chan().recv();
    sleep(9ms);
    const Time missed = *ticker.chan().recv();
    const Time next = *ticker.chan().recv();
    EXPECT_GE(next - first, 10ms);
    EXPECT_EQ((missed - first) % 2ms, 0ms);
    EXPECT_EQ((next - first) % 2ms, 0ms);
    ticker.stop();
    EXPECT_EQ(select(on_recv(ticker.chan()), on_recv(after(5ms))), 1);
    ticker.reset(1ms);
    EXPECT_GT(*ticker.chan().recv(), next);
    EXPECT_THROW(ticker.reset(0s), std::invalid_argument);
    EXPECT_THROW(Ticker(-1s), std::invalid_argument);
  });
}

TEST(Ticker, IsCollectedWithoutBeingStopped) {
  std::vector<Weak<sched::Channel>> channels;
  WaitGroup().go([&] {
    const Ticker ticker(1ms);
    ticker.chan().recv();
    channels.emplace_back(ticker.chan().channel());
  });
  EXPECT_TRUE(eventually([&] { return collect(), !run([&] { return bool(channels[0].lock()); }); }));
}

TEST(Context, TheDefaultIsNeverCancelled) {
  const Context context;
  context.cancel();
  EXPECT_FALSE(context.err());
  EXPECT_FALSE(context.done());
  EXPECT_FALSE(context.deadline());
}

TEST(Context, CancellingSpreadsDownOnlyAndTheFirstCauseWins) {
  const Context root = Context().with_cancel();
  const Context middle = root.with_timeout(1h);
  const Context sibling = root.with_cancel();
  const Context leaf = middle.with_value(1).with_cancel();
  const Context detached = leaf.without_cancel();
  WaitGroup group;
  group.go([=] { EXPECT_FALSE(leaf.done().recv()); });
  await_status("chan receive");
  middle.cancel(std::make_error_code(std::errc::io_error));
  middle.cancel(std::make_error_code(std::errc::broken_pipe));
  for (const Context& context : {middle, leaf, leaf.with_cancel()}) {
    EXPECT_EQ(context.err(), Error::canceled);
    EXPECT_EQ(context.err(), std::errc::operation_canceled);
    EXPECT_EQ(context.cause(), std::errc::io_error);
  }
  EXPECT_FALSE(root.err() || sibling.err() || detached.err());
  {
    const CancelGuard guard(root);
  }
  EXPECT_EQ(sibling.cause(), Error::canceled);
}

TEST(Context, EndsAtTheEarliestDeadline) {
  on_both([] {
    const Context parent = Context().with_timeout(2ms);
    const Context child = parent.with_timeout(1h);
    EXPECT_EQ(child.deadline(), parent.deadline());
    child.done().recv();
    EXPECT_GE(Clock::now(), *child.deadline());
    EXPECT_EQ(child.err(), Error::deadline_exceeded);
    EXPECT_EQ(child.err(), std::errc::timed_out);
    EXPECT_EQ(Context().with_deadline(Time::min()).err(), Error::deadline_exceeded);
    EXPECT_EQ(Context().with_timeout(0s).err(), Error::deadline_exceeded);
  });
}

TEST(Context, FindsTheNearestValueOfAType) {
  const Context outer = Context().with_value(1).with_value(std::string("user"));
  const Context inner = outer.with_cancel().with_value(2).without_cancel();
  EXPECT_EQ(*outer.value<int>(), 1);
  EXPECT_EQ(*inner.value<int>(), 2);
  EXPECT_EQ(*inner.value<std::string>(), "user");
  EXPECT_EQ(inner.value<double>(), nullptr);
}

TEST(Context, RunsCallbacksThatWereNotStopped) {
  const Context context = Context().with_cancel();
  const Chan<int> ran(3);
  const CancelCallback stopped = context.on_cancel([=] { ran.send(100); });
  const CancelCallback kept = context.on_cancel([=] { ran.send(1); });
  EXPECT_TRUE(stopped.stop());
  EXPECT_FALSE(stopped.stop());
  context.cancel();
  context.on_cancel([=] { ran.send(2); });
  EXPECT_EQ(*ran.recv() + *ran.recv(), 3);
  EXPECT_FALSE(kept.stop());
}

TEST(Context, AChainLongerThanAStackCanBeCancelled) {
  WaitGroup().go([] {
    const Context root = Context().with_cancel();
    Context leaf = root;
    for (int i = 0; i < 100'000; ++i) leaf = leaf.with_cancel();
    root.cancel();
    EXPECT_EQ(leaf.err(), Error::canceled);
  });
}

TEST(Context, ACancelThatComesSecondReturnsOnlyOnceAllDescendantsAreCancelled) {
  for (const bool second_is_ancestors : {false, true}) {
    const Context top = Context().with_cancel();
    const Context root = top.with_cancel();
    const Context middle = root.with_cancel();
    const Context leaf = middle.with_cancel();
    const Chan<Unit> gate = middle.done();
    gate.channel()->lock.lock();  // Holds the first call up half way.
    const std::jthread first([&] { root.cancel(); });
    EXPECT_TRUE(spin_until([&] { return root.err(); }));
    std::atomic<bool> calling = false;
    const std::jthread second([&] {
      attach_thread();
      calling = true;
      (second_is_ancestors ? top : root).cancel(Error::closed);
      EXPECT_EQ(leaf.cause(), Error::canceled);
    });
    // By then it waits at the gate too, or has returned too early.
    EXPECT_TRUE(eventually([&] { return calling.load(); }) && await_sleeping_threads());
    gate.channel()->lock.unlock();
  }
}

TEST(Context, AParentLetsGoOfCancelledChildren) {
  const Context root = Context().with_cancel();
  collect();
  const auto before = static_cast<int64_t>(mem_stats().heap_live);
  WaitGroup().go([&] {
    for (int i = 0; i < 50'000; ++i) root.with_timeout(1h).cancel();
  });
  collect();
  EXPECT_LT(static_cast<int64_t>(mem_stats().heap_live) - before, 500'000);
  EXPECT_FALSE(root.err());
}

TEST(NotifyContext, IsCancelledByItsSignalsAndThenRestoresThem) {
  static std::atomic<int> host_calls;
  host_calls = 0;
  const auto before = std::signal(SIGUSR1, [](int) { ++host_calls; });
  const Context first = notify_context({}, {SIGUSR1, SIGUSR2});
  const Context second = notify_context({}, {SIGUSR1});
  const Context other = notify_context({}, {SIGUSR2});
  kill(getpid(), SIGUSR1);
  first.done().recv();
  second.done().recv();
  EXPECT_FALSE(other.err());
  EXPECT_EQ(host_calls, 0);
  kill(getpid(), SIGUSR1);
  EXPECT_TRUE(eventually([] { return host_calls == 1; }));
  std::signal(SIGUSR1, before);

  other.cancel();
  EXPECT_TRUE(eventually([] {
    struct sigaction action{};
    sigaction(SIGUSR2, nullptr, &action);
    return action.sa_handler == SIG_DFL;
  }));
}

TEST(NotifyContext, RefusesSignalsThatItCannotHave) {
  for (const int signal : {0, SIGKILL, SIGSEGV, 1000}) {
    EXPECT_THROW(static_cast<void>(notify_context({}, {signal})), std::invalid_argument) << signal;
  }
}

}  // namespace
}  // namespace tern::test
