// What a goroutine has of the host's signal mask and limits, and what it passes on to the programs that it starts.
// Both are settled as the first goroutine starts, so each test has a process of its own.
#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "base/libc/bare_fork.h"
#include "helpers/directory.h"
#include "helpers/fresh_process.h"
#include "sched/support.h"

namespace tern::test {
namespace {

constexpr rlim_t kSoftLimit = 1024;

rlimit descriptor_limits() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}

void set_soft_limit(rlim_t soft) {
  const rlimit limit{soft, descriptor_limits().rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// Starts grep in every way there is. No shell comes between where none has to, since some clear the mask.
void expect_in_each_child(const std::string& pattern, const std::string& file) {
  const char* const texts[] = {"grep", "-q", pattern.c_str(), file.c_str(), nullptr};
  auto* const arguments = const_cast<char* const*>(texts);
  const std::string command = "exec grep -q '" + pattern + "' " + file;
  EXPECT_EQ(system(command.c_str()), 0);
  EXPECT_EQ(pclose(popen(command.c_str(), "r")), 0);
  pid_t child = 0;
  ASSERT_EQ(posix_spawn(&child, "/bin/grep", nullptr, nullptr, arguments, environ), 0);
  EXPECT_EQ(status_of(child), 0);
  ASSERT_EQ(posix_spawnp(&child, "grep", nullptr, nullptr, arguments, environ), 0);
  EXPECT_EQ(status_of(child), 0);
  for (int way = 0; way < 5; ++way) {
    child = way == 0 ? fork() : test::bare_fork();
    if (child == 0) {
      if (way == 0) execlp("grep", "grep", "-q", texts[2], texts[3], nullptr);
      if (way == 1) execve("/bin/grep", arguments, environ);
      if (way == 2) execv("/bin/grep", arguments);
      if (way == 3) execvp("grep", arguments);
      if (way == 4) execvpe("grep", arguments, environ);
      _exit(1);
    }
    EXPECT_EQ(status_of(child), 0) << way;
  }
}

void expect_limit_in_each_child(rlim_t soft) {
  expect_in_each_child("^Max open files  *" + std::to_string(soft) + " ", "/proc/self/limits");
}

void raise_the_limit() {
  set_soft_limit(kSoftLimit);
  keep_alive(make<int>());
  collect();
  EXPECT_EQ(descriptor_limits().rlim_cur, kSoftLimit) << "memory alone is no reason";
  run([] {
    const rlim_t raised = descriptor_limits().rlim_max - 1;
    EXPECT_EQ(descriptor_limits().rlim_cur, raised);
    expect_limit_in_each_child(kSoftLimit);
    EXPECT_EQ(execv("/no/such/program", environ), -1);
    EXPECT_EQ(errno, ENOENT);
    EXPECT_EQ(descriptor_limits().rlim_cur, raised);
    EXPECT_NE(system(nullptr), 0);

    set_soft_limit(kSoftLimit / 2);
    expect_limit_in_each_child(kSoftLimit / 2);
  });
}

TEST(Children, GetTheLimitOnFilesThatTernFoundOrThatTheHostChose) {
  const FreshProcess fresh;
  EXPECT_PASSES_ALONE(raise_the_limit());
}

void spawn_with_many_files_open() {
  set_soft_limit(kSoftLimit);
  run([] {
    for (rlim_t i = 0; i < kSoftLimit; ++i) ASSERT_GE(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
    std::atomic<bool> is_done = false;
    const std::jthread opener([&] {
      while (!is_done) ASSERT_EQ(close(open("/dev/null", O_RDONLY | O_CLOEXEC)), 0);
    });
    for (int round = 0; round < 10; ++round) {
      const char* const arguments[] = {"sleep", "60", nullptr};
      pid_t child = 0;
      rlimit limit{};
      EXPECT_EQ(posix_spawnp(&child, "sleep", nullptr, nullptr, const_cast<char* const*>(arguments), environ), 0);
      if (child == 0) break;
      prlimit(child, RLIMIT_NOFILE, nullptr, &limit);
      EXPECT_EQ(limit.rlim_cur, kSoftLimit);
      kill(child, SIGKILL);
      status_of(child);
    }
    is_done = true;
  });
}

TEST(Children, CostOtherThreadsNoDescriptor) {
  const FreshProcess fresh;
  EXPECT_PASSES_ALONE(spawn_with_many_files_open());
}

// Each child's open waits for the other's.
void spawn_two_that_meet() {
  set_soft_limit(kSoftLimit);
  const TemporaryDirectory directory;
  ASSERT_EQ(mkfifo((directory / "fifo").c_str(), 0600), 0);
  WaitGroup group;
  for (const int mode : {O_RDONLY, O_WRONLY}) {
    group.go([&, mode] {
      posix_spawn_file_actions_t actions;
      posix_spawn_file_actions_init(&actions);
      posix_spawn_file_actions_addopen(&actions, 9, (directory / "fifo").c_str(), mode, 0);
      const char* const arguments[] = {"true", nullptr};
      pid_t child = 0;
      EXPECT_EQ(blocking([&] {
                  return posix_spawnp(&child, "true", &actions, nullptr, const_cast<char* const*>(arguments), environ);
                }),
                0);
      EXPECT_EQ(status_of(child), 0);
      posix_spawn_file_actions_destroy(&actions);
    });
  }
  group.wait();
  EXPECT_GT(descriptor_limits().rlim_cur, kSoftLimit);
}

TEST(Children, MayStartAtTheSameTime) {
  const FreshProcess fresh;
  EXPECT_PASSES_ALONE(spawn_two_that_meet());
}

void inherit_the_mask() {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR1);
  // Destructors start workers too, which is no reason to take the mask as it is now.
  static std::atomic<int> destroyed = 0;
  struct Counting {
    ~Counting() { ++destroyed; }
  };
  for (int i = 0; i < 100; ++i) make<Counting>();
  collect();
  ASSERT_GT(destroyed, 0);
  pthread_sigmask(SIG_SETMASK, &awaited, nullptr);
  kill(getpid(), SIGUSR1);
  static std::atomic<int> raised = 0;
  std::signal(SIGUSR2, [](int) { ++raised; });
  run([] {
    raise(SIGUSR2);
    EXPECT_EQ(raised, 1);
    EXPECT_EQ(system("kill -TERM $$; exit 0"), SIGTERM);
    expect_in_each_child("^SigBlk:.0*[02]00$", "/proc/self/status");
  });
  int signal = 0;
  EXPECT_EQ(sigwait(&awaited, &signal), 0);
}

TEST(Goroutines, HaveTheSignalMaskOfTheThreadThatStartedTheFirst) {
  const FreshProcess fresh;
  EXPECT_PASSES_ALONE(inherit_the_mask());
}

void write_to_a_broken_pipe() {
  std::signal(SIGPIPE, SIG_DFL);
  int ends[2];
  ASSERT_EQ(pipe(ends) | close(ends[0]), 0);
  const bool survived =
      run([&] { return write(ends[1], "x", 1) == -1 && errno == EPIPE && system("kill -PIPE $$; exit 0") == SIGPIPE; });
  if (survived) fputs("the goroutine got EPIPE", stderr);
  base::escape(ends + write(ends[1], "x", 1) + 1);
}

TEST(Goroutines, GetEpipeWhereAThreadIsKilled) {
  const FreshProcess fresh;
  EXPECT_EXIT(write_to_a_broken_pipe(), testing::KilledBySignal(SIGPIPE), "the goroutine got EPIPE");
}

}  // namespace
}  // namespace tern::test
