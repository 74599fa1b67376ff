// The latest cycles, for readers of tern/gc/stats.h.
#pragma once

#include <cstdint>

#include "tern/gc/stats.h"

namespace tern::gc {

// For the collector's thread.
void publish_cycle(const CycleRecord& cycle);

uint64_t cycles_ended();

// Fills in the members that sum up past cycles.
void add_cycle_totals(MemStats& stats);

}  // namespace tern::gc
