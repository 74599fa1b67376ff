// A service for the tests to watch. It prints its agent's address, then answers each line of stdin with one line:
//   collect N   runs N cycles, and answers with the number of the last
//   churn       starts allocating for good, so that the pacer runs cycles
//   sigwait     blocks SIGTERM, answers, and after one more line answers with what sigwait received
//   gogc N      sets GOGC, and answers with the old value
//   plant       allocates 2 GiB of managed objects and 2 GiB of malloc blocks, each at a site of its own
//   park N      starts N goroutines, with a hostile name, that wait for good
//   spin        starts two goroutines that take turns on the CPU, one three times as long as the other, with labels
//   work        starts a little of everything that a trace shows
//   profile P   writes a CPU profile of half a second to the path P, by the library
#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>

#include "tern/agent.h"
#include "tern/tern.h"

namespace shop {

using namespace std::chrono_literals;

struct Node {
  tern::Ptr<Node> left;
  tern::Ptr<Node> right;
};

struct Order {
  std::array<char, 256> text;
};

constexpr size_t kPlantedBytes = size_t{2} << 30;

tern::Ptr<Node> tree(int depth) {
  return depth == 0 ? tern::make<Node>() : tern::make<Node>(tree(depth - 1), tree(depth - 1));
}

void churn() {
  std::array<tern::Ptr<Node>, 64> kept;
  for (size_t i = 0;; ++i) {
    kept[i % kept.size()] = tree(12);
    tern::sleep(5ms);
  }
}

[[gnu::noinline]] void plant_orders() {
  for (size_t i = 0; i < kPlantedBytes / sizeof(Order); ++i) tern::keep_alive(*tern::make<Order>());
}

[[gnu::noinline]] void plant_blocks() {
  constexpr size_t kSize = 1024;
  for (size_t i = 0; i < kPlantedBytes / kSize; ++i) {
    void* volatile block = std::malloc(kSize);
    std::free(block);
  }
}

[[gnu::noinline]] void wait_for_good() { tern::Chan<int>(0).recv(); }

template <int kRounds>
[[gnu::always_inline]] inline void spin() {
  for (volatile uint64_t value = 1;; tern::yield()) {
    for (int i = 0; i < kRounds; ++i) value = value * value;
  }
}
[[gnu::noinline]] void spin_long() { spin<30'000>(); }
[[gnu::noinline]] void spin_short() { spin<10'000>(); }

[[gnu::noinline]] void hold_lock(tern::Mutex& mutex) {
  for (;;) {
    const std::lock_guard lock(mutex);
    tern::sleep(2ms);
  }
}

[[gnu::noinline]] void take_jobs(const tern::Chan<int>& jobs) {
  while (jobs.recv()) {
    const tern::trace::Task task("batch");
    const tern::trace::Region region("square");
    tern::trace::log("progress", "half");
    tern::WaitGroup group;
    group.go([] { tern::blocking([] { std::this_thread::sleep_for(300us); }); });
    group.go([] { tree(13); });
  }
}

void echo() {
  auto listener = tern::net::listen("127.0.0.1:0");
  auto near = tern::net::dial(listener->address());
  tern::go([far = listener->accept()] {
    for (std::array<char, 8> buffer; far->read(buffer);) continue;
  });
  while (near->write("x")) tern::sleep(1ms);
}

void work() {
  static auto* const mutex = new tern::Mutex;
  const tern::Chan<int> jobs(0);
  for (int i = 0; i < 3; ++i) {
    tern::go({.name = "holder"}, [] { hold_lock(*mutex); });
    tern::go([jobs] { take_jobs(jobs); });
  }
  tern::go(echo);
  tern::go(churn);
  std::thread([jobs] {
    for (;; tern::sleep(1ms)) {
      const tern::trace::Region region("submit");
      jobs.send(1);
    }
  }).detach();
}

sigset_t only_sigterm() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  return set;
}

int wait_for_sigterm() {
  const sigset_t set = only_sigterm();
  int signal = 0;
  sigwait(&set, &signal);
  return signal;
}

template <typename T>
T next() {
  T value{};
  std::cin >> value;
  return value;
}

std::string answer(const std::string& command) {
  if (command == "block") {
    const sigset_t set = only_sigterm();
    return pthread_sigmask(SIG_BLOCK, &set, nullptr) == 0 ? "blocked" : "failed";
  }
  if (command == "collect") {
    for (int count = next<int>(); count > 0; --count) tern::collect();
    return std::to_string(tern::mem_stats().num_gc);
  }
  if (command == "sigwait") return "signal " + std::to_string(wait_for_sigterm());
  if (command == "gogc") return std::to_string(tern::set_gc_percent(next<int>()));
  if (command == "profile") {
    const auto written =
        tern::run([] { return tern::write_profile(tern::ProfileKind::cpu, next<std::string>(), 500ms); });
    return written ? "done" : written.error().message();
  }
  if (command == "churn") tern::go(churn);
  if (command == "work") work();
  if (command == "plant") {
    plant_orders();
    plant_blocks();
  }
  if (command == "spin") {
    const tern::Labels outer({{"route", "/cart"}, {"tenant", "a"}});
    tern::go({.name = "long"}, spin_long);
    const tern::Labels inner({{"tenant", "\"b\"\n"}});
    tern::go({.name = "short"}, spin_short);
  }
  if (command == "park") {
    tern::WaitGroup started;
    for (int count = next<int>(); count > 0; --count) {
      started.add(1);
      tern::go({.stack_size = 32 << 10, .name = "<b>\x1b[2J"}, [&started] {
        started.done();
        wait_for_good();
      });
    }
  }
  return "done";
}

}  // namespace shop

int main() {
  const auto agent = tern::start_agent();
  std::cout << (agent ? agent->address() : "no agent") << std::endl;
  for (std::string command; std::cin >> command;) std::cout << shop::answer(command) << std::endl;
}
