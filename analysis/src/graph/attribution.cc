// Only a sampled block knows its site. The blocks of one size on one path nearly always come from the same few lines,
// so the others are shared out among those lines as the samples' weights say.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/dominator_tree.h"
#include "graph/survey.h"

namespace tern::analysis {
namespace {

using Label = uint16_t;  // Indexes the sites.
constexpr Label kUnlabelled = 0;

struct Amount {
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t retained = 0;
};

class Labels {
 public:
  explicit Labels(const Survey& survey) : survey_(survey), graph_(survey.graph) {
    const auto& types = survey.names.types();
    plain_ = static_cast<uint32_t>(std::ranges::find(types, kMallocName, &Names::Type::name) - types.begin());
    for (const Graph::Site& sample : graph_.sites) {
      if (is_plain(sample.object)) add(sample);
    }
    if (labels_.empty()) return;
    for (Node object = 0; object < graph_.objects(); ++object) {
      if (!is_plain(object) || labels_[object] != kUnlabelled) continue;
      if (const auto group = groups_.find(group_of(object)); group != groups_.end())
        labels_[object] = group->second.next();
    }
  }

  const std::string& site(Label label) const { return sites_[label]; }

  // By branch and label. As for a type, a block's retained bytes count unless one with its label retains it.
  std::map<std::pair<uint32_t, Label>, Amount> count() const {
    std::map<std::pair<uint32_t, Label>, Amount> amounts;
    if (labels_.empty()) return amounts;
    const DominatorTree tree(survey_.dominators.immediate);
    std::vector<uint32_t> open(sites_.size());
    const auto enter = [&](Node node) {
      if (!is_plain(node)) return;
      Amount& amount = amounts[{survey_.branch_of[node], labels_[node]}];
      ++amount.count;
      amount.bytes += graph_.size(node);
      if (open[labels_[node]]++ == 0) amount.retained += survey_.dominators.retained[node];
    };
    for (Node top = 0; top < graph_.nodes(); ++top) {
      if (survey_.dominators.immediate[top] != Dominators::kShared) continue;
      tree.walk(top, enter, [&](Node node) {
        if (is_plain(node)) --open[labels_[node]];
      });
    }
    return amounts;
  }

 private:
  struct Group {
    // Steps of the golden ratio cover the shares evenly, however few are taken.
    Label next() {
      if (shares.empty()) return kUnlabelled;
      position += 0.6180339887498949;
      position -= static_cast<int>(position);
      const auto share = std::ranges::lower_bound(shares, position * shares.back().first, {}, &Share::first);
      return share->second;
    }

    using Share = std::pair<double, Label>;  // The running total of weights.
    std::vector<Share> shares;
    double position = 0;
  };

  bool is_plain(Node node) const {
    return graph_.is_object(node) && survey_.names.type_of(node) == plain_ && survey_.is_live(node);
  }
  uint64_t group_of(Node object) const { return uint64_t{survey_.branch_of[object]} << 32 | graph_.shape_of[object]; }

  void add(const Graph::Site& sample) {
    const std::string& name = survey_.names.site(sample.stack);
    if (sites_.size() > UINT16_MAX && !known_.contains(name)) return;
    const auto [entry, is_new] = known_.try_emplace(name, sites_.size());
    if (is_new) sites_.push_back(name);
    if (labels_.empty()) labels_.assign(graph_.objects(), kUnlabelled);
    labels_[sample.object] = entry->second;
    std::vector<Group::Share>& shares = groups_[group_of(sample.object)].shares;
    if (sample.weight > 1)
      shares.emplace_back((shares.empty() ? 0 : shares.back().first) + sample.weight - 1, entry->second);
  }

  const Survey& survey_;
  const Graph& graph_;
  uint32_t plain_;
  std::vector<std::string> sites_{""};
  std::unordered_map<std::string, Label> known_;
  std::unordered_map<uint64_t, Group> groups_;
  LargeArray<Label> labels_;
};

template <typename Row>
void set_amount(Row& row, const Amount& amount) {
  row.set_count(amount.count);
  row.set_bytes(amount.bytes);
  row.set_retained_bytes(amount.retained);
}

void split_malloc_blocks(const Survey& survey, v1::HeapAnalysis& analysis) {
  const Labels labels(survey);
  std::map<Label, Amount> totals;
  for (const auto& [key, amount] : labels.count()) {
    const auto [whole, label] = key;
    Amount& total = totals[label];
    total = {total.count + amount.count, total.bytes + amount.bytes, total.retained + amount.retained};
    if (label == kUnlabelled) continue;
    v1::HeapAnalysis::Branch part = analysis.branches(static_cast<int>(whole));
    part.mutable_step()->set_type(std::string(kMallocFrom) + labels.site(label));
    part.mutable_step()->set_site(labels.site(label));
    set_amount(*part.mutable_step(), amount);
    *analysis.add_branches() = std::move(part);
  }
  if (totals.empty()) return;
  auto& types = *analysis.mutable_heap()->mutable_types();
  types.erase(std::find_if(types.begin(), types.end(), [](const auto& type) { return type.name() == kMallocName; }));
  for (const auto& [label, total] : totals) {
    v1::HeapReport::Type& row = *types.Add();
    row.set_name(label == kUnlabelled ? std::string(kMallocName) : std::string(kMallocFrom) + labels.site(label));
    row.set_site(labels.site(label));
    set_amount(row, total);
    // What the rest lead to has rows of its own, and would put this one, which names nothing, above them.
    if (label == kUnlabelled) row.set_retained_bytes(total.bytes);
  }
}

}  // namespace

void SiteTally::add(const Survey& survey, const Graph::Site& sample) {
  auto& [bytes, samples] = sites_[survey.names.site(sample.stack)];
  bytes += sample.weight * static_cast<double>(survey.graph.size(sample.object));
  ++samples;
}

std::string SiteTally::largest() const {
  const auto most = std::ranges::max_element(sites_, {}, [](const auto& site) { return site.second; });
  return most != sites_.end() ? most->first : "";
}

void attribute_sites(const Survey& survey, v1::HeapAnalysis& analysis) {
  std::unordered_map<std::string_view, SiteTally> by_type;
  std::unordered_map<uint32_t, SiteTally> by_branch;
  for (const Graph::Site& sample : survey.graph.sites) {
    if (!survey.is_live(sample.object)) continue;
    by_type[survey.names.type_name(sample.object)].add(survey, sample);
    by_branch[survey.branch_of[sample.object]].add(survey, sample);
  }
  for (v1::HeapReport::Type& type : *analysis.mutable_heap()->mutable_types()) {
    if (const auto tally = by_type.find(type.name()); tally != by_type.end()) type.set_site(tally->second.largest());
  }
  for (const auto& [branch, tally] : by_branch)
    analysis.mutable_branches(static_cast<int>(branch))->mutable_step()->set_site(tally.largest());
  split_malloc_blocks(survey, analysis);
}

}  // namespace tern::analysis
