// Graph::order. It finds the cycles by Tarjan's algorithm, without recursion.
#include <algorithm>
#include <functional>
#include <span>

#include "destroy/graph.h"
#include "mark/phase.h"

namespace tern::gc {

class Ordering {
 public:
  explicit Ordering(Graph& graph) : graph_(graph), steps_(graph.steps_), open_(graph.work_list_) {}

  void condense_cycles() {
    graph_.numbers_.append_zeros(graph_.end());
    for (NodeId node = 1; node < graph_.end(); ++node) {
      if (is_unvisited(node)) search_from(node);
    }
  }

 private:
  bool has(NodeId node, uint8_t flag) const { return (graph_.flags_[node] & flag) != 0; }
  uint32_t& number(NodeId node) const { return graph_.numbers_[node]; }
  // A node without edges is in no cycle.
  bool is_unvisited(NodeId node) const { return graph_.nodes_[node].first_edge != 0 && number(node) == 0; }

  void enter(NodeId node) {
    steps_.push({node, graph_.nodes_[node].first_edge, number(node) = ++visited_});
    open_.push(node);
  }

  NodeId next_edge(Graph::Step& step) const {
    const Edge edge = graph_.edges_[step.edge];
    step.edge = edge.next;
    return edge.to;
  }

  void search_from(NodeId root) {
    for (enter(root); !steps_.empty();) {
      if (Graph::Step& step = steps_.back(); step.edge != 0) {
        const NodeId to = next_edge(step);
        if (is_unvisited(to)) {
          enter(to);
        } else if (number(to) != 0 && !has(to, Node::kOrdered)) {
          step.lowest = std::min(step.lowest, number(to));
        }
        continue;
      }
      const Graph::Step done = steps_.pop();
      if (done.lowest != number(done.node)) {
        steps_.back().lowest = std::min(steps_.back().lowest, done.lowest);
        continue;
      }
      size_t first = open_.size() - 1;
      while (open_[first] != done.node) --first;
      const std::span members = open_.items().subspan(first);
      if (members.size() > 1) make_path(members);
      for (const NodeId member : members) graph_.flags_[member] |= Node::kOrdered;
      open_.truncate(first);
    }
  }

  bool is_in_this_cycle(NodeId node) const {
    return (graph_.flags_[node] & (Node::kInCycle | Node::kOrdered)) == Node::kInCycle;
  }
  bool is_users(NodeId node) const { return has(node, Node::kHasDestructor) && !has(node, Node::kIsMember); }

  bool is_closure(NodeId node) const {
    return (heap::find_slot(graph_.nodes_[node].slot).page.flags & heap::kClosures) != 0;
  }

  // The user's objects go first, so that their destructors find their members whole. The members follow, owners first.
  void make_path(std::span<NodeId> members) {
    for (const NodeId member : members) graph_.flags_[member] |= Node::kInCycle;
    const std::span rest = std::ranges::partition(members, [&](NodeId node) { return is_users(node); });
    if (std::ranges::count_if(rest, [&](NodeId node) { return has(node, Node::kIsMember); }) > 1) {
      // Where members form a cycle by themselves, the one that the search enters by goes first. A Function has one
      // holder, whose destructor may call it, so the search starts from closures last.
      std::ranges::partition(rest, [&](NodeId node) { return !is_closure(node); });
      number_in_postorder(rest);
    }
    const std::span plain = std::ranges::partition(rest, [&](NodeId node) { return has(node, Node::kIsMember); });
    std::ranges::sort(rest.first(rest.size() - plain.size()), std::greater(),
                      [&](NodeId node) { return number(node); });
    const std::span path = members.first(std::max<size_t>(members.size() - plain.size(), 1));

    uint32_t outgoing = 0;
    uint32_t inner = 0;
    for (const NodeId member : members) {
      for (uint32_t edge = std::exchange(graph_.nodes_[member].first_edge, 0); edge != 0;) {
        uint32_t& list = is_in_this_cycle(graph_.edges_[edge].to) ? inner : outgoing;
        edge = std::exchange(graph_.edges_[edge].next, std::exchange(list, edge));
      }
      number(member) = path.front();
    }
    // A cycle has an edge for each of its members at least.
    for (size_t i = 1; i < path.size(); ++i) {
      const uint32_t edge = std::exchange(inner, graph_.edges_[inner].next);
      graph_.edges_[graph_.nodes_[path[i - 1]].first_edge = edge] = {path[i], 0};
    }
    graph_.nodes_[path.back()].first_edge = outgoing;
  }

  // By the edges among `nodes` alone.
  void number_in_postorder(std::span<const NodeId> nodes) {
    constexpr uint32_t kUnseen = 0, kSeen = 1;
    for (const NodeId node : nodes) number(node) = kUnseen;
    const size_t bottom = steps_.size();
    uint32_t next = kSeen + 1;
    const auto visit = [&](NodeId node) {
      if (!is_in_this_cycle(node) || is_users(node) || number(node) != kUnseen) return;
      number(node) = kSeen;
      steps_.push({node, graph_.nodes_[node].first_edge, 0});
    };
    for (const NodeId root : nodes) {
      for (visit(root); steps_.size() > bottom;) {
        steps_.back().edge != 0 ? visit(next_edge(steps_.back())) : void(number(steps_.pop().node) = next++);
      }
    }
  }

  Graph& graph_;
  GrowingArray<Graph::Step>& steps_;
  GrowingArray<NodeId>& open_;  // Visited, and in no component yet.
  uint32_t visited_ = 0;
};

void Graph::order() {
  if (has_edges()) Ordering(*this).condense_cycles();
  const heap::Mark marked = current_mark();
  for (NodeId id = 1; id < end(); ++id) {
    const NodeId leader = leader_of(id);
    if (*heap::find_slot(nodes_[id].slot).mark == marked) flags_[leader] |= Node::kPinned;
    for_each_edge(id, [&](NodeId to) { ++nodes_[leader_of(to) == leader ? to : leader_of(to)].owners; });
    // It is on no path, and must not pass for a node whose owners are gone.
    if (leader != id && (flags_[id] & Node::kHasDestructor) == 0) nodes_[id].owners = 1;
  }
}

}  // namespace tern::gc
