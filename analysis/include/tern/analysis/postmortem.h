#pragma once

#include <chrono>

#include "tern/v1/analysis.pb.h"

namespace tern::analysis {

inline constexpr std::chrono::minutes kLastMinutes{5};

// Why the run ended, and what grew before that. On the machine where it ran, this also asks its cgroup, if that is
// still there, and names sites from the program's files.
v1::Postmortem explain(const v1::History& history, std::chrono::nanoseconds span = kLastMinutes);

}  // namespace tern::analysis
