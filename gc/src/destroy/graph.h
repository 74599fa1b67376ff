// Who owns whom, among the objects that marking has not reached.
//
// Destructors run owners first, so a cycle needs the edges between dying objects. The same edges tell when an object
// behind an unmanaged block has lost its last owner: see unwinding.h.
//
// A node is an object with a destructor, or one that several nodes or a root word lead to. Every other object is
// labelled with the one node that leads to it, and shares its fate. An edge says that one node leads to another.
// Edges are recorded once and never read again from memory, where a raw member can change unseen.
//
// Whatever there is no memory to record is marked as live instead. A marked node is pinned, and what it leads to is
// marked too, so the rest of the graph still has all its edges.
#pragma once

#include <cstddef>
#include <cstdint>

#include "destroy/growing_array.h"
#include "roots/function_ref.h"
#include "tern/heap/span.h"

namespace tern::gc {

using NodeId = uint32_t;
inline constexpr NodeId kNoNode = 0;

struct Node {
  enum Flags : uint8_t {
    kHasDestructor = 1,
    kIsMember = 2,  // It stands behind a member such as a Function, which its owner's destructor may use.
    kPinned = 4,    // Something that the graph does not show may lead to it.
    kDead = 8,      // Its last owner is gone.
    kHasWeak = 16,
    kInCycle = 32,
    kOrdered = 64,
  };

  std::byte* slot;
  uint32_t owners;      // Edges and root words that lead to it, and have yet to be released.
  uint32_t first_edge;  // Zero ends a list.
};

struct Edge {
  NodeId to;
  uint32_t next;
};

// The collector's thread records and orders it. After that, the destructors' lock guards it.
class Graph {
 public:
  using KeepAlive = FunctionRef<void(const void* object)>;

  // Makes room for a small graph, while there is memory.
  void prepare();

  // Records what `value` leads to, marks those objects as suspects, and returns its node. That is kNoNode if it
  // is marked as live, or `keep_alive` has been asked to see to that.
  NodeId record(const void* value, KeepAlive keep_alive);
  // The marks are final, so what is recorded from now on is unreachable.
  void begin_dying() { first_dying_ = end(); }
  // The size of what has been recorded.
  int64_t bytes() const { return bytes_; }

  // Once all is recorded and the marks are final. Pins the nodes that are marked as live, turns each cycle into a path
  // that begins at its leader, and counts each node's edges in `owners`.
  void order();

  // The node whose life is that of `node`: itself, unless it is in a cycle. Only leaders are pinned, or found dead.
  NodeId leader_of(NodeId node) const { return (flags_[node] & Node::kInCycle) != 0 ? numbers_[node] : node; }
  // The leader that stands for the object in this slot, if one does.
  NodeId leader_at(const heap::Slot& slot) const;

  bool has_edges() const { return edges_.size() > 1; }
  bool empty() const { return nodes_.size() <= 1; }
  NodeId end() const { return static_cast<NodeId>(nodes_.size()); }
  Node& node(NodeId id) const { return nodes_[id]; }
  uint8_t& flags(NodeId id) const { return flags_[id]; }

  // Calls `visit(to)` for each edge from the node. One to the next node of its cycle has the same leader.
  template <typename Visit>
  TERN_INLINE void for_each_edge(NodeId from, Visit visit) const {
    for (uint32_t edge = nodes_[from].first_edge; edge != 0; edge = edges_[edge].next) visit(edges_[edge].to);
  }

  // Has room for every node, once.
  GrowingArray<NodeId>& work_list() { return work_list_; }

  // Gives the suspects their final marks: young if they are dead, and otherwise old. Returns the size of the dead.
  int64_t settle_marks(heap::Mark marked) const;

  void clear();
  void release_memory();

 private:
  friend class Ordering;
  friend class Recording;

  // A NodeId, with these.
  using Label = uint32_t;
  static constexpr Label kIsNode = Label{1} << 31;  // The object is the node's own.
  static constexpr Label kRelabelled = Label{1} << 30;
  static constexpr Label kNodeBits = kRelabelled - 1;

  // A node that has yet to be traced. If it was split off another, it takes over that one's labels as it meets them.
  struct Untraced {
    NodeId node;
    NodeId split_from;
  };
  struct Step {
    NodeId node;
    uint32_t edge;
    uint32_t lowest;
  };
  struct Extent {
    const std::byte* start;
    size_t size;
  };

  bool reserve_nodes(size_t count);
  // Null if the span has no labels.
  Label* find_label(const heap::Slot& slot) const;
  template <typename Visit>
  void for_each_array(Visit visit);

  GrowingArray<Node> nodes_;
  GrowingArray<uint8_t> flags_;
  GrowingArray<Edge> edges_;
  GrowingArray<Label> labels_;          // One for each slot of the spans that have any.
  GrowingArray<uint32_t> span_labels_;  // By a span's first page: where its labels start, or zero.
  GrowingArray<uint32_t> labelled_spans_;
  GrowingArray<Untraced> untraced_;
  GrowingArray<Extent> unscanned_;
  // These grow with the nodes, so that ordering cannot fail.
  GrowingArray<uint32_t> numbers_;
  GrowingArray<Step> steps_;
  GrowingArray<NodeId> work_list_;
  size_t node_capacity_ = 0;
  int64_t bytes_ = 0;
  NodeId first_dying_ = UINT32_MAX;
};

}  // namespace tern::gc
