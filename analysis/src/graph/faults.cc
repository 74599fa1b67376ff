// The doctor's findings that one snapshot shows.
#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "graph/survey.h"
#include "tern/analysis/heap_graph.h"
#include "tern/support/display.h"

namespace tern::analysis {
namespace {

using support::show_bytes;
using support::show_count;

// A thread that is not attached runs on during the snapshot, and may hold a few blocks in its registers alone.
constexpr uint64_t kMinLostBytes = uint64_t{256} << 10;
constexpr uint64_t kMinWastedBytes = uint64_t{1} << 20;
// How many times larger than need be an array or a pooled item must be.
constexpr uint64_t kWasteFactor = 16;
constexpr uint64_t kGuessedElementBytes = 64;
constexpr size_t kMaxCycleSearch = 1 << 18;
constexpr size_t kMaxCycleTypes = 32;
// Fewer objects than this are no queue's history, however large they are.
constexpr uint64_t kMinStaleObjects = 1000;

// What lets the collector see through `member`. Its `type` is empty without debug information.
std::string replacement_for(const std::string& member, std::string_view type) {
  const auto has = [&](std::string_view part) { return type.find(part) != std::string_view::npos; };
  // A container of these needs no more than that, as its arguments then name one of Tern's types.
  if (has("std::function<")) return "Use tern::Function in place of std::function in " + member;
  if (has("std::unique_ptr<")) return "Use tern::Ptr in place of std::unique_ptr in " + member;
  if (has("std::shared_ptr<")) return "Use tern::Ptr in place of std::shared_ptr in " + member;
  if (has("std::any")) return "Use a std::variant in place of std::any in " + member;
  const std::string_view name = type.substr(0, type.find('<'));
  for (const std::string_view container : {"vector", "deque", "list", "set", "map"}) {
    if (name.ends_with(container)) return "Give " + member + " a tern::Allocator";
  }
  return "Give the container in " + member + " a tern::Allocator, or use tern::Function or tern::Ptr there";
}

struct Tally {
  uint64_t count = 0;
  uint64_t bytes = 0;
};

class Faults {
 public:
  Faults(const Survey& survey, v1::HeapAnalysis& analysis)
      : survey_(survey), graph_(survey.graph), names_(survey.names), analysis_(analysis) {}

  void leaked_goroutines() {
    for (const v1::GoroutineReport::Group& group : analysis_.goroutines().groups()) {
      // A select with no cases is how a goroutine says that it means to wait for ever.
      if (group.leaked() == 0 || group.status() == "select (no cases)") continue;
      const uint64_t held = (group.retained_bytes() + group.stack_bytes()) / group.count() * group.leaked();
      v1::Finding& finding = add(v1::Finding::LEAKED_GOROUTINES, held);
      finding.set_root(goroutine_root_name(group.name(), group.spawn_site()));
      finding.set_summary(show_count(group.leaked(), "goroutine") + " started by " + show_line(group.spawn_site()) +
                          (group.leaked() == 1 ? " seems" : " seem") + " to have leaked.");
      finding.add_evidence("in " + group.status() + (group.stack().empty() ? "" : " at " + show_line(group.stack(0))) +
                           ", on something to which no running code was seen to point");
      finding.add_evidence("they hold " + show_bytes(held));
      finding.set_next_step(
          "Give the wait a way out: a buffered channel, a close, or a select on a context. `tern goroutines --leaked` "
          "shows the stacks.");
    }
  }

  void cycles() {
    std::map<uint32_t, std::pair<Node, Tally>> by_type;
    for (const Node orphan : survey_.reach.orphans) {
      if (graph_.is_malloc(orphan) || (by_type.size() == kMaxCycleTypes && !by_type.contains(names_.type_of(orphan))))
        continue;
      Tally& tally = by_type.try_emplace(names_.type_of(orphan), orphan, Tally{}).first->second.second;
      ++tally.count;
      tally.bytes += survey_.dominators.retained[orphan];
    }
    for (const auto& [type, group] : by_type) {
      const auto& [example, tally] = group;
      v1::Finding& finding = add(v1::Finding::STD_CONTAINER_CYCLE, tally.bytes);
      finding.set_root(names_.root(example).name);
      finding.set_type(names_.type_name(example));
      v1::PathStep step;
      if (const auto link = link_to_malloc(example)) {
        finding.set_type(names_.type_name(link->first));
        names_.describe_edge(link->first, graph_.places[link->second], step);
        finding.set_member(finding.type() + step.edge());
      }
      const std::string member = finding.member().empty() ? "a member of " + finding.type() : finding.member();
      finding.set_summary("A cycle through " + member + " keeps " + show_bytes(tally.bytes) + " that nothing uses.");
      finding.add_evidence(show_count(tally.count, "cycle") + " that no root reaches");
      finding.add_evidence(member + (step.edge_type().empty() ? "" : ", a " + step.edge_type() + ",") +
                           " keeps its Ptrs in malloc's blocks, where they are roots");
      finding.set_next_step(replacement_for(member, step.edge_type()) + ", or hold Weak in it.");
    }
  }

  void lost_blocks() {
    Tally lost;
    for (const Node orphan : survey_.reach.orphans) {
      if (!graph_.is_malloc(orphan)) continue;
      ++lost.count;
      lost.bytes += survey_.dominators.retained[orphan];
    }
    if (lost.bytes < kMinLostBytes) return;
    v1::Finding& finding = add(v1::Finding::UNREACHABLE_MALLOC, lost.bytes);
    finding.set_type(std::string(kMallocName));
    finding.set_summary("Nothing points at " + show_count(lost.count, "malloc block") + ", which keep " +
                        show_bytes(lost.bytes) + '.');
    finding.set_root(std::string(kLostBlocksName));
    SiteTally sites;
    for (const Graph::Site& site : graph_.sites) {
      if (!survey_.is_live(site.object) || branch_of(site.object).root_kind() != v1::ROOT_KIND_UNREACHED_MALLOC)
        continue;
      sites.add(survey_, site);
    }
    if (const std::string most = sites.largest(); !most.empty()) {
      finding.set_site(most);
      finding.set_root("allocated by " + most);
      finding.add_evidence(show_count(sites.samples_of(most), "sampled block") + ' ' + finding.root());
    } else {
      finding.add_evidence("none of them was sampled; GODEBUG=memprofilerate=4096 would show where they are allocated");
    }
    finding.set_next_step(
        "Free them, or give them to a std::unique_ptr. They are no leak if only the kernel or an encoded pointer "
        "refers to them.");
  }

  // An array is pinned if every edge to it is a window, and they come to a small part of it.
  void pinned_arrays() {
    struct Array {
      uint64_t seen = 0;
      uint64_t edges = 0;
      const Graph::Window* example = nullptr;
    };
    std::unordered_map<Node, Array> arrays;
    std::vector<bool> has_window(graph_.nodes());
    for (const Graph::Window& window : graph_.windows) {
      if (!survey_.is_live(window.source) || graph_.borrowed[window.edge] || graph_.goroutine(window.source) != nullptr)
        continue;
      const v1::SnapshotInfo::Member* const member = names_.member(window.source, graph_.places[window.edge]);
      const uint64_t element = member != nullptr ? member->element_bytes() : 0;
      // Any other container points at its array's start.
      if (element == 0 && (window.bits & proto::snapshot::Edge::kInterior) == 0) continue;
      Array& array = arrays[graph_.targets[window.edge]];
      array.seen += (element != 0 ? element : kGuessedElementBytes) << window.bits % 64;
      ++array.edges;
      array.example = &window;
      has_window[graph_.targets[window.edge]] = true;
    }
    for (Node node = 0; node < graph_.nodes() && !arrays.empty(); ++node) {
      for (const uint32_t edge : graph_.edges(node)) {
        if (has_window[graph_.targets[edge]] && survey_.is_live(node) && !graph_.borrowed[edge])
          --arrays[graph_.targets[edge]].edges;
      }
    }
    struct Pins {
      Tally arrays;
      uint64_t seen = 0;
      const Graph::Window* example = nullptr;
    };
    std::map<uint32_t, Pins> by_branch;
    for (const auto& [node, array] : arrays) {
      if (array.edges != 0 || array.seen > graph_.size(node) / kWasteFactor) continue;
      if (!names_.types()[names_.type_of(node)].is_anonymous) continue;
      Pins& pins = by_branch[survey_.branch_of[node]];
      pins = {{pins.arrays.count + 1, pins.arrays.bytes + graph_.size(node)}, pins.seen + array.seen, array.example};
    }
    for (const auto& [branch, pins] : by_branch) {
      if (pins.arrays.bytes < kMinWastedBytes) continue;
      v1::Finding& finding = add(v1::Finding::SLICE_PINS_ARRAY, pins.arrays.bytes);
      const v1::HeapPath path = path_to(analysis_, branch);
      const Node source = pins.example->source;
      v1::PathStep step;
      names_.describe_edge(source, graph_.places[pins.example->edge], step);
      finding.set_root(path.root());
      finding.set_type(names_.type_name(graph_.is_object(source) ? source : graph_.targets[pins.example->edge]));
      finding.set_member((graph_.is_object(source) ? finding.type() : names_.root(source).name) + step.edge());
      finding.set_summary(finding.member() + " pins " + show_bytes(pins.arrays.bytes) +
                          " of arrays, and shows at most " + show_bytes(pins.seen) + " of them.");
      finding.add_evidence(show_count(pins.arrays.count, "array") + ", held by " + show_path(path));
      finding.set_next_step("Store a clone() of the Slice or String in " + finding.member() +
                            ", so that the large array can go.");
    }
  }

  void oversized_pools() {
    std::vector<bool> seen(graph_.objects());
    std::vector<bool> is_pool;
    for (const Names::Type& type : names_.types()) is_pool.push_back(type.name == support::kPoolName);
    for (Node pool = 0; pool < graph_.objects(); ++pool) {
      if (!is_pool[names_.type_of(pool)] || !survey_.is_live(pool)) continue;
      std::vector<Node> items;
      for (std::vector<Node> pending{pool}; !pending.empty();) {
        const Node node = pending.back();
        pending.pop_back();
        for (const uint32_t edge : graph_.edges(node)) {
          const Node target = graph_.targets[edge];
          if (graph_.borrowed[edge] || seen[target] || is_pool[names_.type_of(target)]) continue;
          seen[target] = true;
          (names_.types()[names_.type_of(target)].is_anonymous ? pending : items).push_back(target);
        }
      }
      judge_pool(pool, items);
    }
  }

  // What has left a queue still leads to what is in it. A goroutine's own list does not lead to objects that others
  // have.
  void stale_words() {
    std::unordered_set<Node> seen;
    std::map<std::pair<std::string, std::string>, v1::Finding*> known;  // By goroutine and frame.
    for (Node holder = graph_.objects(); graph_.goroutine(holder) != nullptr; ++holder) {
      for (const uint32_t edge : graph_.edges(holder)) {
        const Node first = graph_.targets[edge];
        if (graph_.borrowed[edge] || survey_.dominators.immediate[first] != holder) continue;
        const uint64_t bytes = survey_.dominators.retained[first];
        if (bytes < kMinWastedBytes || !seen.insert(first).second) continue;
        v1::PathStep step;
        names_.describe_edge(holder, graph_.places[edge], step);
        // No word keeps a malloc block, and a local container keeps its nodes on purpose.
        const bool is_meant = step.edge() == kInClosure || graph_.is_malloc(first) ||
                              (!step.may_be_stale() && names_.types()[names_.type_of(first)].is_anonymous);
        const uint64_t count = !is_meant ? objects_before_shared_ones(first) : 0;
        if (count < kMinStaleObjects) continue;
        v1::Finding*& finding = known[{names_.root(holder).name, step.edge()}];
        if (finding == nullptr) {
          finding = &add(v1::Finding::STALE_STACK_WORD, 0);
          finding->set_root(names_.root(holder).name);
          finding->set_type(names_.type_name(first));
          finding->add_evidence("goroutine " + std::to_string(graph_.goroutine(holder)->id) + " alone reaches " +
                                show_count(count, "such object") + ", which lead on to others that are in use");
          finding->set_next_step("Clear the links of a " + finding->type() +
                                 " when it leaves its list, or reset that frame's Ptr to it before waiting.");
        }
        finding->set_bytes(finding->bytes() + bytes);
        finding->set_summary("A word " + step.edge() + (step.edge_type().empty() ? "" : ",") + " on the stack of " +
                             finding->root() + " keeps " + show_bytes(finding->bytes()) + " of old " + finding->type() +
                             " objects.");
      }
    }
  }

 private:
  // How many objects of its type `first` retains through each other. Zero unless one leads to a shared one of the type.
  uint64_t objects_before_shared_ones(Node first) const {
    uint64_t count = 0;
    bool leads_on = false;
    std::vector<Node> children;
    for (std::vector<Node> pending{first}; !pending.empty(); ++count, children.clear()) {
      const Node node = pending.back();
      pending.pop_back();
      for (const uint32_t edge : graph_.edges(node)) {
        const Node target = graph_.targets[edge];
        if (graph_.borrowed[edge] || names_.type_of(target) != names_.type_of(first)) continue;
        if (survey_.dominators.immediate[target] == node) children.push_back(target);
        leads_on = leads_on || survey_.dominators.immediate[target] == Dominators::kShared;
      }
      std::ranges::sort(children);
      pending.insert(pending.end(), children.begin(), std::ranges::unique(children).begin());
    }
    return leads_on ? count : 0;
  }

  const v1::HeapAnalysis::Branch& branch_of(Node node) const {
    return analysis_.branches(static_cast<int>(survey_.branch_of[node]));
  }

  v1::Finding& add(v1::Finding::Kind kind, uint64_t at_stake) {
    v1::Finding& finding = *analysis_.add_findings();
    finding.set_kind(kind);
    finding.set_severity(v1::Finding::WARNING);
    finding.set_bytes(at_stake);
    return finding;
  }

  // On a shortest cycle through `start`: an object, and its edge to a malloc block.
  std::optional<std::pair<Node, uint32_t>> link_to_malloc(Node start) const {
    using Link = std::optional<std::pair<Node, uint32_t>>;
    std::deque<std::pair<Node, Link>> queue{{start, {}}};
    std::unordered_set<uint64_t> seen;  // Nodes, and whether the way there had a link.
    for (; !queue.empty() && seen.size() < kMaxCycleSearch; queue.pop_front()) {
      const auto [node, earlier] = queue.front();
      for (const uint32_t edge : graph_.edges(node)) {
        const Node target = graph_.targets[edge];
        if (graph_.borrowed[edge] || branch_of(target).root_kind() != v1::ROOT_KIND_CYCLE) continue;
        const Link link = !earlier && graph_.is_malloc(target) ? Link({node, edge}) : earlier;
        if (target == start && link) return link;
        if (seen.insert(uint64_t{target} * 2 + (link ? 1 : 0)).second) queue.emplace_back(target, link);
      }
    }
    return std::nullopt;
  }

  void judge_pool(Node pool, const std::vector<Node>& items) {
    const auto retained = [&](Node item) { return survey_.dominators.retained[item]; };
    if (items.empty()) return;
    const auto [smallest, largest] = std::ranges::minmax(items, {}, retained);
    Tally oversized;
    for (const Node item : items) {
      if (retained(item) >= kMinWastedBytes && retained(item) / kWasteFactor >= retained(smallest)) {
        oversized = {oversized.count + 1, oversized.bytes + retained(item)};
      }
    }
    if (oversized.count == 0) return;
    v1::Finding& finding = add(v1::Finding::OVERSIZED_POOL_ITEMS, oversized.bytes);
    const v1::HeapPath path = path_to(analysis_, survey_.branch_of[pool]);
    finding.set_type(names_.type_name(largest));
    finding.set_root(path.root());
    finding.set_summary("A pool of " + finding.type() + " under " + path.root() + " keeps " +
                        show_bytes(oversized.bytes) + " in " + show_count(oversized.count, "oversized item") + '.');
    finding.add_evidence("its " + std::to_string(items.size()) + " items retain from " +
                         show_bytes(retained(smallest)) + " to " + show_bytes(retained(largest)) + " each");
    finding.add_evidence("held by " + show_path(path));
    finding.set_next_step(
        "Do not put() an item that has grown past a usual size. While small requests reuse it, it is never idle and "
        "never dropped.");
  }

  const Survey& survey_;
  const Graph& graph_;
  const Names& names_;
  v1::HeapAnalysis& analysis_;
};

}  // namespace

void find_faults(const Survey& survey, v1::HeapAnalysis& analysis) {
  Faults faults(survey, analysis);
  faults.leaked_goroutines();
  faults.cycles();
  faults.lost_blocks();
  faults.pinned_arrays();
  faults.oversized_pools();
  faults.stale_words();
}

}  // namespace tern::analysis
