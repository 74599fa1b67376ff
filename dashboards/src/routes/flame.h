#pragma once

#include <string>

#include "tern/v1/dashboard.pb.h"

namespace tern::dashboards {

// The call tree of a gzipped profile, by its default sample type. Throws support::Error if it is malformed.
v1::Flame to_flame(const std::string& file);

}  // namespace tern::dashboards
