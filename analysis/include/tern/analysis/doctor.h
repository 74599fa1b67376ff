// The doctor's findings from cycles and samples, and its verdict.
#pragma once

#include <chrono>

#include "tern/v1/analysis.pb.h"

namespace tern::analysis {

// It looks no further back from the history's end.
inline constexpr std::chrono::seconds kDoctorsWindow{60};

v1::Diagnosis diagnose(const v1::History& history);

// Sorts the findings and writes the verdict. Call it again after adding some.
void conclude(v1::Diagnosis& diagnosis);

// The summary, the evidence and the next step, safe for a terminal.
std::string show_finding(const v1::Finding& finding);

}  // namespace tern::analysis
