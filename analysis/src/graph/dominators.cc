// Lengauer and Tarjan's algorithm with path compression. Vertices are numbered in depth-first order, from 0 for a
// vertex above the tops. Arrays serve twice where they can, since they are what limits the size of a heap.
#include "graph/dominators.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tern::analysis {
namespace {

using Vertex = uint32_t;

constexpr uint32_t kAhead = 12;  // For prefetching.

// Together, so that a step along a path is one cache miss.
struct Link {
  Vertex ancestor = 0;
  Vertex label = 0;  // Has the least semidominator on the way to the ancestor,
  Vertex least = 0;  // which is this.
};

class Solver {
 public:
  Solver(const Graph& graph, std::span<const Node> tops) : graph_(graph), vertex_of_(graph.nodes()) {
    number(tops);
    collect_predecessors(tops);
    solve();
  }

  Dominators result() && {
    LargeArray<Node> node_of(idom_.size(), Dominators::kShared);
    for (Node node = 0; node < graph_.nodes(); ++node) {
      if (vertex_of_[node] != 0) node_of[vertex_of_[node]] = node;
    }
    Dominators result{.immediate = std::move(vertex_of_), .retained = LargeArray<uint64_t>(graph_.nodes())};
    std::ranges::fill(result.immediate, kNoNode);
    for (Vertex vertex = static_cast<Vertex>(idom_.size()) - 1; vertex > 0; --vertex) {
      const Node node = node_of[vertex];
      result.immediate[node] = node_of[idom_[vertex]];
      result.retained[node] += graph_.size(node);
      if (idom_[vertex] != 0) result.retained[node_of[idom_[vertex]]] += result.retained[node];
    }
    return result;
  }

 private:
  // The path from the top is the chain of parents. For now a vertex's `label` is its next edge, and `least` their end.
  void number(std::span<const Node> tops) {
    forest_.reserve(graph_.nodes() + 1);
    forest_.emplace_back();
    const auto enter = [&](Node node, Vertex parent) {
      vertex_of_[node] = static_cast<Vertex>(forest_.size());
      forest_.push_back({parent, graph_.first_edge[node], graph_.first_edge[node + 1]});
      return vertex_of_[node];
    };
    for (const Node top : tops) {
      for (Vertex at = vertex_of_[top] == 0 ? enter(top, 0) : 0; at != 0;) {
        if (forest_[at].label == forest_[at].least) {
          at = forest_[at].ancestor;
        } else if (const uint32_t edge = forest_[at].label++; !graph_.borrowed[edge]) {
          if (vertex_of_[graph_.targets[edge]] == 0) at = enter(graph_.targets[edge], at);
        }
      }
    }
  }

  template <typename Visit>
  void for_each_edge(Visit visit) const {
    for (Node node = 0; node < graph_.nodes(); ++node) {
      if (vertex_of_[node] == 0) continue;
      for (const uint32_t edge : graph_.edges(node)) {
        if (edge + size_t{kAhead} < graph_.targets.size()) base::prefetch(&vertex_of_[graph_.targets[edge + kAhead]]);
        if (!graph_.borrowed[edge]) visit(vertex_of_[node], vertex_of_[graph_.targets[edge]]);
      }
    }
  }

  // An earlier predecessor is a candidate for the semidominator as it stands, so only the later ones are kept.
  void collect_predecessors(std::span<const Node> tops) {
    semi_.reserve(forest_.size());
    for (const Link& link : forest_) semi_.push_back(link.ancestor);
    for (const Node top : tops) semi_[vertex_of_[top]] = 0;
    first_predecessor_.resize(forest_.size() + 1);
    for_each_edge([&](Vertex from, Vertex to) {
      if (from > to) ++first_predecessor_[to];
      if (from < to) semi_[to] = std::min(semi_[to], from);
    });
    std::partial_sum(first_predecessor_.begin(), first_predecessor_.end(), first_predecessor_.begin());
    predecessors_.resize(first_predecessor_.back());
    if (predecessors_.empty()) return;
    for_each_edge([&](Vertex from, Vertex to) {
      if (from > to) predecessors_[--first_predecessor_[to]] = from;
    });
  }

  // Compresses the path up from `vertex`, as far as it is after `last_unlinked`, and returns its link.
  // The path is reversed on the way up and mended on the way down, which needs no stack.
  const Link& evaluate(Vertex vertex, Vertex last_unlinked) {
    Vertex below = 0;
    Vertex at = vertex;
    while (forest_[at].ancestor > last_unlinked) below = std::exchange(at, std::exchange(forest_[at].ancestor, below));
    while (below != 0) {
      const Link& upper = forest_[at];
      Link& lower = forest_[below];
      at = std::exchange(below, lower.ancestor);
      lower.ancestor = upper.ancestor;
      if (upper.least < lower.least) lower = upper;
    }
    return forest_[vertex];
  }

  // For the vertices before `now` in a list that is evaluated backwards: each call gets one step further up their
  // paths.
  void warm_paths(const LargeArray<Vertex>& list, uint32_t now) const {
    constexpr uint32_t kSteps = 5, kSpacing = 3;
    for (uint32_t steps = 0; steps < kSteps && now >= kSteps * kSpacing; ++steps) {
      Vertex at = list[now - (kSteps - steps) * kSpacing];
      for (uint32_t step = 0; step < steps; ++step) at = forest_[at].ancestor;
      base::prefetch(&forest_[at]);
    }
  }

  // A vertex's entry in `idom_` first heads its own bucket, then links it in another's, and at last has the answer.
  void solve() {
    idom_.resize(forest_.size());
    for (auto vertex = static_cast<Vertex>(idom_.size()); vertex-- > 0;) {
      warm_paths(idom_, vertex);
      if (vertex >= kAhead) base::prefetch(&idom_[idom_[vertex - kAhead]]);
      for (Vertex waiting = idom_[vertex]; waiting != 0;) {
        const Link& link = evaluate(waiting, vertex);
        waiting = std::exchange(idom_[waiting], link.least < vertex ? link.label : vertex);
      }
      if (vertex == 0) break;
      Vertex& semi = semi_[vertex];
      for (uint32_t i = first_predecessor_[vertex]; i < first_predecessor_[vertex + 1]; ++i) {
        warm_paths(predecessors_, i);
        semi = std::min(semi, evaluate(predecessors_[i], vertex).least);
      }
      forest_[vertex].label = vertex;
      forest_[vertex].least = semi;
      idom_[vertex] = semi == forest_[vertex].ancestor ? semi : std::exchange(idom_[semi], vertex);
    }
    idom_[0] = 0;
    for (Vertex vertex = 1; vertex < idom_.size(); ++vertex) {
      if (idom_[vertex] != semi_[vertex]) idom_[vertex] = idom_[idom_[vertex]];
    }
    forest_ = LargeArray<Link>();
    for (LargeArray<Vertex>* array : {&semi_, &first_predecessor_, &predecessors_}) *array = LargeArray<Vertex>();
  }

  const Graph& graph_;
  LargeArray<Vertex> vertex_of_;
  LargeArray<Link> forest_;
  LargeArray<Vertex> semi_;
  LargeArray<Vertex> idom_;
  LargeArray<uint32_t> first_predecessor_;
  LargeArray<Vertex> predecessors_;
};

}  // namespace

Dominators find_dominators(const Graph& graph, std::span<const Node> tops) { return Solver(graph, tops).result(); }

}  // namespace tern::analysis
