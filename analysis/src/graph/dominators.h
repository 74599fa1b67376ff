#pragma once

#include <cstdint>
#include <span>

#include "graph/graph.h"

namespace tern::analysis {

// Each goes by node.
struct Dominators {
  static constexpr Node kShared = kNoNode - 1;  // A top, or reached from several.

  LargeArray<Node> immediate;  // kNoNode if the tops do not lead to it.
  LargeArray<uint64_t> retained;
};

// Over the edges that are not borrowed. It takes O(E log N) time, and no recursion.
Dominators find_dominators(const Graph& graph, std::span<const Node> tops);

}  // namespace tern::analysis
