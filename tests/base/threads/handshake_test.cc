#include "tern/base/handshake.h"

#include <gtest/gtest.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

#include "helpers/threads.h"

namespace tern::base {
namespace {

std::atomic<int> live_stacks_seen{0};

void count_live_stack(Thread& thread, const Snapshot& snapshot) {
  if (snapshot.low != nullptr && thread.stack().contains(snapshot.low)) ++live_stacks_seen;
}

// Runs `body` on attached threads, again and again, until it is destroyed.
class Workers {
 public:
  Workers(int count, void (*body)()) {
    for (int i = 0; i < count; ++i) {
      threads_.emplace_back([this, body] {
        Thread::attach();
        ++attached_;
        while (!stop_) body();
      });
    }
    while (attached_ < count) std::this_thread::yield();
  }
  ~Workers() {
    stop_ = true;
    for (auto& thread : threads_) thread.join();
  }

 private:
  std::atomic<int> attached_{0};
  std::atomic<bool> stop_{false};
  std::vector<std::thread> threads_;
};

TEST(Handshake, ReachesSpinningBusyAndSleepingThreadsOnceEach) {
  const Workers spinning(1, [] {});
  const Workers in_runtime(1, [] { const RuntimeScope scope; });
  const Workers sleeping(2, [] {
    const RuntimeScope scope;
    scope.thread().while_safe([] { usleep(100); });
  });
  for (int round = 0; round < 50; ++round) {
    live_stacks_seen = 0;
    handshake(count_live_stack);
    ASSERT_EQ(live_stacks_seen, 4);
  }
}

sigset_t block_every_signal() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  return all;
}

enum class Posture : bool { running, waiting };

void expect_one_thread_answers(Posture posture) {
  for (int round = 0; round < 20; ++round) {
    ASSERT_TRUE(posture == Posture::running || test::await_sleeping_threads());
    live_stacks_seen = 0;
    handshake(count_live_stack);
    ASSERT_EQ(live_stacks_seen, 1);
  }
}

// `wait` returns the signal that it got.
void expect_wait_undisturbed(int (*wait)(const sigset_t& signals)) {
  std::atomic<bool> blocked = false;
  std::thread host([&] {
    Thread::attach();
    const sigset_t all = block_every_signal();
    blocked = true;
    EXPECT_EQ(wait(all), SIGUSR1);
  });
  while (!blocked) std::this_thread::yield();
  expect_one_thread_answers(Posture::waiting);
  pthread_kill(host.native_handle(), SIGUSR1);
  host.join();
}

TEST(Handshake, ReachesAThreadThatBlocksEverySignalAfterAttaching) {
  static std::atomic<bool> blocked = false;
  const Workers spinning(1, [] {
    if (!blocked) block_every_signal(), blocked = true;
  });
  while (!blocked) std::this_thread::yield();
  expect_one_thread_answers(Posture::running);
}

TEST(Handshake, IsNotHeardByAThreadThatWaitsForEverySignal) {
  expect_wait_undisturbed([](const sigset_t& signals) {
    int signal = 0;
    return sigwait(&signals, &signal) == 0 ? signal : 0;
  });
  expect_wait_undisturbed([](const sigset_t& signals) { return sigwaitinfo(&signals, nullptr); });
  expect_wait_undisturbed([](const sigset_t& signals) {
    const int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    signalfd_siginfo info{};
    EXPECT_EQ(read(fd, &info, sizeof info), ssize_t{sizeof info});
    close(fd);
    return static_cast<int>(info.ssi_signo);
  });
}

TEST(Handshake, GoesOnAfterAThreadWasCancelledInSigwait) {
  static std::atomic<bool> attached = false;
  const auto wait = [](void* /*unused*/) -> void* {
    Thread::attach();
    const sigset_t all = block_every_signal();
    attached = true;
    for (int signal = 0;;) sigwait(&all, &signal);
  };
  pthread_t waiter{};
  ASSERT_EQ(pthread_create(&waiter, nullptr, wait, nullptr), 0);
  while (!attached) std::this_thread::yield();
  expect_one_thread_answers(Posture::waiting);
  pthread_cancel(waiter);
  void* result = nullptr;
  pthread_join(waiter, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  const Workers spinning(1, [] {});
  expect_one_thread_answers(Posture::running);
}

// Raw calls, since the C library keeps the handshake's signal from programs.
constexpr uint64_t kHandshakeSignal = uint64_t{1} << __SIGRTMIN;

void mask_handshake_signal(int how) { syscall(SYS_rt_sigprocmask, how, &kHandshakeSignal, nullptr, sizeof(uint64_t)); }

// Takes the next one from the queue, so that its handler never runs.
void swallow_handshake_signal() {
  EXPECT_EQ(syscall(SYS_rt_sigtimedwait, &kHandshakeSignal, nullptr, nullptr, sizeof(uint64_t)), __SIGRTMIN + 1);
}

// Runs `body` on an attached thread that has the signal blocked, during one handshake.
void during_a_handshake(const std::function<void(const std::atomic<bool>& is_over)>& body) {
  std::atomic<bool> ready = false;
  std::atomic<bool> is_over = false;
  std::thread thread([&] {
    Thread::attach();
    mask_handshake_signal(SIG_BLOCK);
    ready = true;
    body(is_over);
  });
  while (!ready) std::this_thread::yield();
  live_stacks_seen = 0;
  handshake(count_live_stack);
  is_over = true;
  thread.join();
}

TEST(Handshake, SendsALostSignalAgain) {
  during_a_handshake([](const std::atomic<bool>& is_over) {
    swallow_handshake_signal();
    mask_handshake_signal(SIG_UNBLOCK);
    while (!is_over) cpu_relax();
  });
  EXPECT_EQ(live_stacks_seen, 1);
}

TEST(Handshake, LetsAThreadWaitWhoseSignalWasLost) {
  during_a_handshake([](const std::atomic<bool>& is_over) {
    swallow_handshake_signal();
    while (!is_over) const RuntimeScope answers;
    mask_handshake_signal(SIG_UNBLOCK);
    const BlockingScope blocking;
  });
  EXPECT_EQ(live_stacks_seen, 1);
}

TEST(Handshake, FindsThatASignalledThreadHasEndedWithoutRobustMutexes) {
  during_a_handshake([](const std::atomic<bool>& /*is_over*/) {
    static robust_list_head empty{.list = {&empty.list}, .futex_offset = 0, .list_op_pending = nullptr};
    syscall(SYS_set_robust_list, &empty, sizeof empty);
    swallow_handshake_signal();
  });
  EXPECT_EQ(live_stacks_seen, 0);
}

TEST(Handshake, LetsNoSignalIntoAWaitWhenTheSecondCannotBeSent) {
  Thread& thread = Thread::attach();
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_SIGPENDING, &limit), 0);
  const rlimit none{0, limit.rlim_max};
  std::thread([] {}).join();  // glibc unblocks the signal as it starts the first.
  mask_handshake_signal(SIG_BLOCK);
  std::atomic<bool> has_tried = false;
  std::thread sender([&] {
    thread.interrupt();
    setrlimit(RLIMIT_SIGPENDING, &none);
    for (const Nanos end = now() + 100 * kMillisecond; now() < end; std::this_thread::yield()) thread.interrupt();
    has_tried = true;
  });
  while (!has_tried) cpu_relax();  // In a wait it would get no signal.
  {
    const BlockingScope blocking;
    timespec moment{0, 1000};
    const uint64_t no_signals = 0;
    EXPECT_EQ(syscall(SYS_ppoll, nullptr, 0, &moment, &no_signals, sizeof no_signals), 0);
  }
  sender.join();
  setrlimit(RLIMIT_SIGPENDING, &limit);
  mask_handshake_signal(SIG_UNBLOCK);
  Thread::detach();
}

// If the first let the thread become safe, the second could cut its wait short.
TEST(Handshake, HeedsOnlyTheNewestOfSeveralSignals) {
  during_a_handshake([](const std::atomic<bool>& is_over) {
    siginfo_t first{};
    syscall(SYS_rt_sigtimedwait, &kHandshakeSignal, &first, nullptr, sizeof(uint64_t));
    swallow_handshake_signal();
    struct {
      void (*handler)(int, siginfo_t*, void*);
      uint64_t flags, restorer, mask;
    } action{};
    syscall(SYS_rt_sigaction, __SIGRTMIN + 1, nullptr, &action, sizeof(uint64_t));
    ucontext_t context;
    getcontext(&context);
    action.handler(__SIGRTMIN + 1, &first, &context);
    EXPECT_EQ(live_stacks_seen, 0);
    mask_handshake_signal(SIG_UNBLOCK);
    while (!is_over) cpu_relax();
  });
  EXPECT_EQ(live_stacks_seen, 1);
}

TEST(Handshake, WaitsForTheEndOfARuntimeScope) {
  static std::atomic<bool> inside{false};
  static std::atomic<int> violations{0};
  const Workers worker(1, [] {
    const RuntimeScope scope;
    inside = true;
    for (const Nanos end = now() + 50 * kMicrosecond; now() < end;) cpu_relax();
    inside = false;
  });
  for (int round = 0; round < 100; ++round)
    handshake([](Thread&, const Snapshot& snapshot) { violations += snapshot.low != nullptr && inside ? 1 : 0; });
  EXPECT_EQ(violations, 0);
}

TEST(Handshake, NeverInterruptsABlockingScope) {
  static std::atomic<int> interrupted{0};
  static std::atomic<int> sleeps{0};
  const Workers workers(2, [] {
    const BlockingScope blocking;
    {
      const RuntimeScope suspends_it;
    }
    const timespec moment{0, 20'000};
    interrupted += nanosleep(&moment, nullptr) != 0 ? 1 : 0;
    ++sleeps;
  });
  while (sleeps < 2000) handshake(count_live_stack);
  EXPECT_EQ(interrupted, 0);
}

TEST(Handshake, SurvivesThreadsThatComeAndGo) {
  std::atomic<int> started{0};
  std::atomic<uint32_t> highest_index{0};
  std::thread churn([&] {
    for (; started < 300; ++started) {
      std::thread([&] { highest_index = std::max(highest_index.load(), Thread::attach().index()); }).join();
    }
  });
  while (started < 300) handshake(count_live_stack);
  churn.join();
  EXPECT_LT(highest_index, 8U) << "records of dead threads are reused";
}

TEST(Handshake, StoppedWorldHoldsEveryThread) {
  static std::atomic<long> steps{0};
  const Workers workers(3, [] { ++steps; });
  for (int round = 0; round < 10; ++round) {
    const StoppedWorld world;
    const long before = steps;
    ASSERT_TRUE(test::await_sleeping_threads());
    live_stacks_seen = 0;
    world.for_each_thread(count_live_stack);
    ASSERT_EQ(steps, before);
    ASSERT_EQ(live_stacks_seen, 3);
  }
}

}  // namespace
}  // namespace tern::base
