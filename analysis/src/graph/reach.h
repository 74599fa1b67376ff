// What is alive and why, before any size is counted.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace tern::analysis {

struct Reach {
  // Where the live graph starts: the roots, and then the orphans.
  std::vector<Node> tops;
  // One node of each group that is alive though no root leads to it. A malloc block has been lost, or only the kernel
  // knows it. A managed object lies on a cycle through a malloc block.
  std::vector<Node> orphans;
  // By edge: borrowed, but the only way to a malloc block.
  std::vector<bool> doubtful;
  // By goroutine.
  std::vector<bool> leaked;
};

// Afterwards, the edges that are not borrowed lead from the tops to all that is alive.
// `has_destructor` goes by shape.
Reach find_reach(Graph& graph, const std::vector<bool>& has_destructor);

}  // namespace tern::analysis
