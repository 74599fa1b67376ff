// random_trace SEED: writes to stdout the trace of events that follow no rule, for Go's reader to judge.
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "profile/go_trace.h"

int main(int argc, char** argv) {
  using namespace tern::base;
  if (argc != 2) return 2;
  std::mt19937 random(std::stoul(argv[1]));
  static StackTable stacks;
  const auto some_stack = [&] { return &stacks.intern_caller(std::string(random() % 1200, 'n')); };
  std::vector<Event> events;
  Nanos time = now();
  for (uint64_t i = 0; i < 20'000; ++i) {
    const auto kind = static_cast<EventKind>(random() % (static_cast<int>(EventKind::work_end) + 1));
    events.push_back({.kind = kind,
                      .detail = static_cast<uint8_t>(random() % 5),
                      .thread = static_cast<int>(1 + random() % 5),
                      .subject = 1 + i / 20 + random() % 8,
                      .value = random() % 8,
                      .stack = some_stack(),
                      .text = some_stack(),
                      .time = time += static_cast<Nanos>(random() % 40'000) - 5'000});
  }
  std::cout << tern::agent::to_go_trace(events, events[0].time, 2);
}
