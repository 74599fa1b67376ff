// Handshakes take no signal from the host, and nothing that the host does with its own stops them.
#include <gtest/gtest.h>
#include <sys/auxv.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <functional>
#include <thread>
#include <vector>

#include "tern/base/handshake.h"

// glibc's own. TSan's sigaction replaces the mask with one that sigfillset cannot make, which has Tern's signal too.
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* before);

namespace tern::base {
namespace {

void shake_hands() {
  handshake([](Thread&, const Snapshot&) {});
}

// Runs `body` on an attached thread, with handshakes all the while. `body` can ask how many have ended.
void under_handshakes(const std::function<void(const std::atomic<int>& handshakes)>& body) {
  std::atomic<int> handshakes = 0;
  std::atomic<bool> attached = false;
  std::atomic<bool> done = false;
  std::thread host([&] {
    Thread::attach();
    attached = true;
    body(handshakes);
    done = true;
  });
  while (!attached) std::this_thread::yield();
  for (; !done; ++handshakes) shake_hands();
  host.join();
}

void spin_through(const std::atomic<int>& handshakes, int count) {
  for (const int end = handshakes + count; handshakes < end;) cpu_relax();
}

sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

TEST(HostSignals, AHandlerGetsEachOfItsOwnSigurgsAndNoOther) {
  static std::atomic<int> received = 0;
  under_handshakes([](const std::atomic<int>& handshakes) {
    std::signal(SIGURG, [](int) { ++received; });
    int sent = 0;
    for (; handshakes < 500; sent += 3) {
      pthread_sigqueue(pthread_self(), SIGURG, {});  // First, since TSan holds this one back until the next call.
      raise(SIGURG);
      pthread_kill(pthread_self(), SIGURG);
    }
    spin_through(handshakes, 5);
    EXPECT_EQ(received, sent);
  });
}

TEST(HostSignals, SigurgCanBeBlockedAndReadFromADescriptor) {
  under_handshakes([](const std::atomic<int>& handshakes) {
    const sigset_t urgent = only(SIGURG);
    pthread_sigmask(SIG_BLOCK, &urgent, nullptr);
    const int fd = signalfd(-1, &urgent, SFD_CLOEXEC | SFD_NONBLOCK);
    signalfd_siginfo info{};
    spin_through(handshakes, 5);
    EXPECT_EQ(read(fd, &info, sizeof info), -1);
    raise(SIGURG);
    EXPECT_EQ(read(fd, &info, sizeof info), ssize_t{sizeof info});
    close(fd);
  });
}

TEST(HostSignals, ResettingEveryHandlerStopsNothing) {
  under_handshakes([](const std::atomic<int>& handshakes) {
    for (const auto disposition : {SIG_IGN, SIG_DFL}) {
      spin_through(handshakes, 5);
      for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, disposition);
    }
    const int before = handshakes;
    spin_through(handshakes, 5);
    EXPECT_GE(handshakes, before + 5);
  });
}

TEST(HostSignals, AHandlerThatBlocksEverythingStillAnswers) {
  static const std::atomic<int>* counter = nullptr;
  under_handshakes([](const std::atomic<int>& handshakes) {
    counter = &handshakes;
    struct sigaction action{};
    action.sa_handler = [](int) { spin_through(*counter, 5); };
    sigfillset(&action.sa_mask);
    __sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
    EXPECT_GE(handshakes, 5);
  });
}

// It is glibc's signal that Tern shares.
TEST(HostSignals, SetgidStillReachesEveryThread) {
  under_handshakes([](const std::atomic<int>& handshakes) {
    while (handshakes < 200) ASSERT_EQ(setgid(getgid()), 0);
  });
}

// Zero where neither glibc 2.34 nor Linux 5.14 is there to say.
size_t kernels_frame_size() {
#ifdef _SC_MINSIGSTKSZ
  return sysconf(_SC_MINSIGSTKSZ);
#else
  constexpr unsigned long kMinSignalStackSize = 51;  // AT_MINSIGSTKSZ
  return getauxval(kMinSignalStackSize);
#endif
}

TEST(HostSignals, ASmallSignalStackNeedsRoomOnlyForTheKernelsFrame) {
  if (kernels_frame_size() == 0) GTEST_SKIP() << "the size of the kernel's frame is unknown";
  under_handshakes([](const std::atomic<int>& handshakes) {
    constexpr size_t kBelow = 16 << 10;
    const size_t size = kernels_frame_size() + 512;
    std::vector<char> memory(kBelow + size, 'x');
    const stack_t small{memory.data() + kBelow, 0, size};
    stack_t before;
    ASSERT_EQ(sigaltstack(&small, &before), 0);
    spin_through(handshakes, 5);
    sigaltstack(&before, nullptr);
    EXPECT_EQ(std::count(memory.begin(), memory.begin() + kBelow, 'x'), kBelow);
    EXPECT_LT(std::ranges::count(memory, 'x'), std::ssize(memory)) << "the handler began on it";
  });
}

TEST(HostSignals, AProgramThatIsExecutedInheritsNoHandshake) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exec_with_one_pending = [] {
    std::thread(shake_hands).join();  // Starting the first thread unblocks the signal.
    Thread::attach();
    uint64_t pending = ~uint64_t{0};
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &pending, nullptr, sizeof pending);
    std::thread(shake_hands).detach();
    do {
      syscall(SYS_rt_sigpending, &pending, sizeof pending);
    } while (pending == 0);
    const char* const arguments[] = {"grep", "-q", "^SigPnd:.0*$", "/proc/self/status", nullptr};
    execvpe("grep", const_cast<char* const*>(arguments), environ);
  };
  EXPECT_EXIT(exec_with_one_pending(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tern::base
