// Cards: how the collector finds Ptrs in old objects, and in unmanaged memory.
//
// A card of a managed span is cleared when a cycle looks at it. A card of unmanaged memory is a root until it is found
// empty. The barrier skips a card that is already dirty, so its store to the slot may not be visible when the
// collector changes the card. Retiring one therefore takes two cycles, with a handshake between:
//
//     dirty --(a cycle scans it)--> held --(a later full cycle finds no heap pointer)--> clean
//
// A store at any point makes it dirty again, and the last step is a compare-and-swap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "conservative.h"
#include "function_ref.h"
#include "marker.h"
#include "tern/base/sparse_table.h"

namespace tern::gc {

// The barrier's part, for a slot that is on no stack. Outside the arena, call it in a RuntimeScope.
void dirty_card(const void* slot, Words words);

extern constinit base::SparseTable<uint8_t, heap::kCardShift> outside_cards;

// Null if no card near it was ever dirtied.
TERN_INLINE uint8_t* find_card(const void* address) {
  const size_t offset = heap::arena.offset_of(address);
  return offset < heap::arena.size ? &heap::arena.cards[offset >> heap::kCardShift] : outside_cards.find(address);
}

TERN_INLINE bool card_is_dirty(const void* slot) {
  const uint8_t* card = find_card(slot);
  return card != nullptr && base::load_relaxed(*card) == heap::kCardDirty;
}

// Before a cycle's card scans.
void begin_card_scan(bool minor);
// Job::cards.
void scan_arena_cards(Marker& marker, size_t offset);
void scan_cards_outside_arena(Marker& marker);

// With the world stopped: a copy of each unmanaged card that is not clean.
void for_each_root_card(FunctionRef<void(const std::byte* address, std::span<const std::byte> copy, bool held)> visit);

// Zeroes the parts of an unmanaged block whose cards are not clean. Returns how many heap pointers it wiped.
size_t wipe_carded(std::byte* start, size_t size);

}  // namespace tern::gc
