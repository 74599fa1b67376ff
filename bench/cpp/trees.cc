// Workloads in which each object has one owner, so that every policy can run them.
#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "allocation.h"
#include "policy.h"
#include "tree.h"
#include "workload.h"

namespace bench {
namespace {

struct Link {
  Ref<Link> next;
  uint64_t value;
};

uint64_t allocate_links(Arguments args) {
  const Timed timed;
  return allocate<Link>(args[0]);
}

uint64_t allocate_buffers(Arguments args) {
  const Timed timed;
  return with_size(args[0], [&]<size_t Size>() { return allocate<Buffer<Size>>(args[1]); });
}

// Out of line, so that the tree is out of reach when it returns, as it is in the twins.
[[gnu::noinline]] uint64_t build_and_count(int64_t depth) { return count_nodes(*build_tree<Tree>(depth)); }

uint64_t binary_trees(Arguments args) {
  const int64_t max_depth = args[0];
  const int64_t workers = args[1];
  const Timed timed;
  std::atomic<uint64_t> sum = build_and_count(max_depth + 1);
  const Ref<Tree> long_lived = build_tree<Tree>(max_depth);
  for (int64_t depth = 4; depth <= max_depth; depth += 2) {
    const int64_t trees = int64_t{1} << (max_depth - depth + 4);
    parallel(workers, [&](int64_t worker) {
      uint64_t nodes = 0;
      for (int64_t i = worker; i < trees; i += workers) nodes += build_and_count(depth);
      sum += nodes;
    });
  }
  return sum + count_nodes(*long_lived);
}

struct WideTree {
  Ref<WideTree> left;
  Ref<WideTree> right;
  int32_t i = 0;
  int32_t j = 0;
};

// Builds from the root down, so that old objects come to point at young ones.
void populate(WideTree& node, int64_t depth) {
  if (depth == 0) return;
  node.left = make<WideTree>();
  node.right = make<WideTree>();
  populate(*node.left, depth - 1);
  populate(*node.right, depth - 1);
}

[[gnu::noinline]] uint64_t left_height(const WideTree& node) { return node.left ? 1 + left_height(*node.left) : 0; }

[[gnu::noinline]] uint64_t top_down(int64_t depth) {
  const Ref<WideTree> root = make<WideTree>();
  populate(*root, depth);
  return left_height(*root);
}

[[gnu::noinline]] uint64_t bottom_up(int64_t depth) { return left_height(*build_tree<WideTree>(depth)); }

uint64_t gcbench(Arguments args) {
  const int64_t max_depth = args[0];
  const Timed timed;
  uint64_t sum = bottom_up(max_depth + 2);
  const Ref<WideTree> long_lived = make<WideTree>();
  populate(*long_lived, max_depth);
  Array<double> numbers(500'000);
  for (size_t i = 0; i < numbers.size() / 2; ++i) numbers[i] = static_cast<double>(i) / 2;
  for (int64_t depth = 4; depth <= max_depth; depth += 2) {
    const int64_t trees = int64_t{1} << (max_depth - depth + 3);
    for (int64_t i = 0; i < trees; ++i) sum += top_down(depth);
    for (int64_t i = 0; i < trees; ++i) sum += bottom_up(depth);
  }
  return sum + count_nodes(*long_lived) + static_cast<uint64_t>(numbers[1000]);
}

struct Payload {
  Ref<Payload> left;
  Ref<Payload> right;
  Ref<Buffer<128>> data;
};

Ref<Payload> make_payload(int depth, uint64_t key) {
  if (depth > 0) return make<Payload>(make_payload(depth - 1, key), make_payload(depth - 1, key));
  return make<Payload>(nullptr, nullptr, make<Buffer<128>>(key));
}

struct SplayNode {
  Ref<SplayNode> left;
  Ref<SplayNode> right;
  Ref<Payload> payload;
  uint64_t key;
};

// Brings `key`, or a neighbour of it, to the root.
Ref<SplayNode> splay(Ref<SplayNode> root, uint64_t key) {
  Ref<SplayNode> smaller = nullptr;
  Ref<SplayNode> larger = nullptr;
  Ref<SplayNode>* smaller_end = &smaller;
  Ref<SplayNode>* larger_end = &larger;
  // One step down on the `near` side. What it passes is hung on `end`. False at the bottom.
  const auto descend = [&](auto near, auto far, Ref<SplayNode>*& end) {
    if (!((*root).*near)) return false;
    if ((key < ((*root).*near)->key) == (key < root->key)) {
      Ref<SplayNode> child = std::move((*root).*near);
      (*root).*near = std::move((*child).*far);
      (*child).*far = std::move(root);
      root = std::move(child);
      if (!((*root).*near)) return false;
    }
    *end = std::move(root);
    end = &(**end.*near);
    root = std::move(*end);
    return true;
  };
  while (key < root->key ? descend(&SplayNode::left, &SplayNode::right, larger_end)
                         : descend(&SplayNode::right, &SplayNode::left, smaller_end)) {
  }
  *smaller_end = std::move(root->left);
  *larger_end = std::move(root->right);
  root->left = std::move(smaller);
  root->right = std::move(larger);
  return root;
}

Ref<SplayNode> splay_insert(Ref<SplayNode> root, uint64_t key) {
  Ref<SplayNode> node = make<SplayNode>(nullptr, nullptr, make_payload(5, key), key);
  if (!root) return node;
  root = splay(std::move(root), key);
  if (key < root->key) {
    node->left = std::exchange(root->left, nullptr);
    node->right = std::move(root);
  } else {
    node->right = std::exchange(root->right, nullptr);
    node->left = std::move(root);
  }
  return node;
}

// Each step adds a random key and drops the one before it, so objects die at every age.
uint64_t splay_churn(Arguments args) {
  Random random;
  const Timed timed;
  Ref<SplayNode> root = nullptr;
  for (int64_t i = 0; i < args[0]; ++i) root = splay_insert(std::move(root), random.next() >> 1);
  uint64_t sum = 0;
  for (int64_t i = 0; i < args[1]; ++i) {
    const uint64_t key = random.next() >> 1;
    root = splay_insert(std::move(root), key);
    if (root->left) {
      const Ref<SplayNode> dropped = splay(std::move(root->left), key);
      sum += dropped->key;
      root->left = std::move(dropped->left);
    } else {
      Ref<SplayNode> rest = std::move(root->right);
      root = std::move(rest);
    }
  }
  return sum;
}

uint64_t message_ring(Arguments args) {
  const int64_t slots = args[0];
  const Timed timed;
  Array<Ref<Buffer<1024>>> ring(slots);
  uint64_t sum = 0;
  double longest = 0;
  double last = now();
  for (int64_t i = 0; i < args[1]; ++i) {
    Ref<Buffer<1024>> message = make<Buffer<1024>>();
    message->value = i;
    message->rest.fill(i);
    Ref<Buffer<1024>>& slot = ring[i % slots];
    if (slot) sum += slot->value;
    slot = std::move(message);
    if (i % 64 == 0) {
      const double time = now();
      longest = std::max(longest, time - last);
      last = time;
    }
  }
  report("longest_stall", longest);
  return sum;
}

const Register kWorkloads{
    {"allocate-links", "COUNT", allocate_links},     {"allocate", "SIZE COUNT", allocate_buffers},
    {"binary-trees", "DEPTH WORKERS", binary_trees}, {"gcbench", "DEPTH", gcbench},
    {"splay", "NODES STEPS", splay_churn},           {"ring", "SLOTS MESSAGES", message_ring},
};

}  // namespace
}  // namespace bench
