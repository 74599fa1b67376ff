// Lengauer and Tarjan's algorithm with path compression. Vertices are numbered in depth-first order, from 0 for a
// vertex above the tops. Arrays serve twice where they can, since they are what limits the size of a heap.
#include "heap/dominators.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tern::dashboards {
namespace {

using Vertex = uint32_t;

class Solver {
 public:
  Solver(const Graph& graph, std::span<const Node> tops) : graph_(graph), vertex_of_(graph.nodes()) {
    number(tops);
    collect_predecessors(tops);
    solve();
  }

  Dominators result() && {
    std::vector<Node> node_of(idom_.size(), Dominators::kShared);
    for (Node node = 0; node < graph_.nodes(); ++node) {
      if (vertex_of_[node] != 0) node_of[vertex_of_[node]] = node;
    }
    Dominators result{.immediate = std::move(vertex_of_), .retained = std::vector<uint64_t>(graph_.nodes())};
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
  // The path from the top is the chain of parents. For now `label_` has each vertex's next edge and `semi_` its end.
  void number(std::span<const Node> tops) {
    for (std::vector<Vertex>* array : {&ancestor_, &label_, &semi_}) {
      array->reserve(graph_.nodes() + 1);
      array->push_back(0);
    }
    const auto enter = [&](Node node, Vertex parent) {
      vertex_of_[node] = static_cast<Vertex>(ancestor_.size());
      ancestor_.push_back(parent);
      label_.push_back(graph_.first_edge[node]);
      semi_.push_back(graph_.first_edge[node + 1]);
      return vertex_of_[node];
    };
    for (const Node top : tops) {
      for (Vertex at = vertex_of_[top] == 0 ? enter(top, 0) : 0; at != 0;) {
        if (label_[at] == semi_[at]) {
          at = ancestor_[at];
        } else if (const uint32_t edge = label_[at]++;
                   !graph_.borrowed[edge] && vertex_of_[graph_.targets[edge]] == 0) {
          at = enter(graph_.targets[edge], at);
        }
      }
    }
  }

  template <typename Visit>
  void for_each_edge(Visit visit) const {
    for (Node node = 0; node < graph_.nodes(); ++node) {
      if (vertex_of_[node] == 0) continue;
      for (const uint32_t edge : graph_.edges(node)) {
        if (!graph_.borrowed[edge]) visit(vertex_of_[node], vertex_of_[graph_.targets[edge]]);
      }
    }
  }

  // An earlier predecessor is a candidate for the semidominator as it stands, so only the later ones are kept.
  void collect_predecessors(std::span<const Node> tops) {
    std::iota(label_.begin(), label_.end(), 0);
    semi_ = ancestor_;
    for (const Node top : tops) semi_[vertex_of_[top]] = 0;
    first_predecessor_.resize(ancestor_.size() + 1);
    for_each_edge([&](Vertex from, Vertex to) {
      if (from > to) ++first_predecessor_[to];
      semi_[to] = std::min(semi_[to], from);
    });
    std::partial_sum(first_predecessor_.begin(), first_predecessor_.end(), first_predecessor_.begin());
    predecessors_.resize(first_predecessor_.back());
    if (predecessors_.empty()) return;
    for_each_edge([&](Vertex from, Vertex to) {
      if (from > to) predecessors_[--first_predecessor_[to]] = from;
    });
  }

  // The vertex with the least semidominator on the path up from `vertex`, among those after `last_unlinked`.
  // The path is reversed on the way up and compressed on the way down, which needs no stack.
  Vertex evaluate(Vertex vertex, Vertex last_unlinked) {
    Vertex below = 0;
    Vertex at = vertex;
    while (ancestor_[at] > last_unlinked) below = std::exchange(at, std::exchange(ancestor_[at], below));
    while (below != 0) {
      if (semi_[label_[at]] < semi_[label_[below]]) label_[below] = label_[at];
      const Vertex next = std::exchange(ancestor_[below], ancestor_[at]);
      at = std::exchange(below, next);
    }
    return label_[vertex];
  }

  // A vertex's entry in `idom_` first heads its own bucket, then links it in another's, and at last has the answer.
  void solve() {
    idom_.resize(ancestor_.size());
    for (auto vertex = static_cast<Vertex>(idom_.size()); vertex-- > 0;) {
      for (Vertex waiting = idom_[vertex]; waiting != 0;) {
        const Vertex least = evaluate(waiting, vertex);
        waiting = std::exchange(idom_[waiting], semi_[least] < semi_[waiting] ? least : vertex);
      }
      if (vertex == 0) break;
      for (uint32_t i = first_predecessor_[vertex]; i < first_predecessor_[vertex + 1]; ++i) {
        semi_[vertex] = std::min(semi_[vertex], semi_[evaluate(predecessors_[i], vertex)]);
      }
      idom_[vertex] = semi_[vertex] == ancestor_[vertex] ? semi_[vertex] : std::exchange(idom_[semi_[vertex]], vertex);
    }
    idom_[0] = 0;
    for (Vertex vertex = 1; vertex < idom_.size(); ++vertex) {
      if (idom_[vertex] != semi_[vertex]) idom_[vertex] = idom_[idom_[vertex]];
    }
    for (std::vector<Vertex>* array : {&ancestor_, &label_, &semi_, &first_predecessor_, &predecessors_})
      *array = std::vector<Vertex>();
  }

  const Graph& graph_;
  std::vector<Vertex> vertex_of_;
  std::vector<Vertex> ancestor_;
  std::vector<Vertex> label_;
  std::vector<Vertex> semi_;
  std::vector<Vertex> idom_;
  std::vector<uint32_t> first_predecessor_;
  std::vector<Vertex> predecessors_;
};

}  // namespace

Dominators find_dominators(const Graph& graph, std::span<const Node> tops) { return Solver(graph, tops).result(); }

}  // namespace tern::dashboards
