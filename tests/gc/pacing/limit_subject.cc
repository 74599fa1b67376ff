// Keeps live data of one shape while threads make garbage, and prints its peak resident size without files, in bytes.
//
//   limit_subject tree|list|array LIVE_BYTES THREADS OBJECT_BYTES CYCLES
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <latch>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "helpers/peak_memory.h"
#include "tern/base/internal/os.h"
#include "tern/tern.h"

namespace {

using tern::Ptr;
using tern::test::peak_resident_bytes;

struct Node {
  Ptr<Node> left;
  Ptr<Node> right;
  char data[48];
};

Ptr<Node> tree(size_t nodes) { return nodes == 0 ? nullptr : tern::make<Node>(tree(nodes / 2), tree((nodes - 1) / 2)); }

// Only one marker can work on it, and misses the cache at each step.
Ptr<Node> shuffled_list(size_t nodes) {
  tern::Vector<Ptr<Node>> all(nodes);
  for (Ptr<Node>& node : all) node = tern::make<Node>();
  std::shuffle(all.begin(), all.end(), std::mt19937(1));
  for (size_t i = 1; i < nodes; ++i) all[i - 1]->left = all[i];
  return all[0];
}

Ptr<void> array(size_t nodes) {
  const Ptr<Node> all = tern::gc::allocate_array<Node>(nodes);
  for (size_t i = 0; i < nodes; ++i) all.get()[i].left = all;
  return all;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string shape = argv[1];
  const size_t nodes = std::stoul(argv[2]) / sizeof(Node);
  const size_t size = std::stoul(argv[4]);
  const Ptr<void> live = shape == "tree" ? tree(nodes) : shape == "list" ? shuffled_list(nodes) : array(nodes);

  const uint64_t last_cycle = tern::mem_stats().num_gc + std::stoul(argv[5]);
  std::atomic<bool> stop{false};
  std::vector<std::jthread> threads(std::stoul(argv[3]));
  // Another malloc sets aside memory for each new thread, and no limit of Tern's can make that wait.
  std::latch started(std::ssize(threads));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      tern::base::escape(std::make_unique<int>().get());
      started.arrive_and_wait();
      while (!stop) {
        const tern::Slice<char> bytes(size);
        for (size_t i = 0; i < size; i += 4096) bytes[i] = 1;
      }
    });
  }
  while (tern::mem_stats().num_gc < last_cycle) tern::wait_for_cycle(tern::mem_stats().num_gc, tern::base::kSecond);
  stop = true;
  threads.clear();
  tern::keep_alive(live);
  std::printf("%zu\n", peak_resident_bytes() - (tern::base::resident_bytes() - tern::base::anonymous_resident_bytes()));
}
