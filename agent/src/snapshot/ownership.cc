#include "snapshot/ownership.h"

#include <algorithm>

#include "tern/proto/snapshot_records.h"

namespace tern::agent::snapshot {
namespace {

using proto::snapshot::Edge;
using Block = heap::BlockIndex::Block;

constexpr size_t kWord = sizeof(uintptr_t);

// A block that starts at the word, if it is malloc's.
Block block_at(const heap::BlockIndex& blocks, uintptr_t word) {
  const Block block = blocks.find(reinterpret_cast<const void*>(word));
  return reinterpret_cast<uintptr_t>(block.start) == word && block.flags == heap::kMalloc ? block : Block{};
}

}  // namespace

uint8_t ownership(const heap::BlockIndex& blocks, std::span<const uintptr_t> words, size_t i, const Block& target) {
  // A larger block may have a guard page.
  if (words[i] != reinterpret_cast<uintptr_t>(target.start) || target.size > heap::kMaxSmallSize) return 0;
  const auto slot = reinterpret_cast<uintptr_t>(&words[i]);
  const auto* const node = reinterpret_cast<const uintptr_t*>(target.start);

  // A tree's node is {colour, parent, left, right}. Its header's parent is the root.
  const uintptr_t past_parent = slot - node[1];
  if (static_cast<uint32_t>(node[0]) <= 1 && past_parent % kWord == 0 && past_parent / kWord - 1 < 3)
    return Edge::kOwns;

  // A list's node is {next, previous}, and its header has a size after those. The last node's next is the header, and
  // does not own the block that starts with that.
  if (past_parent == 0 && i + 1 < words.size()) {
    const Block previous = block_at(blocks, words[i + 1]);
    const bool is_only = words[i + 1] == words[i];
    const bool in_header = previous.size == target.size && (!is_only || (i + 2 < words.size() && words[i + 2] == 1));
    const bool in_node = i == 0 && block_at(blocks, slot).size == target.size;
    if (in_header || in_node) return Edge::kOwns;
  }

  // A hash table is {buckets, their number, first node, size}, and the first node's bucket points at that word.
  if (i < 2 || i + 1 >= words.size() || words[i - 1] == 0 || words[i + 1] == 0) return 0;
  constexpr size_t kMostLoad = 64;
  if (words[i - 1] > heap::arena.size / kWord || words[i + 1] / kMostLoad > words[i - 1]) return 0;
  const Block table = block_at(blocks, words[i - 2]);
  if (words[i - 1] > table.size / kWord || words[i - 1] < table.size / kWord / 2) return 0;
  const std::span buckets(reinterpret_cast<const uintptr_t*>(table.start), words[i - 1]);
  return std::ranges::find(buckets, slot) != buckets.end() ? Edge::kOwnsChain : 0;
}

}  // namespace tern::agent::snapshot
