// The lines that GODEBUG=gctrace prints.
#pragma once

#include "tern/gc/stats.h"

namespace tern::gc {

// gctrace_line() without an allocation.
struct TraceLine {
  explicit TraceLine(const CycleRecord& c);

  char text[640];
};

void trace_cycle(const CycleRecord& cycle);

}  // namespace tern::gc
