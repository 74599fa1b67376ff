// Tells the links of a standard container in malloc's memory from leftover pointers, by the nodes that point back.
// It knows libstdc++'s layouts. Anything else is an ordinary edge.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/heap/block_index.h"

namespace tern::agent::snapshot {

// Edge::kOwns, Edge::kOwnsChain or zero, for words[i], which points into `target`.
uint8_t ownership(const heap::BlockIndex& blocks, std::span<const uintptr_t> words, size_t i,
                  const heap::BlockIndex::Block& target);

}  // namespace tern::agent::snapshot
