// The runtime collects every two minutes, but only from its first cycle on, and a quiet service may take days to
// allocate enough for that one. Until then nobody can tell a leak from garbage, so the agent asks for it.
#pragma once

#include <thread>

#include "tern/v1/runtime.pb.h"

namespace tern::agent {

class FirstCycle {
 public:
  // Call it with each sample, from one thread.
  void start_if_due(const v1::Sample& sample);

 private:
  uint64_t allocated_ = 0;
  // A cycle waits for destructors, which the agent's own thread must not.
  std::jthread thread_;
};

}  // namespace tern::agent
