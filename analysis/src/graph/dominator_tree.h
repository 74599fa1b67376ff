#pragma once

#include <utility>

#include "graph/dominators.h"

namespace tern::analysis {

// Calls `enter` and `leave` for each node that `top` retains, itself included, depth first.
class DominatorTree {
 public:
  explicit DominatorTree(const LargeArray<Node>& immediate)
      : immediate_(immediate), first_child_(immediate.size(), kNoNode), next_sibling_(immediate.size(), kNoNode) {
    for (Node node = 0; node < immediate.size(); ++node) {
      if (immediate[node] < Dominators::kShared)
        next_sibling_[node] = std::exchange(first_child_[immediate[node]], node);
    }
  }

  template <typename Enter, typename Leave>
  void walk(Node top, Enter enter, Leave leave) const {
    for (Node at = top;;) {
      for (enter(at); first_child_[at] != kNoNode;) enter(at = first_child_[at]);
      for (leave(at); at != top && next_sibling_[at] == kNoNode;) leave(at = immediate_[at]);
      if (at == top) return;
      at = next_sibling_[at];
    }
  }

 private:
  const LargeArray<Node>& immediate_;
  LargeArray<Node> first_child_;
  LargeArray<Node> next_sibling_;
};

}  // namespace tern::analysis
