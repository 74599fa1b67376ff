// Keeps the collector to half the CPU when the memory limit cannot be held. A leaky bucket, as in Go. Not for users.
#pragma once

#include <algorithm>

#include "tern/base/nanos.h"

namespace tern::gc {

class CpuLimiter {
 public:
  void add(base::Nanos collector_time, base::Nanos program_time, int procs) {
    const base::Nanos capacity = procs * base::kSecond;
    // What a step runs over is owed too, or the collector would take more than half while the bucket is full. An eighth
    // is several steps, and bounds the debt of one that came late.
    fill_ = std::clamp<base::Nanos>(fill_ + collector_time - program_time, 0, capacity + capacity / 8);
    limiting_ = fill_ >= capacity;
  }
  bool is_limiting() const { return limiting_; }

 private:
  base::Nanos fill_ = 0;
  bool limiting_ = false;
};

}  // namespace tern::gc
