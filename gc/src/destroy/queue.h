// The dead objects whose destructors are due, and who is running which. destructor_lock guards all of it.
//
// They come from the last cycle's graph, as their owners go. The next cycle needs the graph for itself, so what is due
// by then moves to the backlog. That is a root, so all that it owns is marked, and dies in a later cycle.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "destroy/tally.h"
#include "destroy/unwinding.h"

namespace tern::gc {

// Objects that one goroutine has taken, so as not to lock for each. It lies on that one's stack, which holds them.
struct Hand {
  static constexpr uint32_t kCapacity = 32;

  // Whoever raises it runs that object's destructor. The first counts as begun at once, and those before the last to
  // begin have ended.
  std::atomic<uint32_t> begun{0};
  uint32_t count = 0;
  uint32_t released = 0;  // Objects that have been seen to have ended.
  uint64_t cycle = 0;     // That found the oldest.
  bool is_from_graph = false;
  std::byte* slots[kCapacity] = {};
  NodeId nodes[kCapacity] = {};
};

class DestructorQueue {
 public:
  // The cycle's graph is the source from now on.
  void open(uint64_t cycle) TERN_REQUIRES(destructor_lock) { graph_cycle_ = cycle; }
  // Moves what is due in the graph to the backlog. No hand may have objects that have yet to begin.
  void close() TERN_REQUIRES(destructor_lock);

  size_t size() TERN_REQUIRES(destructor_lock) { return backlog_size() + unwinding.dead_count(); }
  size_t backlog_size() const TERN_REQUIRES(destructor_lock) { return backlog_.size() - first_; }
  // Of what is queued. The largest number if nothing is.
  uint64_t oldest_cycle() TERN_REQUIRES(destructor_lock);

  // Fills an empty hand with up to `most`, oldest first. It may stay empty although more is queued.
  void deal(Hand& hand, size_t most) TERN_REQUIRES(destructor_lock);
  // Counts the hand's first `ended` objects as destroyed, and releases what they own.
  void release(Hand& hand, uint32_t ended) TERN_REQUIRES(destructor_lock);
  // Leaves the hand only the object whose destructor is running, so that it holds up no other.
  void take_back(Hand& hand) TERN_REQUIRES(destructor_lock);

  // Takes no lock.
  uint64_t destroyed() const { return destroyed_.load(std::memory_order_relaxed); }

  // Early in marking. A minor cycle adds only what no cycle has marked yet.
  void add_roots(Marker& marker, bool minor) TERN_REQUIRES(destructor_lock);

  void release_memory() TERN_REQUIRES(destructor_lock) { backlog_.release(), first_ = marked_ = 0; }

 private:
  struct Due {
    std::byte* slot;
    uint64_t cycle;
  };

  GrowingArray<Due> backlog_;
  size_t first_ = 0;
  size_t marked_ = 0;  // Those before this are old.
  uint64_t graph_cycle_ = 0;
  std::atomic<uint64_t> destroyed_{0};
};

}  // namespace tern::gc
