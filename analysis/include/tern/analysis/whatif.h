// Replays a service's history through the runtime's own pacer, under other settings.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tern/base/settings.h"
#include "tern/v1/analysis.pb.h"

namespace tern::analysis {

// What is absent stays as the service has it.
struct Tuning {
  std::optional<int> gc_percent{};
  std::optional<base::MemoryLimit> memory_limit{};
};

// Reads words such as "gogc=300" and "memlimit=2GiB". Throws support::Error.
Tuning parse_tuning(std::span<const std::string> words);

// It assumes that the service is asked for the same work at the same times. Throws support::Error if the history is too
// short.
v1::Prediction predict(const v1::History& history, const Tuning& tuning);

}  // namespace tern::analysis
