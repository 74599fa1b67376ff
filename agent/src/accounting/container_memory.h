// The memory cgroup of the calling process.
#pragma once

#include <optional>
#include <string>

#include "tern/v1/runtime.pb.h"

namespace tern::agent {

// Empty if its cgroup is not mounted.
const std::string& container_directory();
std::optional<v1::Container> measure_container();

}  // namespace tern::agent
