// Between the runtime's records and the schema's messages.
#pragma once

#include "tern/gc/stats.h"
#include "tern/profile.h"
#include "tern/v1/agent.pb.h"

namespace tern::agent {

v1::Cycle to_message(const CycleRecord& record);
CycleRecord to_record(const v1::Cycle& cycle);

v1::ProfileKind to_message(ProfileKind kind);
// Throws Error.
ProfileKind to_kind(v1::ProfileKind kind);

// Go's: zero, except for a CPU profile and a trace.
inline std::chrono::nanoseconds default_length(ProfileKind kind) {
  return std::chrono::seconds(kind == ProfileKind::cpu ? 30 : kind == ProfileKind::trace ? 1 : 0);
}

}  // namespace tern::agent
