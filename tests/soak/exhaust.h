// Ways for a process to use up what the kernel allows it. None costs the machine much.
#pragma once

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>

#include "tern/base/internal/arch.h"
#include "tern/base/process.h"

namespace tern::soak {

// Lowers a soft limit of this process, or of a child, while it lives.
class Lowered {
 public:
  Lowered(decltype(RLIMIT_AS) resource, rlim_t value, pid_t pid = 0) : resource_(resource), pid_(pid) {
    prlimit(pid_, resource_, nullptr, &before_);
    const rlimit lowered{value, before_.rlim_max};
    prlimit(pid_, resource_, &lowered, nullptr);
  }
  Lowered(const Lowered&) = delete;
  Lowered& operator=(const Lowered&) = delete;
  ~Lowered() { prlimit(pid_, resource_, &before_, nullptr); }

 private:
  const decltype(RLIMIT_AS) resource_;
  const pid_t pid_;
  rlimit before_{};
};

// The value of RLIMIT_NOFILE that leaves a process `spare` more descriptors. It bounds their numbers, not their count.
inline rlim_t descriptor_limit_leaving(int spare, pid_t pid = getpid()) {
  for (int fd = 0;; ++fd) {
    const bool is_open = std::filesystem::is_symlink("/proc/" + std::to_string(pid) + "/fd/" + std::to_string(fd));
    if (!is_open && spare-- == 0) return fd;
  }
}

// A size from /proc/self/status, such as "VmData:".
inline size_t bytes_in_use(const std::string& label) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != label;) {
  }
  size_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

// While it lives, the process has all the mappings that vm.max_map_count allows.
class AllMappings {
 public:
  // Each mapping costs the kernel about 200 bytes, and some systems allow two thousand million.
  static bool are_few_enough() { return base::max_map_count() <= 1 << 20; }

  AllMappings() {
    // Pages that differ from their neighbours cannot share a mapping.
    for (size_t at = base::kOsPageSize; mprotect(start_ + at, base::kOsPageSize, PROT_READ) == 0;) {
      at += 2 * base::kOsPageSize;
    }
    // mmap allows one more than mprotect does.
    last_ = mmap(nullptr, base::kOsPageSize, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }
  AllMappings(const AllMappings&) = delete;
  AllMappings& operator=(const AllMappings&) = delete;
  ~AllMappings() {
    if (last_ != MAP_FAILED) munmap(last_, base::kOsPageSize);
    munmap(start_, size_);
  }

 private:
  const size_t size_ = (base::max_map_count() + 4) * base::kOsPageSize;
  // Shared, so that it merges with no neighbour, and unmapping it needs no split.
  std::byte* const start_ =
      static_cast<std::byte*>(mmap(nullptr, size_, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  void* last_ = MAP_FAILED;
};

}  // namespace tern::soak
