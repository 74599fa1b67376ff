// Ways for a process to use up what the kernel allows it. None touches another process.
#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "tern/base/os.h"
#include "tern/base/process.h"

namespace tern::soak {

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
