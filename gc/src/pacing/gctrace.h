// The lines that GODEBUG=gctrace prints.
#pragma once

#include "tern/gc/stats.h"

namespace tern::gc {

void trace_cycle(const CycleRecord& cycle);

}  // namespace tern::gc
