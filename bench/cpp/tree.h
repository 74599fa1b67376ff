// The complete binary tree that several workloads build.
#pragma once

#include <cstdint>

#include "policy.h"

namespace bench {

struct Tree {
  Ref<Tree> left;
  Ref<Tree> right;
};

// Builds it from the leaves up.
template <typename Node>
Ref<Node> build_tree(int64_t depth) {
  if (depth == 0) return make<Node>();
  return make<Node>(build_tree<Node>(depth - 1), build_tree<Node>(depth - 1));
}

template <typename Node>
uint64_t count_nodes(const Node& node) {
  return node.left ? 1 + count_nodes(*node.left) + count_nodes(*node.right) : 1;
}

}  // namespace bench
