// A snapshot in the middle of its analysis, and the parts of that.
#pragma once

#include <cstdint>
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

// Adds the findings, once all else is there.
void find_faults(const Survey& survey, v1::HeapAnalysis& analysis);

}  // namespace tern::analysis
