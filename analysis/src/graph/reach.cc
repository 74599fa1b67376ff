#include "graph/reach.h"

#include <algorithm>

namespace tern::analysis {
namespace {

enum class State : uint8_t { garbage, held, dying, probed, live };

class Tracer {
 public:
  Tracer(Graph& graph, const std::vector<bool>& has_destructor)
      : graph_(graph), has_destructor_(has_destructor), states_(graph.nodes()) {
    reach_.doubtful.resize(graph.targets.size());
  }

  Reach run() && {
    doubt_words_into_containers();
    believe_ends_of_vectors();
    for (Node root = graph_.objects(); root < graph_.nodes(); ++root) add_top(root, false);
    follow_doubts(false);
    find_orphans();
    find_leaked_goroutines();
    return std::move(reach_);
  }

 private:
  // A container's nodes lead to each other, so one leftover pointer to any of them would seem to hold them all.
  void doubt_words_into_containers() {
    std::vector<bool> owned(graph_.nodes());
    for (Node node : graph_.chains) {
      while (!owned[node]) {
        owned[node] = true;
        const uint32_t link = graph_.first_edge[node];
        if (graph_.edges(node).empty() || graph_.places[link] != 0 || graph_.borrowed[link]) break;
        const Node next = graph_.targets[link];
        if (graph_.shape_of[next] != graph_.shape_of[node]) break;
        graph_.owning[link] = true;
        node = next;
      }
    }
    for (size_t edge = 0; edge < graph_.targets.size(); ++edge) {
      if (graph_.owning[edge]) owned[graph_.targets[edge]] = true;
    }
    for (size_t edge = 0; edge < graph_.targets.size(); ++edge) {
      const Node target = graph_.targets[edge];
      if (owned[target] && !graph_.owning[edge] && graph_.is_malloc(target)) graph_.borrowed[edge] = true;
    }
  }

  // A full vector's end is the start of the next block, so neighbours would seem to hold each other. But two buffers
  // and a pointer to the second look the same, so the word still counts if nothing else owns that block.
  void believe_ends_of_vectors() {
    std::vector<bool> owned(graph_.nodes());
    for (size_t edge = 0; edge < graph_.targets.size(); ++edge) {
      if (!graph_.borrowed[edge]) owned[graph_.targets[edge]] = true;
    }
    for (size_t edge = 0; edge < graph_.targets.size(); ++edge) {
      if (graph_.ends_vector[edge] && !owned[graph_.targets[edge]]) graph_.ends_vector[edge] = false;
    }
  }

  bool may_hold(uint32_t edge) const {
    return !graph_.borrowed[edge] || (graph_.is_malloc(graph_.targets[edge]) && !graph_.ends_vector[edge]);
  }

  // Visits the edges of `start`, and of each target for which `enter(edge, target)` is true.
  template <typename Enter>
  void flood(Node start, Enter enter) {
    const auto prefetch = [&](Node target) { base::prefetch(&states_[target]); };
    for (pending_.push_back(start); !pending_.empty(); current_.clear()) {
      current_.swap(pending_);
      graph_.visit_all(current_, prefetch, [&](Node node) {
        for (const uint32_t edge : graph_.edges(node)) {
          if (enter(edge, graph_.targets[edge])) pending_.push_back(graph_.targets[edge]);
        }
      });
    }
  }

  // An orphan's pointer to a block that has an owner is likely left over from the orphan's last use.
  void mark_live(Node start, bool is_orphaned) {
    states_[start] = State::live;
    flood(start, [&](uint32_t edge, Node target) {
      if (states_[target] == State::live) {
        if (is_orphaned && graph_.is_malloc(target)) graph_.borrowed[edge] = true;
        return false;
      }
      if (!graph_.borrowed[edge]) {
        states_[target] = State::live;
        return true;
      }
      if (may_hold(edge)) doubts_.push_back(edge);
      return false;
    });
  }

  void add_top(Node node, bool is_orphaned) {
    reach_.tops.push_back(node);
    mark_live(node, is_orphaned);
  }

  void follow_doubts(bool is_orphaned) {
    // Marking adds to the list.
    for (size_t next = 0; next < doubts_.size();) {
      const uint32_t edge = doubts_[next++];
      if (states_[graph_.targets[edge]] == State::live) continue;
      graph_.borrowed[edge] = false;
      reach_.doubtful[edge] = true;
      mark_live(graph_.targets[edge], is_orphaned);
    }
    doubts_.clear();
  }

  // Moves `start`, and what it may keep, from a state in [first, last] to `to`.
  void spread(Node start, State first, State last, State to) {
    states_[start] = to;
    flood(start, [&](uint32_t edge, Node target) {
      if (states_[target] < first || states_[target] > last || !may_hold(edge)) return false;
      states_[target] = to;
      return true;
    });
  }

  bool has_destructor(Node object) const { return has_destructor_[graph_.shape_of[object]]; }

  // Every malloc block is a root to the collector, except that garbage with a destructor will free those that it owns.
  // Of what that leaves, each group that nothing else leads to gets one orphan. A search can enter such a group only by
  // starting in it, and no later search leads into it. So the starts are taken in reverse.
  void find_orphans() {
    const auto objects = std::views::iota(Node{0}, graph_.objects());
    for (const Node node : objects) {
      if (states_[node] == State::garbage && graph_.is_malloc(node))
        spread(node, State::garbage, State::garbage, State::held);
    }
    for (const Node node : objects) {
      if (states_[node] == State::garbage && has_destructor(node))
        spread(node, State::garbage, State::held, State::dying);
    }
    std::vector<Node> starts;
    for (const bool malloc : {false, true}) {
      for (const Node node : objects) {
        if (states_[node] != State::held || graph_.is_malloc(node) != malloc) continue;
        starts.push_back(node);
        spread(node, State::held, State::held, State::probed);
      }
    }
    for (const Node node : starts | std::views::reverse) {
      if (states_[node] == State::live) continue;
      reach_.orphans.push_back(node);
      add_top(node, true);
      follow_doubts(true);
    }
  }

  // Whatever could wake a goroutine points at its stack, however indirectly. Code may run with any other root, with
  // any malloc block (the kernel may hand it back), and with any dead object that has a destructor.
  void find_leaked_goroutines() {
    reach_.leaked.resize(graph_.goroutines.size());
    if (std::ranges::none_of(graph_.goroutines, &Graph::Goroutine::needs_peer)) return;
    std::vector<bool> awake(graph_.nodes());
    const auto enter = [&](uint32_t /*edge*/, Node target) {
      if (awake[target]) return false;
      awake[target] = true;
      return true;
    };
    for (Node node = 0; node < graph_.nodes(); ++node) {
      const Graph::Goroutine* const goroutine = graph_.goroutine(node);
      const bool may_run = graph_.is_object(node)
                               ? graph_.is_malloc(node) || (states_[node] != State::live && has_destructor(node))
                               : goroutine == nullptr || !goroutine->needs_peer;
      if (may_run && enter(0, node)) flood(node, enter);
    }
    for (size_t i = 0; i < graph_.goroutines.size(); ++i) reach_.leaked[i] = !awake[graph_.objects() + i];
  }

  Graph& graph_;
  const std::vector<bool>& has_destructor_;
  LargeArray<State> states_;
  LargeArray<Node> current_;
  LargeArray<Node> pending_;
  std::vector<uint32_t> doubts_;
  Reach reach_;
};

}  // namespace

Reach find_reach(Graph& graph, const std::vector<bool>& has_destructor) { return Tracer(graph, has_destructor).run(); }

}  // namespace tern::analysis
