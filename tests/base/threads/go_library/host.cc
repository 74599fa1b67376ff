// Calls a Go library from threads and goroutines, while both collectors run. Exits with 0 if every answer is right.
#include <atomic>
#include <cstdio>
#include <thread>

#include "tern/tern.h"

extern "C" long CountNodes(int depth);  // NOLINT(readability-identifier-naming)

namespace {

std::atomic<int> wrong = 0;

void call_go(long rounds) {
  constexpr int kDepth = 14;
  for (long round = 0; round < rounds; ++round) {
    const tern::Ptr<long> held = tern::make<long>(round);
    const long nodes = CountNodes(kDepth);
    for (int i = 0; i < 1000; ++i) tern::make<long>(-1);
    if (nodes != 4 * ((2L << kDepth) - 1) || *held != round) ++wrong;
  }
}

}  // namespace

int main() {
  constexpr long kRounds = 10;
  const std::jthread collector([](const std::stop_token& stop) {
    while (!stop.stop_requested()) tern::collect();
  });
  {
    const std::jthread thread(call_go, kRounds);
    tern::WaitGroup group;
    for (int i = 0; i < 3; ++i) group.go(call_go, kRounds);
    call_go(kRounds);
  }
  if (wrong != 0) std::fprintf(stderr, "%d wrong answers\n", wrong.load());
  return wrong != 0 ? 1 : 0;
}
