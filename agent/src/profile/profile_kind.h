// From the schema's kinds of profile to those of tern/profile.h.
#pragma once

#include "tern/profile.h"
#include "tern/v1/agent.pb.h"

namespace tern::agent {

// Throws Error.
ProfileKind to_kind(v1::ProfileKind kind);

}  // namespace tern::agent
