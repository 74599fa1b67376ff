// What a memory cgroup, v1 or v2, is charged for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tern::support {

// Sizes are in bytes.
struct CgroupCharge {
  uint64_t total;
  uint64_t anonymous;
  uint64_t cache;  // Files, without shared memory.
  uint64_t shared;
  uint64_t kernel;
  uint64_t oom_kills;

  bool operator==(const CgroupCharge&) const = default;
};

// Nothing if `directory` is not a memory cgroup's.
std::optional<CgroupCharge> read_cgroup_charge(const std::string& directory);

// The cgroup that is charged for the processes in `directory`. Under v2 that is an ancestor, if the memory controller
// is not enabled this far down. Empty if there is none in sight.
std::string charged_cgroup(std::string directory);

}  // namespace tern::support
