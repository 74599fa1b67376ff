// The kinds of profile, by Go's names.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "tern/v1/agent.pb.h"

namespace tern::proto {

// `kind` is one of the schema's, other than its zero.
const char* profile_name(v1::ProfileKind kind);
std::optional<v1::ProfileKind> profile_named(std::string_view name);

// Go's: zero, except for a CPU profile and a trace.
inline std::chrono::nanoseconds default_length(v1::ProfileKind kind) {
  return std::chrono::seconds(kind == v1::PROFILE_KIND_CPU ? 30 : kind == v1::PROFILE_KIND_TRACE ? 1 : 0);
}

}  // namespace tern::proto
