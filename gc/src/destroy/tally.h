// What a goroutine that runs destructors notes while one runs.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "destroy/graph.h"
#include "destroy/growing_array.h"
#include "roots/unmanaged_roots.h"
#include "tern/base/internal/thread.h"

namespace tern::gc {

struct DestructorTally {
  // An edge to release once the destructor has returned. It counts only in the graph of that cycle.
  struct Release {
    uint64_t cycle;
    RootWords roots;
    NodeId held;  // In place of roots.
  };

  // False if there is no memory to note it.
  [[nodiscard]] bool note_written(const void* word) {
    const std::byte* const card = base::align_down(static_cast<std::byte*>(const_cast<void*>(word)), heap::kCardSize);
    if ((written.empty() || written.back().card != card) && !written.try_push({card, 0})) return false;
    written.back().words |= word_bit(word);
    return true;
  }

  // The node whose destructor is running, in the graph of `running_cycle`. That is zero for one from the backlog.
  NodeId running = kNoNode;
  uint64_t running_cycle = 0;
  GrowingArray<Release> releases;
  GrowingArray<RootWords> written;  // Where it has stored nodes that it holds.
  uint32_t holder = 0;              // Its number, once it holds a node.
  size_t bytes_freed = 0;           // Of unmanaged memory.
  // Otherwise its stack holds only traces of objects that are gone, whose slots others have by now. It is not scanned.
  bool has_objects = false;
  std::atomic<const void*> awaited_lock{nullptr};
  // That it was on when it last took a hand or a lock. After a wait for one of Tern's, it may go on on any thread.
  std::atomic<base::Thread*> thread{nullptr};
  std::atomic<bool> has_got_lock{false};  // After a wait, and since the collector's last look.
};

// Null unless the caller is a goroutine that runs destructors.
DestructorTally* running_destructor_tally();

}  // namespace tern::gc
