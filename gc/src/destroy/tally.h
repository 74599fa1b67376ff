// What a goroutine that runs destructors notes while one runs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "destroy/graph.h"
#include "destroy/growing_array.h"
#include "roots/unmanaged_roots.h"

namespace tern::gc {

struct DestructorTally {
  // An edge to release once the destructor has returned. It counts only in the graph of that cycle.
  struct Release {
    uint64_t cycle;
    FreedRoots roots;
    NodeId held;  // In place of roots.
  };

  // False if there is no memory to note it.
  [[nodiscard]] bool hold(NodeId node, uint64_t cycle) { return releases.try_push({cycle, {}, node}); }
  bool holds_last(NodeId node, uint64_t cycle) const {
    return !releases.empty() && releases.back().held == node && releases.back().cycle == cycle;
  }

  GrowingArray<Release> releases;
  size_t bytes_freed = 0;  // Of unmanaged memory.
  // Otherwise its stack holds only traces of objects that are gone, whose slots others have by now. It is not scanned.
  bool has_objects = false;
};

// Null unless the caller is a goroutine that runs destructors.
DestructorTally* running_destructor_tally();

}  // namespace tern::gc
