#include "pacing/gctrace.h"

#include "tern/base/fatal.h"
#include "tern/base/settings.h"

namespace tern::gc {

void trace_cycle(const CycleRecord& cycle) {
  const int level = base::debug_settings().gctrace;
  if (level <= 0) return;
  if (cycle.trigger == Trigger::periodic) base::print("GC forced\n");
  base::print("%s\n", TraceLine(cycle).text);
  if (level > 1) base::print("cycle: %s, trigger %s\n", cycle.minor ? "minor" : "full", trigger_name(cycle.trigger));
}

}  // namespace tern::gc
