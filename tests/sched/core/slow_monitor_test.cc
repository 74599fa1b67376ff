// On a busy machine the monitor is slow, and goroutines run on meanwhile.
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <random>
#include <string_view>
#include <thread>

#include "helpers/replace_syscall.h"
#include "sched/support.h"

namespace tern::test {
namespace {

std::atomic<int> monitors_fences = 0;
std::atomic<bool> next_fence_is_long = false;

bool is_monitor() {
  std::array<char, 16> name{};
  real_syscall(SYS_prctl, {PR_GET_NAME, reinterpret_cast<long>(name.data())});
  return std::string_view(name.data()) == "tern-monitor";
}

void compute_until_the_monitor_steps_in() {
  const int before = monitors_fences;
  // It has no reason to, if the goroutine has no processor.
  for (const Time end = Clock::now() + 50ms; monitors_fences == before && Clock::now() < end;) base::cpu_relax();
}

void act(unsigned choice) {
  switch (choice % 5) {
    case 0:
      return blocking([] { usleep(1); });
    case 1:
      return yield();
    case 2: {
      const ThreadPin pin;
      return sleep(1us);
    }
    default:
      usleep(1);
  }
}

// While the monitor takes a processor, it waits for a fence on all threads, and then may have to put it back.
TEST(SlowMonitor, LosesNoProcessorWhateverTheGoroutineDoesMeanwhile) {
  constexpr int kRounds = 60;
  const Procs procs(1);
  static std::atomic<int> rounds;
  rounds = 0;
  go([] {
    for (std::minstd_rand random(1); rounds < kRounds; ++rounds) {
      for (int i = 0; i < 32; ++i) usleep(1);  // Brief runs earn it the right to go on without a processor.
      sleep(1ms);
      WaitGroup group;
      group.go([] {});
      compute_until_the_monitor_steps_in();
      for (auto actions = random() % 3; actions > 0; --actions) act(random());
    }
  });
  // Not eventually(), whose timer needs a processor.
  for (const Time end = Clock::now() + kPatience; rounds < kRounds && Clock::now() < end;) {
    std::this_thread::sleep_for(10ms);
  }
  EXPECT_EQ(rounds, kRounds);
  EXPECT_GT(monitors_fences, 0);
}

TEST(SlowMonitor, DoesNotMakeAllHogsRunAtOnce) {
  if (base::has_tsan()) GTEST_SKIP() << "hogs are not paused under ThreadSanitizer";
  constexpr size_t kHogs = 40;
  const Procs procs(1);
  std::array<std::atomic<bool>, kHogs> has_run{};
  size_t fewest_paused = kHogs;
  const auto all_run = [&] {
    for (std::atomic<bool>& flag : has_run) flag = false;
    for (const Time end = Clock::now() + kPatience; Clock::now() < end; std::this_thread::sleep_for(1ms)) {
      const bool have_all = std::ranges::all_of(has_run, [](const std::atomic<bool>& flag) { return flag.load(); });
      fewest_paused = std::min(fewest_paused, sched::scheduler_stats().runnable);
      if (have_all) return true;
    }
    return false;
  };
  const Loops hogs(kHogs, [&](int i) { has_run[i].store(true, std::memory_order_relaxed); });
  EXPECT_TRUE(all_run());
  next_fence_is_long = true;
  EXPECT_TRUE(all_run());
  EXPECT_FALSE(next_fence_is_long);
  EXPECT_GT(fewest_paused, kHogs / 2);
}

}  // namespace

TERN_REPLACEMENT long on_syscall(long number, const long (&arguments)[6]) {
  if (number == SYS_membarrier && is_monitor()) {
    ++monitors_fences;
    const timespec pause{.tv_sec = 0, .tv_nsec = next_fence_is_long.exchange(false) ? 600'000'000 : 3'000'000};
    real_syscall(SYS_nanosleep, {reinterpret_cast<long>(&pause)});
  }
  return real_syscall(number, arguments);
}

}  // namespace tern::test
