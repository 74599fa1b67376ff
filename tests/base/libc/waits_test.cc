// Waits in libc run their time under constant collection, and only the host's signals end them.
// It is built with _FORTIFY_SOURCE, so a call with a buffer of known size and a variable count takes the checked form.
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/msg.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>

#include <csetjmp>
#include <csignal>
#include <functional>
#include <map>

#include "base/libc/bare_fork.h"
#include "helpers/constant_collection.h"
#include "sched/support.h"

// Clang does not always turn a read into this.
extern "C" ssize_t __read_chk(int fd, void* buffer, size_t count,
                              size_t room);  // NOLINT(readability-redundant-declaration)

namespace tern::test {
namespace {

// Several ticks of the kernel's clock, by which a socket's timeout is counted, and dozens of cycles.
constexpr int kMilliseconds = 20;
constexpr timespec kTime{0, kMilliseconds * 1'000'000L};
constexpr timeval kTimeValue{0, kMilliseconds * 1000L};

timespec deadline_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  const long nanoseconds = time.tv_nsec + kTime.tv_nsec;
  return {time.tv_sec + nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
}

size_t unknown(size_t count) {
  const volatile size_t hidden = count;
  return hidden;
}

// Nothing comes to read, and there is no room to write.
struct StuckSocket {
  StuckSocket() {
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    while (send(ends[0], bytes, sizeof bytes, MSG_DONTWAIT) > 0) {
    }
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(ends[0], SOL_SOCKET, option, &kTimeValue, sizeof kTimeValue);
  }
  ~StuckSocket() { close(ends[0]), close(ends[1]); }

  int ends[2] = {};
  char bytes[4096] = {};
};

// Each call returns whether it ended as one does whose time is up.
using Calls = std::map<std::string, std::function<bool()>>;

bool failed_with(int error, long result) { return result == -1 && errno == error; }

void expect_full_time(const Calls& calls) {
  const ConstantCollection collecting;
  on_both([&] {
    keep_alive(make<int>());
    const uint64_t cycles = mem_stats().num_gc;
    do {
      for (const auto& [name, call] : calls) {
        const Time start = Clock::now();
        EXPECT_TRUE(call()) << name << ": " << strerror(errno);
        EXPECT_GE(Clock::now() - start, std::chrono::milliseconds(kMilliseconds / 2)) << name;
      }
    } while (mem_stats().num_gc < cycles + 4 * calls.size() && !testing::Test::HasFailure());
  });
}

TEST(Waits, SleepsRunTheirTime) {
  expect_full_time({
      {"usleep", [] { return usleep(kMilliseconds * 1000) == 0; }},
      {"nanosleep", [] { return nanosleep(&kTime, nullptr) == 0; }},
      {"clock_nanosleep", [] { return clock_nanosleep(CLOCK_MONOTONIC, 0, &kTime, nullptr) == 0; }},
      {"thrd_sleep", [] { return thrd_sleep(&kTime, nullptr) == 0; }},
  });
  const ConstantCollection collecting;
  EXPECT_EQ(run([] { return ::sleep(1); }), 0);
}

TEST(Waits, CallsThatCannotWaitKeepTheirProcessorAndAreNotInterrupted) {
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
  const auto exchange = [&] {
    pollfd request{.fd = ends[1], .events = POLLIN, .revents = 0};
    char byte = 0;
    return send(ends[0], "x", 1, 0) == 1 && recv(ends[1], &byte, 1, 0) == 1 && poll(&request, 1, 0) == 0;
  };
  run([&] {
    // Too few for the scheduler to learn that they are quick. The monitor may take the processor now and then.
    const uint64_t before = sched::scheduler_stats().handoffs;
    for (int i = 0; i < 200; ++i) sleep(1us), exchange();
    EXPECT_LT(sched::scheduler_stats().handoffs - before, 200U);

    const ConstantCollection collecting;
    for (const uint64_t cycles = mem_stats().num_gc; mem_stats().num_gc < cycles + 30;) {
      for (int i = 0; i < 100; ++i) ASSERT_TRUE(exchange()) << strerror(errno);
    }
  });
  close(ends[0]), close(ends[1]);
}

TEST(Waits, PollsRunTheirTime) {
  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  epoll_event event{};
  sigset_t mask;
  sigemptyset(&mask);
  pollfd none[1] = {{.fd = -1, .events = 0, .revents = 0}};
  expect_full_time({
      {"poll", [] { return poll(nullptr, 0, kMilliseconds) == 0; }},
      {"checked poll",
       [&] {
         pollfd own[1] = {none[0]};
         return poll(own, unknown(1), kMilliseconds) == 0;
       }},
      {"ppoll", [&] { return ppoll(nullptr, 0, &kTime, &mask) == 0; }},
      {"checked ppoll",
       [&] {
         pollfd own[1] = {none[0]};
         return ppoll(own, unknown(1), &kTime, &mask) == 0;
       }},
      {"select",
       [] {
         timeval time = kTimeValue;
         return ::select(0, nullptr, nullptr, nullptr, &time) == 0;
       }},
      {"pselect", [&] { return pselect(0, nullptr, nullptr, nullptr, &kTime, &mask) == 0; }},
      {"epoll_wait", [&] { return epoll_wait(epoll, &event, 1, kMilliseconds) == 0; }},
      {"epoll_pwait", [&] { return epoll_pwait(epoll, &event, 1, kMilliseconds, &mask) == 0; }},
      {"sigtimedwait", [&] { return failed_with(EAGAIN, sigtimedwait(&mask, nullptr, &kTime)); }},
  });
  close(epoll);
}

TEST(Waits, SocketsKeepTheirTimeouts) {
  StuckSocket stuck;
  const int fd = stuck.ends[0];
  iovec part{stuck.bytes, 1};
  mmsghdr message{};
  message.msg_hdr.msg_iov = &part;
  message.msg_hdr.msg_iovlen = 1;
  const int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr any_name{.sa_family = AF_UNIX, .sa_data = {}};
  ASSERT_EQ(bind(listener, &any_name, sizeof any_name.sa_family) | listen(listener, 1), 0);
  setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &kTimeValue, sizeof kTimeValue);
  const auto timed_out = [](long result) { return failed_with(EAGAIN, result); };
  expect_full_time({
      {"read", [&] { return timed_out(read(fd, part.iov_base, 1)); }},
      {"checked read",
       [&] {
         char own[8];
         return timed_out(read(fd, own, unknown(8)));
       }},
      {"readv", [&] { return timed_out(readv(fd, &part, 1)); }},
      {"recv", [&] { return timed_out(recv(fd, part.iov_base, 1, 0)); }},
      {"checked recv",
       [&] {
         char own[8];
         return timed_out(recv(fd, own, unknown(8), 0));
       }},
      {"recvfrom", [&] { return timed_out(recvfrom(fd, part.iov_base, 1, 0, nullptr, nullptr)); }},
      {"checked recvfrom",
       [&] {
         char own[8];
         return timed_out(recvfrom(fd, own, unknown(8), 0, nullptr, nullptr));
       }},
      {"recvmsg", [&] { return timed_out(recvmsg(fd, &message.msg_hdr, 0)); }},
      {"recvmmsg", [&] { return timed_out(recvmmsg(fd, &message, 1, 0, nullptr)); }},
      {"write", [&] { return timed_out(write(fd, "x", 1)); }},
      {"writev", [&] { return timed_out(writev(fd, &part, 1)); }},
      {"send", [&] { return timed_out(send(fd, "x", 1, 0)); }},
      {"sendto", [&] { return timed_out(sendto(fd, "x", 1, 0, nullptr, 0)); }},
      {"sendmsg", [&] { return timed_out(sendmsg(fd, &message.msg_hdr, 0)); }},
      {"sendmmsg", [&] { return timed_out(sendmmsg(fd, &message, 1, 0)); }},
      {"sendfile", [&] { return timed_out(sendfile(fd, file, nullptr, 1)); }},
      {"accept", [&] { return timed_out(accept(listener, nullptr, nullptr)); }},
      {"accept4", [&] { return timed_out(accept4(listener, nullptr, nullptr, 0)); }},
  });
  close(file);
  close(listener);
}

TEST(Waits, SemaphoresKeepTheirTimeouts) {
  sem_t semaphore;
  sem_init(&semaphore, 0, 0);
  const int set = semget(IPC_PRIVATE, 1, 0600);
  expect_full_time({
      {"sem_timedwait",
       [&] {
         const timespec end = deadline_on(CLOCK_REALTIME);
         return failed_with(ETIMEDOUT, sem_timedwait(&semaphore, &end));
       }},
#if __GLIBC_PREREQ(2, 30)
      {"sem_clockwait",
       [&] {
         const timespec end = deadline_on(CLOCK_MONOTONIC);
         return failed_with(ETIMEDOUT, sem_clockwait(&semaphore, CLOCK_MONOTONIC, &end));
       }},
#endif
      {"semtimedop",
       [&] {
         sembuf take{0, -1, 0};
         return failed_with(EAGAIN, semtimedop(set, &take, 1, &kTime));
       }},
  });
  semctl(set, 0, IPC_RMID);
}

TEST(Waits, TheHostsOwnSignalEndsThemAndNoOther) {
  // It holds a handler back until the thread next calls libc, so the order cannot be seen.
  if (base::has_tsan()) GTEST_SKIP() << "ThreadSanitizer delays signals";
  static std::atomic<bool> is_handled;
  const auto before = std::signal(SIGUSR1, [](int) { is_handled = true; });
  const int set = semget(IPC_PRIVATE, 1, 0600);
  const int queue = msgget(IPC_PRIVATE, 0600);
  sigset_t mask;
  sigemptyset(&mask);
  const Calls calls{
      {"pause", [] { return failed_with(EINTR, pause()); }},
      {"sigsuspend", [&] { return failed_with(EINTR, sigsuspend(&mask)); }},
      {"sigwaitinfo", [&] { return failed_with(EINTR, sigwaitinfo(&mask, nullptr)); }},
      {"sleep", [] { return ::sleep(1000) != 0; }},
      {"poll", [] { return failed_with(EINTR, poll(nullptr, 0, -1)); }},
      {"semop",
       [&] {
         sembuf take{0, -1, 0};
         return failed_with(EINTR, semop(set, &take, 1));
       }},
      {"msgrcv",
       [&] {
         long type = 0;
         return failed_with(EINTR, msgrcv(queue, &type, 0, 0, 0));
       }},
  };
  const ConstantCollection collecting;
  on_both([&] {
    keep_alive(make<int>());
    for (const auto& [name, call] : calls) {
      is_handled = false;
      std::atomic<bool> has_returned = false;
      const std::jthread sender([&, target = pthread_self(), cycles = mem_stats().num_gc] {
        EXPECT_TRUE(eventually([&] { return mem_stats().num_gc >= cycles + 6; }));
        EXPECT_TRUE(eventually([&] { return has_returned || pthread_kill(target, SIGUSR1) != 0; }));
      });
      EXPECT_TRUE(call() && is_handled) << name;
      has_returned = true;
    }
  });
  semctl(set, 0, IPC_RMID);
  msgctl(queue, IPC_RMID, nullptr);
  std::signal(SIGUSR1, before);
}

// Calls `call` until a signal's handler has jumped out of it, wherever in the wrapper that strikes.
template <typename Call>
[[gnu::noinline]] void jump_out_of(int flags, Call call) {
  static sigjmp_buf timeout;
  static std::atomic<bool> is_armed;
  struct sigaction action{};
  action.sa_flags = flags;
  action.sa_handler = [](int) {
    sigjmp_buf inner;
    if (sigsetjmp(inner, 0) == 0) siglongjmp(inner, 1);  // This one leaves no wait.
    if (is_armed.exchange(false)) siglongjmp(timeout, 1);
  };
  sigaction(SIGUSR1, &action, nullptr);
  const std::jthread sender([target = pthread_self()](const std::stop_token& stop) {
    while (!stop.stop_requested() && pthread_kill(target, SIGUSR1) == 0) usleep(50);
  });
  static int round;
  for (round = 0; round < 300; ++round) {
    if (sigsetjmp(timeout, 1) != 0) continue;
    for (is_armed = true;;) call();
  }
}

TEST(Waits, AHandlerMayJumpOutOfOne) {
  if (base::is_sanitized()) GTEST_SKIP() << "the sanitizers' own wrappers cannot be left at any instruction";
  const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
  const ConstantCollection collecting;
  on_both([&] {
    const Ptr<int> kept = make<int>(7);
    for (const int flags : {0, int{SA_ONSTACK}}) {
      jump_out_of(flags, pause);
      jump_out_of(flags, [zeros] {
        char byte = 0;
        base::escape(&byte + read(zeros, &byte, 1));
      });
      EXPECT_FALSE(base::Thread::current()->in_blocking_scope() || base::Thread::current()->in_runtime());
      EXPECT_EQ(count_goroutines("syscall"), goroutine_id() != 0 ? 1 : 0) << "only the call that counts";
    }
    EXPECT_EQ(*kept, 7);
  });
  close(zeros);
}

TEST(Waits, AreStillCancellationPoints) {
  for (void (*wait)() : {+[] { pause(); },
                         +[] {
                           epoll_event event;
                           epoll_wait(epoll_create1(EPOLL_CLOEXEC), &event, 1, -1);
                         }}) {
    const auto body = [](void* function) -> void* {
      keep_alive(make<int>());
      pthread_cancel(pthread_self());
      reinterpret_cast<void (*)()>(function)();
      return nullptr;
    };
    pthread_t thread{};
    ASSERT_EQ(pthread_create(&thread, nullptr, body, reinterpret_cast<void*>(wait)), 0);
    void* result = nullptr;
    pthread_join(thread, &result);
    EXPECT_EQ(result, PTHREAD_CANCELED);
    collect();
  }
}

TEST(Waits, TheChildOfAnyForkMayMakeThem) {
  if (base::is_sanitized()) GTEST_SKIP() << "the sanitizers do not follow these forks";
  const ConstantCollection collecting;
  on_both([] {
    keep_alive(make<int>());
    for (int round = 0; round < 60; ++round) {
      // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork)
      const pid_t child = round % 3 == 0 ? fork() : round % 3 == 1 ? bare_fork() : vfork();
      if (child == 0) _exit(usleep(300) | usleep(1));  // NOLINT(clang-analyzer-unix.Vfork)
      int status = -1;
      ASSERT_EQ(waitpid(child, &status, 0), child);
      ASSERT_EQ(status, 0);
    }
  });
}

TEST(Waits, ACheckedCallStillCatchesAnOverrun) {
  if (base::is_sanitized()) GTEST_SKIP() << "the sanitizers have checks of their own";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  char small[4];
  EXPECT_DEATH(base::escape(small + __read_chk(STDIN_FILENO, small, unknown(5), sizeof small)),
               "buffer overflow detected");
}

}  // namespace
}  // namespace tern::test
