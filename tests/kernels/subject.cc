// A service that obeys one command for each line of its input, and answers each with "= NUMBER".
//   keep BYTES    holds that much more live data
//   churn BYTES   makes that much garbage, on four goroutines
//   hold BYTES    holds one untouched object of that size, which a goroutine allocates
//   exhaust 0     holds managed objects until it gets bad_alloc, lets go of them, and answers with their size
//   park COUNT    starts goroutines that wait for good, and answers with its number of mappings
//   overflow 0    recurses without end on a goroutine
//   limit 0       answers with the memory limit in force, without asking for it to be read again
//   used 0        answers with what counts against that limit
//   procs 0       answers with GOMAXPROCS
#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <iterator>
#include <new>
#include <string>

#include "tern/agent.h"
#include "tern/tern.h"

namespace subject {

struct Block {
  tern::Ptr<Block> previous;
  std::array<char, 1016> text{};
};

tern::Ptr<Block> kept;
tern::Slice<char> large;

void keep(int64_t bytes) {
  for (; bytes > 0; bytes -= sizeof(Block)) kept = tern::make<Block>(kept);
}

void churn(int64_t bytes) {
  constexpr int kGoroutines = 4;
  tern::WaitGroup group;
  for (int i = 0; i < kGoroutines; ++i) {
    group.go([bytes] {
      for (int64_t left = bytes / kGoroutines; left > 0; left -= sizeof(Block)) tern::keep_alive(tern::make<Block>());
    });
  }
  group.wait();
}

// Large and untouched, since strict overcommit counts what is mapped.
int64_t exhaust() {
  constexpr int64_t kSize = 8 << 20;
  tern::Vector<tern::Slice<char>> held;
  held.reserve(1 << 12);
  try {
    for (;;) held.push_back(tern::Slice<char>(kSize));
  } catch (const std::bad_alloc&) {
    std::ranges::fill(held, tern::Slice<char>());
    return std::ssize(held) * kSize;
  }
}

int64_t park(int64_t count) {
  static const tern::Chan<int> never(0);
  static tern::WaitGroup started;
  for (; count > 0; --count) {
    started.add(1);
    tern::go([] {
      started.done();
      never.recv();
    });
  }
  started.wait();
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

[[gnu::noinline]] int recurse(int depth) {
  volatile char frame[1000] = {1};
  return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

int64_t obey(const std::string& command, int64_t number) {
  if (command == "limit") return tern::mem_stats().memory_limit;
  if (command == "used") return static_cast<int64_t>(tern::mem_stats().limit_used);
  if (command == "procs") return tern::max_procs();
  if (command == "park") return park(number);
  if (command == "exhaust") return exhaust();
  if (command == "keep") {
    keep(number);
  } else if (command == "churn") {
    churn(number);
  } else if (command == "hold") {
    tern::WaitGroup().go([number] { large = tern::Slice<char>(number); });
  } else if (command == "overflow") {
    tern::WaitGroup().go({.name = "deep"}, [] { recurse(0); });
  } else {
    throw std::invalid_argument("no such command: " + command);
  }
  return 0;
}

}  // namespace subject

int main() {
  const auto agent = tern::start_agent();
  std::string command;
  for (int64_t number = 0; std::cin >> command >> number;) {
    const int64_t answer = subject::obey(command, number);
    std::cout << "= " << answer << std::endl;
  }
}
