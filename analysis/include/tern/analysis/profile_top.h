// Reads the pprof files that an agent writes. Both functions throw support::Error.
#pragma once

#include <cstddef>
#include <string_view>

#include "tern/v1/dashboard.pb.h"
#include "tern/v1/pprof.pb.h"

namespace tern::analysis {

v1::pprof::Profile read_pprof(std::string_view file);

// Of the profile's default type. CPU time goes by function, and the rest by the program's innermost line.
v1::ProfileTop profile_top(const v1::pprof::Profile& profile, size_t most_rows);

}  // namespace tern::analysis
