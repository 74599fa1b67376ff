// Finding the heap pointers in memory that is not a managed object.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/word_filter.h"
#include "tern/heap/span.h"

namespace tern::gc {

// Calls `visit(value)` if `value` points into a managed page. One past the end of an object is not into it: that
// cannot be told from a Ptr to the next object, which must not hold its neighbour.
template <typename Visit>
TERN_INLINE void visit_pointer(uintptr_t word, Visit&& visit) {
  const auto* address = reinterpret_cast<const std::byte*>(word);
  const size_t offset = heap::arena.offset_of(address);
  if (offset >= heap::arena.size) return;
  if ((heap::page_entry(offset >> heap::kPageShift).flags & heap::kManaged) != 0) visit(address);
}

// Calls `visit(address_of_word, value)` likewise for each aligned word of `memory`.
template <typename Visit>
TERN_INLINE void visit_pointers(std::span<const std::byte> memory, Visit&& visit) {
  constexpr ptrdiff_t kWord = sizeof(void*);
  constexpr ptrdiff_t kStep = base::WordFilter::kMaxWordsToFind * kWord;
  const std::byte* const end = base::align_down(const_cast<std::byte*>(memory.data()) + memory.size(), kWord);
  for (const std::byte* at = base::align_up(const_cast<std::byte*>(memory.data()), kWord); at < end; at += kStep) {
    const base::Piece piece(reinterpret_cast<uintptr_t>(at), std::min(end - at, kStep));
    uint64_t found = base::WordFilter::best().find(piece, heap::arena.base, heap::arena.size);
    for (; found != 0; found &= found - 1) {
      const std::byte* const word = at + std::countr_zero(found) * kWord;
      visit_pointer(base::racy_load(word), [&](const std::byte* value) { visit(word, value); });
    }
  }
}

}  // namespace tern::gc
