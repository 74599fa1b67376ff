// Which node each unmanaged word led to when the cycle read it.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "destroy/graph.h"
#include "roots/unmanaged_roots.h"
#include "tern/base/small_pages.h"

namespace tern::gc {

class RootEdges {
 public:
  // A card's words come together, in address order. False if there is no memory.
  [[nodiscard]] bool add(const void* word, NodeId node) {
    const std::byte* const card = base::align_down(static_cast<std::byte*>(const_cast<void*>(word)), heap::kCardSize);
    if (!nodes_.reserve(nodes_.size() + 1)) return false;
    if (cards_.empty() || cards_.back().address != card) {
      if (!cards_.try_push({card, 0, nodes_.size()})) return false;
      card_numbers.touch(card) = static_cast<uint32_t>(cards_.size() - 1);
    }
    cards_.back().words |= word_bit(word);
    nodes_.push(node);
    return true;
  }

  std::span<const NodeId> nodes() const { return nodes_.items(); }

  // Calls `visit(node)` for each of these words that has an edge, and takes that away.
  template <typename Visit>
  TERN_INLINE void remove(RootWords freed, Visit visit) {
    const uint32_t* const number = card_numbers.find(freed.card);
    if (number == nullptr || *number >= cards_.size() || cards_[*number].address != freed.card) return;
    const Card& card = cards_[*number];
    for (uint64_t left = freed.words & card.words; left != 0; left &= left - 1) {
      NodeId& node = nodes_[card.first + base::count_bits(card.words & ((left & -left) - 1))];
      if (node != kNoNode) visit(std::exchange(node, kNoNode));
    }
  }

  void clear() { cards_.truncate(0), nodes_.truncate(0); }
  void release_memory() { cards_.release(), nodes_.release(); }

 private:
  struct Card {
    const std::byte* address;
    uint64_t words;
    size_t first;
  };

  // Never cleared: a number counts only if that Card agrees.
  static inline constinit base::SparseTable<uint32_t, heap::kCardShift> card_numbers;
  [[gnu::init_priority(101)]] static inline const base::SmallPages small_pages{card_numbers};

  GrowingArray<Card> cards_;
  GrowingArray<NodeId> nodes_;
};

}  // namespace tern::gc
