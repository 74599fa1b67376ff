#pragma once

#include <cstddef>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"

namespace tern::base {

// Keeps huge pages out of large globals that are mostly never touched. Where transparent huge pages are always on, as
// in Debian and RHEL, one write to them or to a neighbour would make 2 MiB resident. Define it with init_priority(101).
struct SmallPages {
  template <typename... Tables>
  explicit SmallPages(Tables&... tables) {
    (keep_small(reinterpret_cast<std::byte*>(&tables), sizeof tables), ...);
  }

 private:
  static void keep_small(std::byte* start, size_t size) {
    std::byte* const first = align_down(start, kOsPageSize);
    allow_huge_pages(first, start + size - first, false);
  }
};

}  // namespace tern::base
