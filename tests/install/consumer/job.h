// Tern's main job, which every program here does.
#pragma once

#include <tern/tern.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

inline void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "not so: %s\n", what);
  std::exit(1);
}

struct Node {
  int value = 0;
  tern::Ptr<Node> next;
};

inline tern::Ptr<Node> make_ring(int value) {
  const tern::Ptr<Node> node = tern::make<Node>(value);
  node->next = tern::make<Node>(value + 1, node);
  return node;
}

inline bool is_ring(const tern::Ptr<Node>& node, int value) {
  return node && node->value == value && node->next->value == value + 1 && node->next->next == node;
}

// Goroutines send rings over a channel. The one that is kept must survive, and the others must be collected.
inline void do_job() {
  constexpr int kRings = 1000;
  const tern::Chan<tern::Ptr<Node>> rings(0);
  tern::WaitGroup senders;
  for (int i = 0; i < kRings; ++i) senders.go([=] { rings.send(make_ring(7)); });

  const tern::Ptr<Node> kept = *rings.recv();
  std::vector<tern::Weak<Node>> dropped;
  for (int i = 1; i < kRings; ++i) dropped.emplace_back(*rings.recv());
  senders.wait();
  tern::collect();

  require(is_ring(kept, 7), "the kept ring is intact");
  // A stale word on a stack may keep a few.
  std::erase_if(dropped, [](const tern::Weak<Node>& ring) { return ring.expired(); });
  require(dropped.size() < kRings / 10, "the dropped rings are collected");
}

// Gives the test time to watch the process.
inline void report_and_wait(const char* line) {
  std::puts(line);
  std::fflush(stdout);
  tern::blocking([] { return std::getchar(); });
}
