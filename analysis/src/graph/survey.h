// A snapshot in the middle of its analysis, and the parts of that.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graph/dominators.h"
#include "graph/names.h"
#include "graph/reach.h"

namespace tern::analysis {

struct Survey {
  bool is_live(Node node) const { return dominators.immediate[node] != kNoNode; }

  const Graph& graph;
  const Names& names;
  Reach reach;
  Dominators dominators;
  std::vector<bool> outermost{};     // By object: no other of its type retains it.
  LargeArray<uint32_t> branch_of{};  // By live node.
};

// Adds the branches, and sets `branch_of`.
void trace_paths(Survey& survey, v1::HeapAnalysis& analysis);

// Gives the types and the branches their sites, and splits "malloc block" by site. Each such branch stays whole, and
// its parts follow all the others as branches with the same parent.
void attribute_sites(const Survey& survey, v1::HeapAnalysis& analysis);

// Sums the bytes that samples stand for.
class SiteTally {
 public:
  void add(const Survey& survey, const Graph::Site& sample);
  // The site with the most, or empty.
  std::string largest() const;
  uint64_t samples_of(const std::string& site) const { return sites_.at(site).second; }

 private:
  std::map<std::string, std::pair<double, uint64_t>> sites_;
};

// Adds the findings, once all else is there.
void find_faults(const Survey& survey, v1::HeapAnalysis& analysis);

}  // namespace tern::analysis
