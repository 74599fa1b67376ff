// Gives back the memory that stacks do not need, a few stacks at a time. For the monitor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/stack.h"

namespace tern::sched {

class StackTrimmer {
 public:
  // Goroutines have run.
  void note_activity() { passes_wanted_ = Stack::kIdlePasses + 1; }
  // Does what is due, and returns when to call it again.
  base::Nanos step(base::Nanos now);

 private:
  int passes_wanted_ = 0;
  unsigned pass_ = 0;
  // A regular pass ages the stacks. One that the memory limit presses for trims them whatever their age.
  bool is_regular_ = false;
  bool is_pressed_ = false;
  uint64_t trims_seen_ = 0;
  size_t cursor_ = 0;
  base::Nanos next_pass_ = 0;
};

}  // namespace tern::sched
