// While the monitor takes a processor, it waits for a fence on all threads, and then may have to put it back. That is
// microseconds on an idle machine and milliseconds on a busy one, and the goroutine runs on meanwhile.
#include <sys/prctl.h>
#include <sys/syscall.h>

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

TEST(SlowFence, LosesNoProcessorWhateverTheGoroutineDoesMeanwhile) {
  constexpr int kRounds = 60;
  const Procs procs(1);
  static std::atomic<int> rounds = 0;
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

}  // namespace

TERN_REPLACEMENT long on_syscall(long number, const long (&arguments)[6]) {
  if (number == SYS_membarrier && is_monitor()) {
    ++monitors_fences;
    const timespec pause{.tv_sec = 0, .tv_nsec = 3'000'000};
    real_syscall(SYS_nanosleep, {reinterpret_cast<long>(&pause)});
  }
  return real_syscall(number, arguments);
}

}  // namespace tern::test
