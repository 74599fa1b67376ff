// Programs that need a process of their own, most because they end badly. process_test.cc runs them by name.
#include <dlfcn.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <regex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

#include "core/monitor.h"
#include "helpers/goroutines.h"
#include "tern/sched/internal/inspect.h"
#include "tern/tern.h"

// With OLD_KERNEL set, stands in for a kernel before 6.13, which does not know MADV_GUARD_INSTALL.
extern "C" int madvise(void* start, size_t size, int advice) noexcept {
  constexpr int kGuardInstall = 102;
  const bool refused = advice == kGuardInstall && std::getenv("OLD_KERNEL") != nullptr;
  return static_cast<int>(syscall(SYS_madvise, start, size, refused ? -1 : advice));
}

static std::atomic<bool> threads_are_refused = false;

// Stands in for a limit on threads, which does not bind root.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                              void* argument) noexcept {
  const auto create = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return threads_are_refused ? EAGAIN : create(thread, attributes, body, argument);
}

namespace scenario {

using namespace tern;
using namespace std::chrono_literals;

// Keeps its function's frame in a traceback.
#define NO_TAIL_CALL() asm volatile("" ::: "memory")

[[gnu::noinline]] void await_job(const Chan<int>& jobs) {
  jobs.recv();
  NO_TAIL_CALL();
}

[[gnu::noinline]] void spin(std::atomic<bool>& started) {
  for (;;) started.store(true, std::memory_order_relaxed);
}

[[gnu::noinline]] void call_library() {
  blocking([] { pause(); });
  NO_TAIL_CALL();
}

void await_status(std::string_view status, int count) {
  while (test::count_goroutines(status) < count) sleep(1ms);
}

[[gnu::noinline]] void start_bystanders() {
  static std::atomic<bool> spinning = false;
  go({.name = "clerk"}, [] { await_job(Chan<int>(0)); });
  await_status("chan receive", 1);
  go({.name = "caller"}, call_library);
  await_status("syscall", 2);
  go({.name = "hog"}, [] { spin(spinning); });
  while (!spinning) sleep(1ms);
}

[[gnu::noinline]] void parse() { throw std::runtime_error("bad \x1b[31minput"); }

void exception() {
  start_bystanders();
  go({.name = "parser"}, [] { parse(); });
  sleep(1h);
}

[[gnu::noinline]] Ptr<int> look_up(const Ptr<int>& fallback) {
  if (!fallback) throw std::runtime_error("not found");
  return fallback;
}

void exception_beside_ptrs() {
  Ptr<int> (*volatile const call)(const Ptr<int>&) = look_up;
  WaitGroup().go([&] { call(nullptr); });
}

void deadlock() {
  static Mutex mutex;
  mutex.lock();
  go([] { mutex.lock(); });
  go([] { select(); });
  go([] { Chan<int>().send(1); });
  go([] {
    const ThreadPin pin;
    select(on_recv(Chan<int>(0)), on_send(Chan<int>(0), 1));
  });
  std::thread([] { Chan<int>(0).recv(); }).detach();
  // Neither can wake anyone.
  Timer(1h, [] {}).stop();
  const Ticker unheard(1ms);
  await_job(Chan<int>(0));
}

// The monitor goes to sleep only when no goroutine runs, and looks for a deadlock first.
void await_deadlock_check() {
  while (sched::monitor_vigilance != static_cast<uint32_t>(sched::Vigilance::asleep)) std::this_thread::sleep_for(1ms);
}

// The thread touches Tern only after the monitor has looked twice.
void rescue() {
  static const Chan<int> jobs(0);
  std::thread([] {
    await_deadlock_check();
    std::this_thread::sleep_for(100ms);  // A second look confirms the first only if 20 ms lie between them.
    sched::rouse_monitor(sched::Vigilance::normal);
    await_deadlock_check();
    jobs.send(1);
  }).detach();
  await_job(jobs);
}

void abandon() {
  std::thread(await_deadlock_check).detach();
  await_job(Chan<int>(0));
}

template <size_t kFrame>
[[gnu::noinline]] int recurse(size_t depth) {
  volatile char frame[kFrame];
  for (size_t i = 0; i < std::min<size_t>(kFrame, 100); ++i) frame[i] = 1;
  return depth == 0 ? 0 : recurse<kFrame>(depth - 1) + frame[0];
}

void overflow() {
  WaitGroup().go({.name = "deep"}, [] { recurse<100>(SIZE_MAX); });
}

void overflow_in_one_frame() {
  WaitGroup().go({.name = "deep"}, [] { recurse<10'000'000>(0); });
}

// On a stack whose guard has gone with its page tables, and has had to be made again.
void overflow_after_a_burst() {
  const size_t tables = base::page_table_bytes();
  const Chan<int> gate(0);
  const auto gather = [&gate](WaitGroup& all, int count) {
    WaitGroup started;
    started.add(count);
    for (int i = 0; i < count; ++i) all.go([&started, gate] { started.done(), gate.recv(); });
    started.wait();
  };
  {
    WaitGroup all;
    gather(all, 4000);
    for (int i = 0; i < 4000; ++i) gate.send(0);
  }
  while (base::page_table_bytes() > tables + (500 << 10)) sleep(10ms);
  WaitGroup all;
  gather(all, 2000);
  WaitGroup().go({.name = "deep"}, [] { recurse<100>(SIZE_MAX); });
}

void overflow_in_regex() {
  WaitGroup().go({.name = "deep"}, [] { std::regex_match(std::string(100'000, 'a'), std::regex("(a|b)*")); });
}

// As a thread can.
void go_deep() {
  WaitGroup group;
  group.go([] { std::printf("match=%d\n", std::regex_match(std::string(2000, 'a'), std::regex("(a|b)*")) ? 1 : 0); });
  group.go([] { recurse<(8 << 20) - (32 << 10)>(0); });
}

void park(int count) {
  const Chan<int> never(0);
  WaitGroup started;
  started.add(count);
  for (int i = 0; i < count; ++i) {
    go([&started, never] {
      started.done();
      never.recv();
    });
  }
}

// More stacks than vm.max_map_count allows guards for by default.
constexpr int kCrowd = 35'000;

void crowd() {
  park(kCrowd);
  std::ifstream maps("/proc/self/maps");
  std::printf("mappings=%td\n", std::count(std::istreambuf_iterator<char>(maps), {}, '\n'));
}

[[gnu::noinline]] int recurse_to(const volatile char* limit) {
  volatile char frame[100] = {1};
  return __builtin_frame_address(0) < limit ? 0 : recurse_to(limit) + frame[0];
}

// Stops within what would be the guard.
void overflow_in_a_crowd() {
  park(kCrowd);
  WaitGroup().go({.name = "deep"},
                 [] { recurse_to(static_cast<char*>(__builtin_frame_address(0)) - (8 << 20) + (10 << 10)); });
}

int* volatile nowhere = nullptr;

[[gnu::noinline]] void store_through(int* pointer) { *pointer = 1; }

void fault() {
  WaitGroup().go([] { store_through(nowhere); });
}

void quit() {
  start_bystanders();
  kill(getpid(), SIGQUIT);
  blocking([] { pause(); });
}

void trap() {
  start_bystanders();
  raise(SIGTRAP);
}

void exit_while_busy() {
  start_bystanders();
  for (int i = 0; i < 4; ++i) {
    go([] {
      for (;;) WaitGroup().go([text = make<std::string>(100, 'x')] { sleep(10us); });
    });
  }
  while (sched::scheduler_stats().goroutines_created < 200) sleep(1ms);
  collect();
}

void print_status_of_child(void (*child)()) {
  const pid_t pid = fork();
  if (pid == 0) {
    child();
    _exit(0);
  }
  int status = 0;
  blocking([&] { waitpid(pid, &status, 0); });
  std::printf("status=%d\n", WEXITSTATUS(status));
}

void fork_children() {
  start_bystanders();
  print_status_of_child([] { execlp("grep", "grep", "SigBlk", "/proc/self/status", nullptr); });
  print_status_of_child([] { go([] {}); });
}

void follow_affinity() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(getpid(), sizeof one, &one);
  // The monitor looks once a second. Where nothing is to change, only time can show that.
  const Time deadline = Clock::now() + (std::getenv("GOMAXPROCS") != nullptr ? 1500ms : 60s);
  while (max_procs() != 1 && Clock::now() < deadline) sleep(10ms);
  std::printf("max_procs=%d\n", max_procs());
}

// These run on the main thread, outside run().

void wait_for_signal() {
  collect();  // The collector's threads need no telling.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  run(start_bystanders);
  kill(getpid(), SIGTERM);
  collect();  // Takes the runtime's threads through their waits and handlers, where one might unblock the signal.
  int signal = 0;
  sigwait(&signals, &signal);
  std::printf("signal=%d\n", signal);
}

void wait_while_pinned(bool refuse_threads) {
  int ends[2];
  if (pipe(ends) != 0) std::abort();
  const Chan<Unit> slept(1);
  const std::jthread writer([&] { slept.recv(), await_status("IO wait", 1), close(ends[1]); });
  run([&] {
    threads_are_refused = refuse_threads;
    const ThreadPin pin;
    sleep(5ms);
    slept.send({});
    net::wait_fd(ends[0], net::Io::read).value();
  });
  std::puts("woken");
}

void pin_the_only_thread() {
  set_max_threads(1);
  wait_while_pinned(false);
}

// The goroutine that would write is left without a thread.
void exhaust_threads(bool refuse_threads) {
  if (!refuse_threads) set_max_threads(3);
  static int ends[2];
  if (pipe(ends) != 0) std::abort();
  for (int i = 0; i < 3; ++i) go({.name = "reader"}, [] { _exit(static_cast<int>(read(ends[0], ends, 1))); });
  await_status("syscall", 3);
  threads_are_refused = refuse_threads;
  // These take any thread that is spare.
  for (int i = 0; i < 10; ++i) go([] { _exit(static_cast<int>(read(ends[0], ends, 1))); });
  while (sched::scheduler_stats().busy_procs != 0 || sched::scheduler_stats().idle_threads != 0) sleep(1ms);
  WaitGroup().go({.name = "writer"}, [] { close(ends[1]); });
}

void host_handlers() {
  std::signal(SIGQUIT, [](int) { write(STDOUT_FILENO, "quit\n", 5) == 5 ? void() : _exit(1); });
  std::signal(SIGSEGV, [](int) { _exit(42); });
  run([] {});
  raise(SIGQUIT);
  run(fault);
}

struct Scenario {
  std::string_view name;
  void (*body)();
  bool inside_run = true;
};

constexpr Scenario kScenarios[] = {
    {"exception", exception},
    {"exception-beside-ptrs", exception_beside_ptrs},
    {"deadlock", deadlock},
    {"rescue", rescue},
    {"abandon", abandon},
    {"overflow", overflow},
    {"overflow-in-one-frame", overflow_in_one_frame},
    {"overflow-after-a-burst", overflow_after_a_burst},
    {"overflow-in-regex", overflow_in_regex},
    {"overflow-in-a-crowd", overflow_in_a_crowd},
    {"go-deep", go_deep},
    {"crowd", crowd},
    {"fault", fault},
    {"unlock", [] { Mutex().unlock(); }},
    {"unlock-writer", [] { RwMutex().unlock(); }},
    {"unlock-reader", [] { RwMutex().unlock_shared(); }},
    {"quit", quit},
    {"trap", trap},
    {"exit-while-busy", exit_while_busy},
    {"fork", fork_children},
    {"follow-affinity", follow_affinity},
    {"sigwait", wait_for_signal, false},
    {"pin-the-only-thread", pin_the_only_thread, false},
    {"pin-the-last-thread", [] { wait_while_pinned(true); }, false},
    {"exhaust-threads", [] { exhaust_threads(false); }, false},
    {"exhaust-the-kernels-threads", [] { exhaust_threads(true); }, false},
    {"host-handlers", host_handlers, false},
};

}  // namespace scenario

int main(int argc, char** argv) {
  for (const scenario::Scenario& one : scenario::kScenarios) {
    if (argc != 2 || one.name != argv[1]) continue;
    one.inside_run ? void(tern::run(one.body)) : one.body();
    return 0;
  }
  std::fputs("no such scenario\n", stderr);
  return 1;
}
