// Ptrs in unmanaged memory.
//
// Each card has a bit for every word that a Ptr was stored in, and only those words are roots. Scanning whole cards
// would not do: a node of a std::map points back into the object that owns the map, which could then never die.
//
// The barrier skips what is already set, so its store to the slot may not be visible when the collector changes the
// card. Retiring one therefore takes more cycles, with handshakes between:
//
//     written --(a cycle)--> recent --(a cycle)--> held --(a full cycle finds no heap pointer)--> clean
//
// That last cycle also drops the bits of words without a heap pointer. A store that races with it loses neither:
//
//     mutator                      collector
//     store slot                   read slot
//     card = written; fence        clear bit; fence
//     bit clear? set it            card written? restore the bit
#pragma once

#include <cstddef>
#include <cstdint>

#include "mark/marker.h"
#include "roots/conservative.h"
#include "roots/function_ref.h"
#include "tern/base/sparse_table.h"
#include "tern/heap/cards.h"

namespace tern::gc {

extern constinit base::SparseTable<uint8_t, heap::kCardShift> outside_cards;
extern constinit base::SparseTable<uint64_t, heap::kCardShift> root_words;
static_assert(heap::kCardSize == 64 * sizeof(void*));

// Null if no card near it was ever dirtied.
TERN_INLINE uint8_t* find_card(const void* address) {
  const size_t offset = heap::arena.offset_of(address);
  return offset < heap::arena.size ? &heap::arena.cards[offset >> heap::kCardShift] : outside_cards.find(address);
}

TERN_INLINE uint64_t word_bit(const void* slot) {
  return uint64_t{1} << (reinterpret_cast<uintptr_t>(slot) / sizeof(void*) % 64);
}

// Whether the collector will look at the slot, managed or not, without the barrier doing more.
TERN_INLINE bool is_remembered(const void* slot) {
  const uint8_t* card = find_card(slot);
  if (card == nullptr) return false;
  const uint8_t state = __atomic_load_n(card, __ATOMIC_ACQUIRE);
  return state == heap::card_stamp.load(std::memory_order_relaxed) ||
         (state == heap::kCardWritten && (base::load_relaxed(*root_words.find(slot)) & word_bit(slot)) != 0);
}

// The barrier's part, for a slot that is in no managed object and on no stack. In a RuntimeScope.
void remember_root(const void* slot);

// A bit for each of the arena's cards that is not clean and lies in no managed span.
TERN_INLINE uint32_t unmanaged_cards_among(base::ByteVector cards) {
  return base::true_lanes((cards > int8_t{heap::kCardClean}) & (cards < int8_t{heap::kFirstStamp}));
}

// Some of a card's roots.
struct RootWords {
  const std::byte* card;
  uint64_t words;
};

// Whether the word, or one of these, is a root now.
inline bool is_root(const void* word) {
  const uint64_t* const bits = root_words.find(word);
  return bits != nullptr && (base::load_relaxed(*bits) & word_bit(word)) != 0;
}
inline bool has_any_root(RootWords some) { return (base::load_relaxed(*root_words.find(some.card)) & some.words) != 0; }

// The block is being freed. Calls `visit` with the roots that it had.
void forget_roots(const std::byte* start, size_t size, FunctionRef<void(RootWords)> visit);

// A block is about to be copied byte by byte, and then freed. Stores each of its roots in the copy, with the barrier.
void copy_roots(const void* from, void* to, size_t size) noexcept;

// Scans one of those cards. Returns the work done.
int64_t scan_malloc_card(Marker& marker, size_t card, bool minor);
// Unless `with_blocks`, only the static data of loaded files.
void scan_roots_outside_arena(Marker& marker, bool minor, bool with_blocks);
// The rest of the roots, for a cycle that has left them out: those that a free may end.
void scan_roots_in_blocks(bool minor, FunctionRef<void(const void* word, const void* value)> visit);

// With the world stopped: each root that points into the managed heap, and whether a cycle has seen its last store.
void for_each_unmanaged_root(FunctionRef<void(const void* slot, const void* value, bool held)> visit);

}  // namespace tern::gc
