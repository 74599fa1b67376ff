// The limits that the machine and the process's cgroup set. Each call reads them afresh, so it follows a resize.
// Nothing here allocates or changes errno.
#pragma once

#include <cstdint>
#include <optional>

namespace tern::base {

// The tightest memory limit of the process's cgroup and its ancestors, or kNoLimit.
int64_t container_memory_limit();

// The CPU quota of the process's own cgroup, in CPUs.
std::optional<double> container_cpu_quota();

// CPUs in the affinity mask.
int available_cpus();

// What GOMAXPROCS is when nothing sets it: the affinity mask, capped by the cgroup's CPU quota as in Go 1.25.
int default_max_procs();

}  // namespace tern::base
