// A service that does the same work each millisecond, so that runs under different settings can be compared.
// It prints "ready" once its data is in place, and exits when its stdin closes. Its argument is one of:
//   trees     short-lived trees beside a large one that never changes
//   cache     strings that replace each other at random
//   queue     objects with destructors that live for a fixed time, and garbage for each
//   flood     trees, as fast as it can
//   mixed     64 MiB each of managed objects, malloc blocks and goroutine stacks, and 64 MiB that is never written
//   mmap      the same, and 128 MiB that it maps itself
//   leak      keeps 64 KiB of shop::Receipt each millisecond
//   hoard     the same of malloc blocks
//   idle      nothing, and leaves by exit() without stopping its agent
#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tern/agent.h"
#include "tern/tern.h"

namespace shop {

using namespace std::chrono_literals;

constexpr size_t kMebibyte = 1 << 20;

struct Node {
  tern::Ptr<Node> left;
  tern::Ptr<Node> right;
};

struct Receipt {
  tern::Ptr<Receipt> previous;
  std::array<char, 1016> text{};
};

struct Session {
  std::string user = "someone";
  tern::Ptr<Node> state;
};

tern::Ptr<Node> kept_tree;
tern::Ptr<Receipt> receipts;
void* volatile last_block = nullptr;

tern::Ptr<Node> tree(int depth) {
  return depth == 0 ? tern::make<Node>() : tern::make<Node>(tree(depth - 1), tree(depth - 1));
}

[[gnu::noinline]] void keep_receipts() {
  for (int i = 0; i < 64; ++i) receipts = tern::make<Receipt>(receipts);
}

[[gnu::noinline]] void keep_block(size_t size) {
  last_block = std::malloc(size);
  std::memset(last_block, 1, size);
}

void fill_every_row() {
  kept_tree = tree(21);
  for (int i = 0; i < 32; ++i) keep_block(kMebibyte);
  for (int i = 0; i < 16 << 10; ++i) keep_block(1000);
  std::thread([] {
    for (int i = 0; i < 16 << 10; ++i) keep_block(1000);
  }).join();
  last_block = std::malloc(64 * kMebibyte);
  tern::WaitGroup parked;
  for (int i = 0; i < 1024; ++i) {
    parked.add(1);
    tern::go([&parked] {
      std::array<volatile char, 60 << 10> frame{};
      parked.done();
      while (frame[0] == 0) tern::sleep(1h);
    });
  }
  parked.wait();
  tern::collect();
}

// Returns the work of one millisecond, if there is any.
std::function<void()> prepare(const std::string& workload) {
  if (workload == "trees" || workload == "flood") {
    kept_tree = tree(20);
    return [rounds = workload == "flood" ? 1000 : 8] {
      for (int i = 0; i < rounds; ++i) tree(11);
    };
  }
  if (workload == "cache") {
    tern::Vector<tern::String> values(100'000);
    std::minstd_rand random;
    for (tern::String& value : values) value = tern::String(200 + random() % 800, 'v');
    return [values = std::move(values), random]() mutable {
      for (int i = 0; i < 800; ++i) values[random() % values.size()] = tern::String(200 + random() % 800, 'v');
    };
  }
  if (workload == "queue") {
    tern::Vector<tern::Ptr<Session>> sessions(20'000);
    for (tern::Ptr<Session>& session : sessions) session = tern::make<Session>("someone", tree(5));
    return [sessions = std::move(sessions), next = size_t{0}]() mutable {
      for (int i = 0; i < 40; ++i) {
        sessions[next++ % sessions.size()] = tern::make<Session>("someone", tree(5));
        tree(7);
      }
    };
  }
  if (workload == "leak") return keep_receipts;
  if (workload == "hoard") return [] { keep_block(64 << 10); };
  if (workload == "mixed" || workload == "mmap") fill_every_row();
  if (workload == "mmap") {
    last_block =
        mmap(nullptr, 128 * kMebibyte, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  }
  return nullptr;
}

}  // namespace shop

int main(int argc, char** argv) {
  using namespace std::chrono_literals;
  const auto agent = tern::start_agent();
  const std::string workload = argc > 1 ? argv[1] : "idle";
  if (auto step = shop::prepare(workload)) {
    tern::go([step = std::move(step)] {
      for (auto next = std::chrono::steady_clock::now();; tern::sleep_until(next += 1ms)) step();
    });
  }
  std::cout << "ready" << std::endl;
  std::cin.ignore();
  if (workload == "idle") std::exit(0);
}
