// A snapshot's graph in memory: 8 bytes for a node and 6 for an edge. The objects come first, and then the roots.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "graph/large_array.h"
#include "tern/proto/snapshot_records.h"

namespace tern::analysis {

using Node = uint32_t;
inline constexpr Node kNoNode = UINT32_MAX;

struct Graph {
  static constexpr uint16_t kFarPlace = UINT16_MAX;  // Stands for every place from there on.
  static constexpr uint32_t kNoLayout = UINT32_MAX;

  struct Shape {
    uint32_t type;
    uint64_t size;
    bool is_malloc;
  };
  // Where a stack's frames start, as in snapshot::frame_of.
  struct Layout {
    uint32_t stack;
    std::vector<uint64_t> bottoms;

    auto operator<=>(const Layout&) const = default;
  };
  struct Goroutine {
    uint64_t id;
    uint64_t spawn_site;
    uint64_t waited_ns;
    uint64_t stack_bytes;
    uint32_t status;  // These two index `texts`.
    uint32_t name;
    uint32_t stack;  // Indexes `stacks`.
    bool is_runtime;
    bool needs_peer;
    uint32_t layout;  // Indexes `layouts`.
  };
  struct OtherRoot {
    proto::snapshot::Root kind;
    uint64_t address = 0;  // Of a global, from which its places count.
    uint32_t layout = kNoLayout;
  };
  struct Site {
    Node object;
    uint32_t stack;
    double weight;  // How many objects it stands for.
  };
  struct Window {
    Node source;
    uint32_t edge;
    uint8_t bits;  // As in snapshot::Edge.
  };

  Node objects() const { return static_cast<Node>(shape_of.size()); }
  Node nodes() const { return static_cast<Node>(first_edge.size() - 1); }
  auto edges(Node node) const { return std::views::iota(first_edge[node], first_edge[node + 1]); }

  bool is_object(Node node) const { return node < objects(); }
  const Shape& shape(Node object) const { return shapes[shape_of[object]]; }
  uint64_t size(Node node) const { return is_object(node) ? shape(node).size : 0; }
  bool is_malloc(Node node) const { return is_object(node) && shape(node).is_malloc; }
  // Each is null for another kind of node.
  const Goroutine* goroutine(Node node) const {
    return node - objects() < goroutines.size() ? &goroutines[node - objects()] : nullptr;
  }
  const OtherRoot* other_root(Node node) const {
    const size_t first = objects() + goroutines.size();
    return node >= first ? &other_roots[node - first] : nullptr;
  }
  uint32_t layout_of(Node node) const {
    if (is_object(node)) return kNoLayout;
    return goroutine(node) != nullptr ? goroutine(node)->layout : other_root(node)->layout;
  }

  // Calls `visit` with each node of `queue`. Each is a chain of cache misses, so those of the next few are started
  // early, down to `prefetch(target)` for them and for their first edges.
  template <typename Prefetch, typename Visit>
  void visit_all(std::span<const Node> queue, Prefetch prefetch, Visit visit) const {
    constexpr size_t kAhead = 6;
    for (size_t i = 0; i < queue.size(); ++i) {
      if (i + 3 * kAhead < queue.size()) {
        base::prefetch(&first_edge[queue[i + 3 * kAhead]]);
        base::prefetch(targets.data() + first_edge[queue[i + 2 * kAhead]]);
        base::prefetch(places.data() + first_edge[queue[i + 2 * kAhead]]);
        prefetch(queue[i + 2 * kAhead]);
        const Node soon = queue[i + kAhead];
        const uint32_t end = std::min(first_edge[soon + 1], first_edge[soon] + 4);
        for (uint32_t edge = first_edge[soon]; edge < end; ++edge) prefetch(targets[edge]);
      }
      visit(queue[i]);
    }
  }

  std::vector<Shape> shapes;
  LargeArray<uint32_t> shape_of;
  LargeArray<uint32_t> first_edge;  // One more than there are nodes.
  LargeArray<Node> targets;
  LargeArray<uint16_t> places;
  std::vector<bool> borrowed;
  std::vector<bool> owning;       // By edge: a container's link to its node.
  std::vector<bool> ends_vector;  // By edge: it looks like a full std::vector's end.
  std::vector<Node> chains;       // The first nodes of hash tables.

  std::vector<Goroutine> goroutines;
  std::vector<OtherRoot> other_roots;
  std::vector<Site> sites;
  std::vector<Window> windows;
  std::vector<std::string> texts;
  std::vector<std::vector<uint64_t>> stacks;
  std::vector<Layout> layouts;
};

}  // namespace tern::analysis
