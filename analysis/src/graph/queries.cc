// Questions about analyses that have been made: why a type is there, and what grew.
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "graph/names.h"
#include "sorting.h"
#include "tern/analysis/heap_graph.h"
#include "tern/support/display.h"
#include "tern/support/text.h"

namespace tern::analysis {
namespace {

using Branch = v1::HeapAnalysis::Branch;

constexpr size_t kMaxCandidatesShown = 8;
// To count as growing, a path must gain objects between every two snapshots, and this much in all.
constexpr int64_t kMinGrowth = 256 << 10;

int64_t change(uint64_t before, uint64_t after) { return static_cast<int64_t>(after - before); }

int64_t interval(const v1::HeapAnalysis& before, const v1::HeapAnalysis& after) {
  return change(before.heap().unix_ns(), after.heap().unix_ns());
}

bool is_root(const v1::HeapAnalysis& analysis, int branch) {
  return analysis.branches(branch).parent() == static_cast<uint32_t>(branch);
}

bool is_part(const std::string& type) { return type.starts_with(kMallocFrom); }

// The report splits them by site, and their branches are whole.
v1::HeapReport::Type all_malloc_blocks(const v1::HeapAnalysis& analysis) {
  v1::HeapReport::Type all;
  all.set_name(std::string(kMallocName));
  for (int i = 0; i < analysis.branches_size(); ++i) {
    const v1::PathStep& step = analysis.branches(i).step();
    if (is_root(analysis, i) || step.type() != kMallocName) continue;
    all.set_count(all.count() + step.count());
    all.set_bytes(all.bytes() + step.bytes());
    all.set_retained_bytes(all.retained_bytes() + step.retained_bytes());
  }
  uint64_t most = 0;
  for (const v1::HeapReport::Type& type : analysis.heap().types()) {
    if (!is_part(type.name()) || type.bytes() <= most) continue;
    most = type.bytes();
    all.set_site(type.site());
  }
  return all;
}

v1::HeapReport::Type find_type(const v1::HeapAnalysis& analysis, const std::string& text) {
  const v1::HeapReport& report = analysis.heap();
  const std::string wanted(support::trim(text));
  if (support::lower_case(wanted) == "malloc" || support::lower_case(wanted) == kMallocName) {
    if (v1::HeapReport::Type all = all_malloc_blocks(analysis); all.count() != 0) return all;
  }
  const auto contains = [&](const std::string& name) {
    return support::lower_case(name).find(support::lower_case(wanted)) != std::string::npos;
  };
  const std::function<bool(const std::string&)> tests[] = {
      [&](const std::string& name) { return name == wanted; },
      [&](const std::string& name) { return name.ends_with("::" + wanted) && !is_part(name); },
      [&](const std::string& name) { return is_part(name) && name.substr(kMallocFrom.size()) == wanted; },
      // A container's nodes have the name of its elements in their own.
      [&](const std::string& name) { return contains(name) && support::container_of(name).empty() && !is_part(name); },
      contains};
  for (const auto& matches : tests) {
    std::vector<const v1::HeapReport::Type*> found;
    for (const v1::HeapReport::Type& type : report.types()) {
      if (matches(type.name())) found.push_back(&type);
    }
    if (found.size() == 1) return *found[0];
    if (found.empty()) continue;
    std::string names;
    for (size_t i = 0; i < std::min(found.size(), kMaxCandidatesShown); ++i)
      names += (i == 0 ? "" : "; ") + found[i]->name();
    throw support::Error('"' + wanted + "\" matches " + std::to_string(found.size()) + " types; choose one: " + names);
  }
  throw support::Error("no live object has a type like \"" + wanted + "\"; `tern heap` lists the types");
}

bool starts_on_stack(const v1::HeapAnalysis& analysis, int branch) {
  const Branch& found = analysis.branches(branch);
  return (found.root_kind() == v1::ROOT_KIND_GOROUTINE || found.root_kind() == v1::ROOT_KIND_THREAD) &&
         !is_root(analysis, branch) && is_root(analysis, static_cast<int>(found.parent()));
}

// Finds the branches of one analysis in another.
class Counterparts {
 public:
  Counterparts(const v1::HeapAnalysis& from, const v1::HeapAnalysis& in) : in_(in) {
    const auto key = [](int parent, const Branch& branch) {
      return std::tuple(parent, branch.step().edge(), branch.step().type(), branch.step().may_be_stale());
    };
    std::map<std::tuple<int, std::string, std::string, bool>, int> known;
    // A word on a stack goes by the line that its frame has reached, which moves on. By root and type, the largest.
    std::map<std::pair<int, std::string>, int> on_stacks;
    for (int i = 0; i < in.branches_size(); ++i) {
      if (starts_on_stack(in, i)) {
        int& largest = on_stacks.try_emplace({in.branches(i).parent(), in.branches(i).step().type()}, i).first->second;
        if (in.branches(i).step().bytes() > in.branches(largest).step().bytes()) largest = i;
      }
      known[key(is_root(in, i) ? kAbove : static_cast<int>(in.branches(i).parent()), in.branches(i))] = i;
    }
    for (int i = 0; i < from.branches_size(); ++i) {
      const auto found =
          known.find(key(is_root(from, i) ? kAbove : indexes_[from.branches(i).parent()], from.branches(i)));
      indexes_.push_back(found != known.end() ? found->second : kMissing);
      if (found != known.end() || !starts_on_stack(from, i)) continue;
      const auto moved = on_stacks.find({indexes_[from.branches(i).parent()], from.branches(i).step().type()});
      if (moved != on_stacks.end()) indexes_.back() = moved->second;
    }
  }

  // Empty if there is none.
  const v1::PathStep& of(int branch) const {
    return indexes_[branch] == kMissing ? v1::PathStep::default_instance() : in_.branches(indexes_[branch]).step();
  }

 private:
  static constexpr int kAbove = -1, kMissing = -2;

  const v1::HeapAnalysis& in_;
  std::vector<int> indexes_;
};

// `measure(row)` gives a count and bytes.
template <typename Rows, typename Measure>
void compare(const Rows& before, const Rows& after, google::protobuf::RepeatedPtrField<v1::HeapDiff::Change>& changes,
             Measure measure) {
  using Amount = std::pair<uint64_t, uint64_t>;
  std::map<std::string, std::pair<Amount, Amount>> rows;
  for (const auto& row : before) rows[row.name()].first = measure(row);
  for (const auto& row : after) rows[row.name()].second = measure(row);
  for (const auto& [name, amounts] : rows) {
    const auto& [earlier, later] = amounts;
    if (earlier == later) continue;
    v1::HeapDiff::Change& row = *changes.Add();
    row.set_name(name);
    row.set_count(later.first);
    row.set_bytes(later.second);
    row.set_count_growth(change(earlier.first, later.first));
    row.set_bytes_growth(change(earlier.second, later.second));
  }
  sort_down(changes, [](const auto& row) { return row.bytes_growth(); });
}

std::string group_key(const v1::GoroutineReport::Group& group) {
  std::string key = goroutine_root_name(group.name(), group.spawn_site()) + '\n' + group.status();
  for (const v1::SourceLine& line : group.stack()) key += '\n' + show_line(line);
  return key;
}

// To follow the name of where it starts.
std::string show_edge(const v1::PathStep& step) { return (step.edge().starts_with("in ") ? ", " : "") + step.edge(); }

// A container on a path.
struct Holder {
  std::string member;
  std::string type;
};

// Debug information gives the type of any member. Without it, a standard container's nodes still give theirs.
Holder holder_at(const v1::HeapPath& path, int index) {
  const v1::PathStep& step = path.steps(index);
  if (const size_t local = step.edge().find(kLocal); index == 0 && local != std::string::npos) {
    const std::string function = step.edge().substr(0, local).substr(std::min(local, std::string_view("in ").size()));
    return {step.edge().substr(local + kLocal.size()) + ", a local of " + function, step.edge_type()};
  }
  return {(index == 0 ? path.root() : path.steps(index - 1).type()) + show_edge(step),
          step.edge_type().empty() ? std::string(support::container_of(step.type())) : step.edge_type()};
}

// The map, if the path goes from a global straight through one, perhaps by way of the object that it is a member of.
std::optional<Holder> global_map_on(const v1::HeapPath& path) {
  if (path.root_kind() != v1::ROOT_KIND_GLOBAL) return std::nullopt;
  for (int i = 0; i < std::min(path.steps_size(), 2); ++i) {
    Holder holder = holder_at(path, i);
    if (support::lower_case(holder.type.substr(0, holder.type.find('<'))).ends_with("map")) return holder;
  }
  return std::nullopt;
}

// The standard container, if the path ends at its nodes or at what they hold.
std::optional<Holder> last_container_on(const v1::HeapPath& path) {
  for (int i = path.steps_size() - 1; i >= std::max(path.steps_size() - 2, 0); --i) {
    if (!support::container_of(path.steps(i).type()).empty()) return holder_at(path, i);
  }
  return std::nullopt;
}

// The last member or local that has a name, and is no mere link between the objects.
std::optional<Holder> last_member_on(const v1::HeapPath& path) {
  for (int i = path.steps_size() - 1; i >= 0; --i) {
    const v1::PathStep& step = path.steps(i);
    if (step.edge().starts_with('.') || step.edge().find(kLocal) != std::string::npos) return holder_at(path, i);
  }
  return std::nullopt;
}

v1::Finding describe_growth(const v1::HeapPath& path, const std::vector<uint64_t>& counts, int64_t grown,
                            int64_t span) {
  v1::Finding finding;
  const v1::PathStep& step = *path.steps().rbegin();
  const std::optional<Holder> map = global_map_on(path);
  const std::optional<Holder> container = map ? map : last_container_on(path);
  const std::optional<Holder> holder = container ? container : last_member_on(path);
  const std::string what =
      step.type() == kMallocName && !step.site().empty() ? "Memory from " + step.site() : step.type();
  const std::string rate = support::show_bytes(grown) + " in " + support::show_time(span);
  finding.set_kind(map ? v1::Finding::GROWING_GLOBAL_MAP : v1::Finding::GROWING_TYPE);
  finding.set_severity(v1::Finding::WARNING);
  finding.set_bytes(std::max(step.retained_bytes(), step.bytes()));
  finding.set_type(step.type());
  finding.set_root(path.root());
  finding.set_site(step.site());
  if (holder) finding.set_member(holder->member);
  if (map) {
    finding.set_summary("The global map " + finding.member() + " only grows: " + rate + ", of " + step.type() + '.');
    finding.set_next_step(
        "Erase its entries when they are done with, or bound it with an expiry or a size. A cache that is still "
        "filling looks the same.");
  } else {
    // Of malloc's blocks, only the member's type tells the container.
    const bool in_container = container || (holder && step.type() == kMallocName && holder->type.starts_with("std::") &&
                                            holder->type.find("_ptr<") == std::string::npos);
    const bool by_member =
        holder && path.root_kind() != v1::ROOT_KIND_GLOBAL && !holder->member.starts_with(path.root());
    finding.set_summary(what + " keeps growing" + (holder && in_container ? " in a " + holder->type : "") +
                        ", held by " + (holder && by_member ? holder->member : path.root()) + ": " + rate + '.');
    finding.set_next_step(
        "Find what should let them go; `tern why` shows the paths. A service that is still warming up looks the "
        "same.");
  }
  std::string series;
  for (const uint64_t count : counts) series += (series.empty() ? "" : ", ") + std::to_string(count);
  finding.add_evidence("objects in each snapshot: " + series + "; they now retain " +
                       support::show_bytes(finding.bytes()));
  finding.add_evidence("held by " + show_path(path));
  return finding;
}

// By branch of the last analysis: the bytes gained, or zero unless it grew every time.
std::vector<int64_t> steady_growth(const v1::HeapAnalysis& last, std::span<const Counterparts> series) {
  std::vector<int64_t> grown(last.branches_size());
  for (int i = 0; i < last.branches_size(); ++i) {
    const auto stalls = [i](const Counterparts& a, const Counterparts& b) {
      return a.of(i).count() >= b.of(i).count();
    };
    if (std::ranges::adjacent_find(series, stalls) != series.end()) continue;
    const v1::PathStep& first = series.front().of(i);
    const v1::PathStep& step = last.branches(i).step();
    if (step.bytes() > first.bytes())
      grown[i] = std::max(change(first.bytes(), step.bytes()), change(first.retained_bytes(), step.retained_bytes()));
  }
  return grown;
}

// One finding for each place where growth starts: the first named type below it, or else the arrays or blocks.
void add_growth(const std::vector<const v1::HeapAnalysis*>& analyses, std::vector<v1::Finding>& findings) {
  const v1::HeapAnalysis& last = *analyses.back();
  std::vector<Counterparts> series;
  series.reserve(analyses.size());
  for (const v1::HeapAnalysis* analysis : analyses) series.emplace_back(last, *analysis);
  const std::vector<int64_t> grown = steady_growth(last, series);

  std::map<int, int> chosen;  // By the branch where the growth starts.
  std::vector<int> origin(grown.size(), -1);
  for (int i = 0; i < last.branches_size(); ++i) {
    origin[i] = origin[last.branches(i).parent()];
    if (grown[i] < kMinGrowth || is_part(last.branches(i).step().type())) continue;
    if (origin[i] < 0) origin[i] = i;
    int& best = chosen.try_emplace(origin[i], i).first->second;
    if (is_anonymous_type(last.branches(best).step().type()) && !is_anonymous_type(last.branches(i).step().type()))
      best = i;
  }

  std::set<std::string> explained;
  for (const v1::Finding& finding : findings) {
    if (finding.kind() == v1::Finding::LEAKED_GOROUTINES) explained.insert(finding.root());
  }
  for (const auto& [start, branch] : chosen) {
    const v1::HeapPath path = path_to(last, branch);
    if (path.root_kind() == v1::ROOT_KIND_UNREACHED_MALLOC || path.root_kind() == v1::ROOT_KIND_CYCLE ||
        explained.contains(path.root()))
      continue;
    std::vector<uint64_t> counts;
    counts.reserve(series.size());
    for (const Counterparts& counterparts : series) counts.push_back(counterparts.of(branch).count());
    findings.push_back(describe_growth(path, counts, grown[start], interval(*analyses.front(), last)));
  }
}

}  // namespace

v1::HeapPath path_to(const v1::HeapAnalysis& analysis, uint32_t branch) {
  v1::HeapPath path;
  auto at = static_cast<int>(branch);
  for (; !is_root(analysis, at); at = static_cast<int>(analysis.branches(at).parent()))
    *path.add_steps() = analysis.branches(at).step();
  std::reverse(path.mutable_steps()->pointer_begin(), path.mutable_steps()->pointer_end());
  path.set_root_kind(analysis.branches(at).root_kind());
  path.set_root(analysis.branches(at).step().type());
  return path;
}

std::string show_path(const v1::HeapPath& path) {
  std::string text = path.root();
  for (const v1::PathStep& step : path.steps()) {
    text += show_edge(step) + (step.may_be_stale() ? " (may be stale)" : "") + " -> " + step.type();
  }
  return text;
}

v1::WhyReport why(const v1::HeapAnalysis& analysis, const std::string& type, size_t max_paths) {
  v1::WhyReport report;
  *report.mutable_process() = analysis.heap().process();
  *report.mutable_notes() = analysis.heap().notes();
  *report.mutable_type() = find_type(analysis, type);
  std::vector<int> branches;
  for (int i = 0; i < analysis.branches_size(); ++i) {
    if (!is_root(analysis, i) && analysis.branches(i).step().type() == report.type().name()) branches.push_back(i);
  }
  std::ranges::sort(branches, std::greater(), [&](int i) {
    const v1::PathStep& step = analysis.branches(i).step();
    return std::pair(std::max(step.retained_bytes(), step.bytes()), -i);
  });
  for (const int branch : branches | std::views::take(std::min(max_paths, branches.size())))
    *report.add_paths() = path_to(analysis, branch);
  // A path with no sample of its own still ends at a line, if the type's objects have one.
  for (v1::HeapPath& path : *report.mutable_paths()) {
    v1::PathStep& last = *path.mutable_steps()->rbegin();
    if (last.site().empty() && !is_anonymous_type(last.type())) last.set_site(report.type().site());
  }
  report.set_omitted_paths(branches.size() - report.paths_size());
  return report;
}

v1::HeapDiff diff(const v1::HeapAnalysis& before, const v1::HeapAnalysis& after) {
  v1::HeapDiff result;
  *result.mutable_process() = after.heap().process();
  *result.mutable_notes() = after.heap().notes();
  result.set_interval_ns(interval(before, after));
  result.set_objects_growth(change(before.heap().objects(), after.heap().objects()));
  result.set_bytes_growth(change(before.heap().bytes(), after.heap().bytes()));
  if (before.heap().process().instance() != after.heap().process().instance())
    result.add_notes("the snapshots are of different runs");
  if (result.interval_ns() < 0) result.add_notes("the first snapshot is the later one, so growth shows as shrinking");
  compare(before.heap().types(), after.heap().types(), *result.mutable_types(),
          [](const auto& type) { return std::pair(type.count(), type.bytes()); });
  compare(before.heap().roots(), after.heap().roots(), *result.mutable_roots(),
          [](const auto& root) { return std::pair(root.retained_objects(), root.retained_bytes()); });

  const Counterparts earlier(after, before);
  std::unordered_map<std::string, std::pair<int64_t, int>> holders;
  for (int i = 0; i < after.branches_size(); ++i) {
    const v1::PathStep& step = after.branches(i).step();
    if (!is_root(after, i))
      holders[step.type()] = std::max(holders[step.type()], std::pair(change(earlier.of(i).bytes(), step.bytes()), i));
  }
  for (v1::HeapDiff::Change& type : *result.mutable_types()) {
    if (type.bytes_growth() > 0) *type.mutable_holder() = path_to(after, holders[type.name()].second);
  }
  return result;
}

v1::GoroutineReport goroutine_growth(const v1::HeapAnalysis& before, const v1::HeapAnalysis& after) {
  v1::GoroutineReport report = after.goroutines();
  report.set_interval_ns(interval(before, after));
  // Two calls on one line make two groups with one key.
  std::unordered_map<std::string, int64_t> growth;
  for (const auto& group : before.goroutines().groups())
    growth[group_key(group)] -= static_cast<int64_t>(group.count());
  for (const auto& group : report.groups()) growth[group_key(group)] += static_cast<int64_t>(group.count());
  for (auto& group : *report.mutable_groups()) group.set_growth(std::exchange(growth[group_key(group)], 0));
  return report;
}

v1::History history_of(std::span<const v1::HeapAnalysis> oldest_first) {
  v1::History history;
  for (const v1::HeapAnalysis& analysis : oldest_first) {
    *history.mutable_process() = analysis.heap().process();
    *history.add_samples() = analysis.sample();
  }
  return history;
}

std::vector<v1::Finding> heap_findings(std::span<const v1::HeapAnalysis> oldest_first) {
  std::vector<const v1::HeapAnalysis*> pointers;
  for (const v1::HeapAnalysis& analysis : oldest_first) pointers.push_back(&analysis);
  return heap_findings(pointers);
}

std::vector<v1::Finding> heap_findings(const std::vector<const v1::HeapAnalysis*>& oldest_first) {
  if (oldest_first.empty()) return {};
  std::vector<v1::Finding> findings(oldest_first.back()->findings().begin(), oldest_first.back()->findings().end());
  if (oldest_first.size() >= kMinSnapshotsForGrowth) add_growth(oldest_first, findings);
  return findings;
}

}  // namespace tern::analysis
