// Finds what is dead, in the order in which it must be destroyed, also behind unmanaged blocks.
//
// A Ptr in a block of malloc's is a root, since no scan can tell that the block is dead: its only pointer may be in the
// kernel. But a destructor that frees the block proves it. So an unwinding cycle first marks from all other roots. What
// only such words lead to is then a *suspect*, and is recorded in the graph with the dying objects. Each destructor
// that returns releases its object's edges, and those of the words that it freed. A node that has lost all its edges is
// dead, and its destructor is next. So a chain of any length goes in one cycle.
//
// Suspects may be live and in use all the while, and a destructor may pass on what its object owns. So the barrier
// stays on, and pins any object of the graph that is stored:
//
//     goroutine                            destructor                     under the lock
//     copy a Ptr out of a shared block
//     barrier: pin its node
//     give up its share of the block  -->  give up the last; free it  --> release the edge; pinned? then it lives
//
// A pinned node keeps its edges, so all that it leads to lives too. Weak::lock needs no owner's leave, so it pins under
// the lock, under which a node is found dead and its Weaks are emptied.
//
// A destructor that copies or rearranges what it owns must not pin it, or the chain would stop there. So its stores
// count by where they go:
//  - In an object of the graph: they add an edge.
//  - On its stack, or in *scratch*: they hold the node until it returns. Scratch is what it has allocated itself and
//    stored nowhere else. That has a suspect's mark, so that the barrier sees it leave, and then pins all that it
//    holds.
//  - In an unmanaged word: they hold the node too, and pin it if the block has not been freed when it returns.
//
// A free counts only if it came after the barrier was on. The word may hold a new Ptr by now, but that is then pinned.
//
// tests/models/unwinding.pml checks this.
#pragma once

#include <cstddef>
#include <cstdint>

#include "destroy/graph.h"
#include "destroy/root_edges.h"
#include "destroy/tally.h"
#include "destroy/weak_table.h"
#include "mark/marker.h"
#include "mark/mutator.h"
#include "tern/base/lock.h"
#include "tern/gc/internal/pacer/facts.h"

namespace tern::gc {

// Guards the unwinding once it is sealed, and the destructors' queue.
inline constinit base::Lock destructor_lock;

class Unwinding {
 public:
  // For the collector's thread, in this order.

  void prepare() { graph_.prepare(); }
  // After the first handshake of a cycle that will record suspects.
  void begin(uint64_t cycle);
  // Once all else is marked: records what the words in unmanaged blocks lead to. Returns its size.
  int64_t record_suspects(ShadeBuffer& shaded, bool minor);
  // While finishing, for each Weak to a suspect.
  void note_weak(WeakHandle& handle, const void* target);
  // While finishing: records the dead objects with destructors, and what they lead to. Returns its size.
  int64_t record_dying(Marker& marker);
  // From here on the barrier pins at once. Until now it has queued what it would pin.
  void seal();
  // After the next handshake, for each of those.
  void pin_queued(const void* value);
  // Finds the first dead nodes.
  void start(uint64_t cycle) TERN_REQUIRES(destructor_lock);
  // After the sweep, and before the next cycle. No more nodes are found dead.
  void stop() TERN_REQUIRES(destructor_lock);
  // After stop(), and without the lock.
  Unwound settle();
  void release_memory();
  int64_t node_count() const { return graph_.end(); }

  // For the barrier and Weak, in a RuntimeScope. `slot` is null if no store is made.
  void watch(base::Thread& thread, const void* slot, const void* suspect);
  // Null if the handle has been emptied.
  void* pin_target(base::Thread& thread, const WeakHandle& handle);

  // For those who run destructors.

  // For a new object that is scanned and has no destructor, and that is alone in its run.
  void adopt_scratch(std::byte* object);

  // The cycle whose graph a free that happens now could count in, or zero.
  uint64_t listening_cycle() const { return listening_.load(std::memory_order_acquire); }
  // Whether a destructor's end may lead to more dead nodes.
  bool has_edges() const TERN_REQUIRES(destructor_lock) { return state_ == State::running && watches_; }
  size_t dead_count() TERN_REQUIRES(destructor_lock) { return dead_nodes().size(); }
  std::span<const NodeId> dead_nodes() TERN_REQUIRES(destructor_lock) {
    return state_ == State::running ? graph_.work_list().items() : std::span<NodeId>();
  }
  // The next dead node, or kNoNode if that had no destructor to run.
  NodeId take_dead() TERN_REQUIRES(destructor_lock);
  void put_back(NodeId node) TERN_REQUIRES(destructor_lock) { graph_.work_list().push(node); }
  bool has_destructor(NodeId node) const { return (graph_.flags(node) & Node::kHasDestructor) != 0; }
  std::byte* slot_of(NodeId node) const { return graph_.node(node).slot; }
  // Once its destructor has returned.
  void release_edges(NodeId node) TERN_REQUIRES(destructor_lock);
  // Likewise: releases what it freed and held, and empties the tally.
  void apply(DestructorTally& tally) TERN_REQUIRES(destructor_lock);

 private:
  enum class State : uint8_t { recording, sealed, running };
  static constexpr NodeId kNoneDying = UINT32_MAX;

  struct WeakTarget {
    NodeId leader;
    WeakHandle* handle;
    const void* address;
  };

  // Tells a destructor's number from a node's, as an owner.
  static constexpr uint32_t kIsHolder = uint32_t{1} << 31;

  void pin(const heap::Slot& slot) TERN_REQUIRES(destructor_lock);
  void pin_recorded(NodeId node, const heap::Slot& slot) TERN_REQUIRES(destructor_lock);
  // These two return false if the node must be pinned instead. `owner` is the node that has the slot, if one does.
  bool hold(DestructorTally& tally, NodeId node) TERN_REQUIRES(destructor_lock);
  bool follow_store(DestructorTally& tally, bool is_local, const void* slot, NodeId owner, NodeId node)
      TERN_REQUIRES(destructor_lock);
  void release_roots(RootWords freed, uint64_t listening) TERN_REQUIRES(destructor_lock);
  void release(NodeId node) TERN_REQUIRES(destructor_lock);
  void find_dead(NodeId node) TERN_REQUIRES(destructor_lock);

  Graph graph_;
  RootEdges root_edges_;
  GrowingArray<WeakTarget> weak_targets_;
  GrowingArray<const std::byte*> scratch_;
  GrowingArray<const std::byte*> unscanned_scratch_;  // Has room for all of it.
  uint32_t last_holder_ TERN_GUARDED_BY(destructor_lock) = 0;
  GrowingArray<RootWords> early_frees_ TERN_GUARDED_BY(destructor_lock);
  std::atomic<State> state_{State::recording};
  std::atomic<uint64_t> listening_{0};
  uint64_t cycle_ TERN_GUARDED_BY(destructor_lock) = 0;
  bool watches_ = false;  // There are edges, between nodes or from root words.
  bool lost_a_weak_ = false;
  NodeId first_dying_ = kNoneDying;
  int64_t dying_bytes_ = 0;
  Unwound result_ TERN_GUARDED_BY(destructor_lock);
};
extern constinit Unwinding unwinding;

}  // namespace tern::gc
