// The programs that a runtime thread starts, and Tern's versions of the C library's functions for that.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <semaphore>
#include <string>
#include <thread>

#include "tern/base/internal/os.h"
#include "tern/base/internal/thread.h"

namespace tern::base {
namespace {

// Succeeds if no signal is blocked. No shell comes between, since some clear the mask.
constexpr const char* kGrep = "/bin/grep";
constexpr const char* kPattern = "^SigBlk:.0*$";
constexpr const char* kStatus = "/proc/self/status";
char* const* const kCheck = [] {
  static const char* arguments[] = {"grep", "-q", kPattern, kStatus, nullptr};
  return const_cast<char**>(arguments);
}();
// A shell that ignores the signal goes on.
constexpr const char* kTerminateSelf = "kill -TERM $$; exit 0";

void on_runtime_thread(const std::function<void()>& body) {
  static std::binary_semaphore done(0);
  const auto run = [](void* function) {
    (*static_cast<std::function<void()>*>(function))();
    done.release();
  };
  ASSERT_EQ(start_runtime_thread("test", run, const_cast<std::function<void()>*>(&body)), 0);
  done.acquire();
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

int spawn_check(const posix_spawnattr_t* attributes = nullptr) {
  pid_t child = 0;
  EXPECT_EQ(posix_spawn(&child, kGrep, nullptr, attributes, kCheck, environ), 0);
  return status_of(child);
}

bool is_blocked(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

TEST(Children, OfAShellCallHeedSigterm) {
  on_runtime_thread([] {
    EXPECT_EQ(system(kTerminateSelf), SIGTERM);
    EXPECT_EQ(pclose(popen(kTerminateSelf, "r")), SIGTERM);
    std::signal(SIGINT, SIG_DFL);
    EXPECT_EQ(system("kill -INT $$; exit 0"), SIGINT);
    EXPECT_TRUE(is_blocked(SIGTERM));
  });
}

TEST(Children, OfPosixSpawnHaveNoSignalBlocked) {
  on_runtime_thread([] {
    EXPECT_EQ(spawn_check(), 0);
    pid_t child = 0;
    ASSERT_EQ(posix_spawnp(&child, "grep", nullptr, nullptr, kCheck, environ), 0);
    EXPECT_EQ(status_of(child), 0);
    EXPECT_EQ(posix_spawn(&child, "/no/such/program", nullptr, nullptr, kCheck, environ), ENOENT);
    std::thread([] { EXPECT_EQ(spawn_check(), 0); }).join();
  });
}

// Unlike fork, _Fork runs no handlers.
TEST(Children, OfEachExecHaveNoSignalBlocked) {
  static constexpr void (*kExecs[])() = {
      [] { execve(kGrep, kCheck, environ); },
      [] { execv(kGrep, kCheck); },
      [] { execvp("grep", kCheck); },
      [] { execl(kGrep, "grep", "-q", kPattern, kStatus, nullptr); },
      [] { execlp("grep", "grep", "-q", kPattern, kStatus, nullptr); },
      [] {
        const char* const environment[] = {"PLANTED=1", nullptr};
        execle(kGrep, "grep", "-q", "PLANTED=1", "/proc/self/environ", nullptr, environment);
      },
  };
  on_runtime_thread([] {
    for (const auto& exec : kExecs) {
      const pid_t child = _Fork();
      if (child == 0) exec(), _exit(1);
      EXPECT_EQ(status_of(child), 0) << &exec - kExecs;
    }
    EXPECT_EQ(execl("/no/such/program", "program", nullptr), -1);
    EXPECT_EQ(errno, ENOENT);
    EXPECT_TRUE(is_blocked(SIGTERM));
  });
}

TEST(Children, KeepAMaskThatTheHostChose) {
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, SIGUSR1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  on_runtime_thread([&] { EXPECT_NE(spawn_check(&attributes), 0); });
  std::thread([&] {
    sigfillset(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    EXPECT_NE(spawn_check(), 0);
  }).join();
}

TEST(Children, LeaveAPendingSignalToTheHostsSigwait) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
  kill(getpid(), SIGUSR1);
  on_runtime_thread([] { EXPECT_EQ(system("true") | pclose(popen("true", "r")) | spawn_check(), 0); });
  int signal = 0;
  EXPECT_EQ(sigwait(&awaited, &signal), 0);
  pthread_sigmask(SIG_UNBLOCK, &awaited, nullptr);
}

TEST(RuntimeThread, LeavesSigurgToTheHostsThreads) {
  std::thread([] {
    Thread::attach();
    on_runtime_thread([] { EXPECT_TRUE(is_blocked(SIGURG)); });
    EXPECT_FALSE(is_blocked(SIGURG));
  }).join();
}

TEST(Popen, IsNotCutShortByCancellation) {
  int status = -1;
  const auto cancelled = [](void* result) -> void* {
    pthread_cancel(pthread_self());
    *static_cast<int*>(result) = pclose(popen("exit 3", "r"));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, cancelled, &status), 0);
  pthread_join(thread, nullptr);
  EXPECT_EQ(status, W_EXITCODE(3, 0));
  EXPECT_EQ(pclose(popen("true", "r")), 0);
}

TEST(System, GivesTheStatusAndIgnoresCtrlCOnlyMeanwhile) {
  static volatile sig_atomic_t interrupts = 0;
  const auto before = std::signal(SIGINT, [](int) { interrupts = interrupts + 1; });
  EXPECT_NE(system(nullptr), 0);
  EXPECT_EQ(system("kill -INT $PPID; exit 3"), W_EXITCODE(3, 0));
  EXPECT_EQ(interrupts, 0);
  raise(SIGINT);
  EXPECT_EQ(interrupts, 1);
  EXPECT_FALSE(is_blocked(SIGCHLD));
  std::signal(SIGINT, before);
}

TEST(Popen, ReadsWritesAndGivesTheStatus) {
  FILE* const reader = popen("echo text; exit 4", "re");
  std::array<char, 16> line{};
  EXPECT_STREQ(fgets(line.data(), line.size(), reader), "text\n");
  EXPECT_EQ(fcntl(fileno(reader), F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(pclose(reader), W_EXITCODE(4, 0));

  // The first ends only if the second has not inherited its pipe.
  FILE* const first = popen("exit $(cat)", "w");
  FILE* const second = popen("cat", "w");
  EXPECT_EQ(fcntl(fileno(first), F_GETFD), 0);
  fputs("5", first);
  EXPECT_EQ(pclose(first), W_EXITCODE(5, 0));
  EXPECT_EQ(pclose(second), 0);

  for (const char* mode : {"", "rw", "x"}) {
    EXPECT_EQ(popen("true", mode), nullptr);
    EXPECT_EQ(errno, EINVAL);
  }
}

}  // namespace
}  // namespace tern::base
