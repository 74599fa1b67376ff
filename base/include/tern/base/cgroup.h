// Finding and reading a process's cgroup, v1 or v2. Nothing here allocates or changes errno.
#pragma once

#include <array>
#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tern/base/settings.h"

namespace tern::base {

// The cgroup that governs one resource of the calling process. It is located once; its limits are read at each call.
// A file that is missing or cannot be understood means no limit. While the process has no descriptor to read
// them with, the limits stay as they last were.
class Cgroup {
 public:
  // `controller` is "memory" or "cpu". `root` goes before every path, so that a test can supply /proc and /sys.
  explicit Cgroup(std::string_view controller, std::string_view root = "");

  // Empty if the cgroup is not mounted here.
  std::string_view directory() const { return {directory_.data(), length_}; }

  // The tightest limit of the cgroup and its ancestors, or kNoLimit.
  int64_t memory_limit() const;

  // The cgroup's own quota in CPUs. As in Go, ancestors do not count.
  std::optional<double> cpu_quota() const;

 private:
  std::array<char, PATH_MAX> directory_{};
  size_t length_ = 0;
  size_t mount_length_ = 0;  // The part of `directory_` above which no cgroup is visible.
  bool v1_ = false;
  mutable std::atomic<int64_t> last_memory_limit_{kNoLimit};
  mutable std::atomic<double> last_cpu_quota_{0};
};

// Go 1.25's default for GOMAXPROCS. A quota is rounded up, and never brings it below two, so that one busy goroutine
// cannot block the rest.
int max_procs_for(int cpus, std::optional<double> cpu_quota);

}  // namespace tern::base
