// Merges the shortest paths to all objects into one tree. Two objects share a branch if their parents do, and the
// member and the type are the same. A type that recurs goes back to its first branch, so a list of any length is one.
// So are the nodes of a standard container, whether they are reached through its buckets or through each other.
#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "graph/survey.h"

namespace tern::analysis {
namespace {

constexpr uint32_t kNoBranch = UINT32_MAX;
constexpr uint32_t kNoType = UINT32_MAX;
// Past these, an array in an array merges with the outer one, and new branches hang from their roots.
constexpr uint32_t kDeepArrays = 16;
constexpr uint32_t kMaxDepth = 64;
constexpr size_t kMaxBranches = 50'000;
constexpr size_t kMaxRemembered = 1 << 20;

// The lower, the likelier a root is to own what it reaches: the program's globals, its main goroutine, its threads, the
// other goroutines from the oldest on, its libraries' globals, the timers, and then the rest by kind.
using Rank = std::pair<int, uint64_t>;
constexpr int kLeftovers = 6;  // Where a pointer says little: the C library's globals, Tern's, and unmanaged memory.
constexpr int kOrphans = 7;

class PathTree {
 public:
  PathTree(Survey& survey, v1::HeapAnalysis& analysis) : survey_(survey), graph_(survey.graph), analysis_(analysis) {}

  // The best roots claim all that they reach before the next ones start. Words that may be stale wait until every sure
  // path has been taken, and those that the walk doubted until the very end.
  void grow() {
    survey_.branch_of.assign(graph_.nodes(), kNoBranch);
    std::map<Rank, std::vector<Node>> ranks;
    for (const auto& [rank, tops] : plant_roots()) ranks[rank].insert(ranks[rank].end(), tops.begin(), tops.end());
    std::vector<Words> unsure;
    const auto claim = [&](int first, int last) {
      for (const auto& [rank, tops] : ranks) {
        if (rank.first < first || rank.first > last) continue;
        queue_.assign(tops.begin(), tops.end());
        spread();
        if (!unsure_.empty()) unsure.push_back(std::exchange(unsure_, {}));
      }
      for (const Words& words : std::exchange(unsure, {})) follow(words);
    };
    const auto follow_doubts = [&] {
      while (!doubts_.empty()) follow(std::exchange(doubts_, {}));
    };
    claim(0, kLeftovers - 1);
    claim(kLeftovers, kLeftovers);
    follow_doubts();
    claim(kOrphans, kOrphans);
    follow_doubts();
    for (Node object = 0; object < graph_.objects(); ++object) {
      if (survey_.branch_of[object] == kNoBranch) continue;
      Branch& branch = branches_[survey_.branch_of[object]];
      ++branch.count;
      branch.bytes += graph_.size(object);
      if (survey_.outermost[object]) branch.retained += survey_.dominators.retained[object];
    }
    for (size_t i = 0; i < branches_.size(); ++i) {
      v1::PathStep& step = step_of(i);
      step.set_count(branches_[i].count);
      step.set_bytes(branches_[i].bytes);
      step.set_retained_bytes(branches_[i].retained);
    }
  }

 private:
  using Words = std::vector<std::pair<Node, uint32_t>>;  // Each a source and its edge.

  struct Branch {
    uint32_t parent;
    uint32_t type;
    uint32_t depth;
    uint64_t count = 0;
    uint64_t bytes = 0;
    uint64_t retained = 0;
  };

  // All that decides which branch an edge leads to.
  struct Turn {
    uint32_t from;
    uint32_t context;  // The source's shape, or its stack, or the root itself.
    uint32_t type;
    uint16_t place;
    bool doubtful;
    bool owning;

    bool operator==(const Turn&) const = default;
  };
  struct HashTurn {
    size_t operator()(const Turn& turn) const {
      constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
      return ((turn.from * kOdd + turn.context) * kOdd + turn.type) * kOdd + turn.place;
    }
  };

  v1::PathStep& step_of(size_t branch) { return *analysis_.mutable_branches(static_cast<int>(branch))->mutable_step(); }

  uint32_t add(uint32_t parent, uint32_t type, v1::RootKind kind, const v1::PathStep& step) {
    const auto index = static_cast<uint32_t>(branches_.size());
    const bool is_root = parent == kNoBranch;
    branches_.push_back(
        {.parent = is_root ? index : parent, .type = type, .depth = is_root ? 0 : branches_[parent].depth + 1});
    v1::HeapAnalysis::Branch& branch = *analysis_.add_branches();
    branch.set_parent(branches_.back().parent);
    branch.set_root_kind(kind);
    *branch.mutable_step() = step;
    return index;
  }

  Rank rank_of(Node top, const Names::Root& root) const {
    if (graph_.is_object(top)) return {kOrphans, root.kind};
    if (root.kind == v1::ROOT_KIND_RUNTIME) return {5, 0};
    if (!root.is_programs) return {kLeftovers, root.kind};
    if (root.in_library) return {4, 0};
    const Graph::Goroutine* const goroutine = graph_.goroutine(top);
    if (goroutine != nullptr) return {graph_.texts[goroutine->name] == "main" ? 1 : 3, goroutine->id};
    return {root.kind == v1::ROOT_KIND_GLOBAL ? 0 : 2, 0};
  }

  // Gives each root's name a branch. Returns the tops of each, with the best rank among them.
  std::vector<std::pair<Rank, std::vector<Node>>> plant_roots() {
    std::vector<std::pair<Rank, std::vector<Node>>> planted;
    std::map<std::pair<v1::RootKind, std::string>, std::pair<uint32_t, size_t>> known;  // The branch, and the index.
    for (const Node top : survey_.reach.tops) {
      const Names::Root root = survey_.names.root(top);
      const auto [entry, is_new] = known.try_emplace({root.kind, root.name}, branches_.size(), planted.size());
      const auto [branch, index] = entry->second;
      if (is_new) {
        v1::PathStep step;
        step.set_type(root.name);
        add(kNoBranch, kNoType, root.kind, step);
        planted.emplace_back(rank_of(top, root), std::vector<Node>());
      }
      survey_.branch_of[top] = graph_.is_object(top) ? child(branch, survey_.names.type_of(top), {}) : branch;
      planted[index].first = std::min(planted[index].first, rank_of(top, root));
      planted[index].second.push_back(top);
    }
    return planted;
  }

  void spread() {
    const auto prefetch = [&](Node target) {
      base::prefetch(&survey_.branch_of[target]);
      base::prefetch(graph_.shape_of.data() + std::min(target, graph_.objects()));
    };
    for (LargeArray<Node> level; !queue_.empty(); level.clear()) {
      level.swap(queue_);
      graph_.visit_all(level, prefetch, [&](Node source) { extend(source); });
    }
  }

  void follow(const Words& words) {
    for (const auto& [source, edge] : words) cross(source, edge);
    spread();
  }

  void extend(Node source) {
    for (const uint32_t edge : graph_.edges(source)) {
      if (graph_.borrowed[edge] || survey_.branch_of[graph_.targets[edge]] != kNoBranch) continue;
      if (survey_.reach.doubtful[edge]) {
        doubts_.emplace_back(source, edge);
      } else if (!graph_.is_object(source) && !graph_.owning[edge] &&
                 survey_.names.may_be_stale(source, graph_.places[edge])) {
        unsure_.emplace_back(source, edge);
      } else {
        cross(source, edge);
      }
    }
  }

  void cross(Node source, uint32_t edge) {
    const Node target = graph_.targets[edge];
    if (survey_.branch_of[target] != kNoBranch) return;
    const bool is_anonymous =
        graph_.is_object(source) && survey_.names.types()[survey_.names.type_of(source)].is_anonymous;
    uint32_t context = graph_.goroutine(source) != nullptr ? graph_.layout_of(source) : source;
    if (graph_.is_object(source)) context = is_anonymous ? 0 : graph_.shape_of[source];
    const Turn turn{survey_.branch_of[source],     context,
                    survey_.names.type_of(target), is_anonymous ? uint16_t{0} : graph_.places[edge],
                    survey_.reach.doubtful[edge],  graph_.owning[edge]};
    if (turns_.size() == kMaxRemembered) turns_.clear();
    const auto [entry, is_new] = turns_.try_emplace(turn);
    if (is_new) entry->second = take(turn, source);
    survey_.branch_of[target] = entry->second;
    queue_.push_back(target);
  }

  support::Storage storage_at(uint32_t branch) const {
    return branches_[branch].depth != 0 ? survey_.names.types()[branches_[branch].type].storage
                                        : support::Storage::none;
  }

  uint32_t take(const Turn& turn, Node source) {
    const Names::Type& type = survey_.names.types()[turn.type];
    const bool is_node = type.storage == support::Storage::node;
    const bool may_recur =
        !type.is_anonymous || is_node || branches_[turn.from].depth >= kDeepArrays ||
        (type.name == kMallocName && graph_.is_object(source) && survey_.names.type_of(source) == turn.type);
    uint32_t above = turn.from;
    for (; branches_[above].depth != 0; above = branches_[above].parent) {
      if (!may_recur || branches_[above].type != turn.type) continue;
      // That a container's nodes lead to each other goes without saying.
      if (!is_node) step_of(above).set_recursive(true);
      return above;
    }
    v1::PathStep step;
    if (branches_.size() >= kMaxBranches || branches_[turn.from].depth == kMaxDepth) {
      step.set_edge(" ...");
      return child(above, turn.type, step);
    }
    survey_.names.describe_edge(source, turn.place, step);
    if (turn.doubtful || turn.owning) step.set_may_be_stale(turn.doubtful);
    return is_node ? child_of_container(turn.from, turn.type, step) : child(turn.from, turn.type, step);
  }

  // Nodes hang from what has the container, with no arrays in between.
  uint32_t child_of_container(uint32_t parent, uint32_t type, v1::PathStep step) {
    for (; storage_at(parent) == support::Storage::array; parent = branches_[parent].parent) step = step_of(parent);
    // Several words of one container lead to its nodes, and each offset would make a path of its own.
    if (step.edge().starts_with('+')) step.clear_edge();
    step.clear_recursive();
    return child(parent, type, step);
  }

  uint32_t child(uint32_t parent, uint32_t type, v1::PathStep step) {
    const auto [entry, is_new] =
        children_.try_emplace({parent, type, step.edge(), step.may_be_stale()}, branches_.size());
    if (is_new) {
      step.set_type(survey_.names.types()[type].name);
      add(parent, type, analysis_.branches(static_cast<int>(parent)).root_kind(), step);
    }
    return entry->second;
  }

  Survey& survey_;
  const Graph& graph_;
  v1::HeapAnalysis& analysis_;
  std::vector<Branch> branches_;
  LargeArray<Node> queue_;
  Words unsure_;
  Words doubts_;
  std::map<std::tuple<uint32_t, uint32_t, std::string, bool>, uint32_t> children_;
  std::unordered_map<Turn, uint32_t, HashTurn> turns_;
};

}  // namespace

void trace_paths(Survey& survey, v1::HeapAnalysis& analysis) { PathTree(survey, analysis).grow(); }

}  // namespace tern::analysis
