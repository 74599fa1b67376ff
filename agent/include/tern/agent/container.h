// What a memory cgroup, v1 or v2, is charged for.
#pragma once

#include <optional>
#include <string>

#include "tern/v1/runtime.pb.h"

namespace tern::agent {

// Without its limit. Nothing if `directory` is not a memory cgroup's.
std::optional<v1::Container> read_container(const std::string& directory);

// Of the calling process. The directory is empty if its cgroup is not mounted.
const std::string& container_directory();
std::optional<v1::Container> measure_container();

// Tells one start of the kernel from all others.
std::string boot_id();

}  // namespace tern::agent
