// Findings about the last minute: limits, the collector's work, backlogs and blocked threads.
#pragma once

#include <vector>

#include "judge/gauges.h"
#include "judge/suspects.h"

namespace tern::analysis {

// Without those that are only symptoms of another. `gauges` has a sample.
std::vector<v1::Finding> find_strain(const v1::History& history, const Gauges& gauges, const Suspects& suspects);

}  // namespace tern::analysis
