// What the monitor does while runnable goroutines wait for a thread, at Tern's cap or the kernel's.
#pragma once

#include <cstdint>

#include "tern/base/nanos.h"

namespace tern::sched {

// Whether another worker may not be had.
bool lacks_threads();

class ThreadCapWatch {
 public:
  // Once a round. It does not return if the program cannot go on.
  void step(base::Nanos now);

 private:
  uint64_t activity_ = 0;
  base::Nanos still_since_ = 0;
  base::Nanos next_look_ = 0;
  bool has_warned_ = false;
};

}  // namespace tern::sched
