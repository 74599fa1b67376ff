// The heap's one address range, and the table of cards beside it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/base/internal/arch.h"

namespace tern::heap {

inline constexpr int kPageShift = 13;  // Go's page size. The tables then cost about 1% of the heap.
inline constexpr size_t kPageSize = size_t{1} << kPageShift;

// A card stands for this much memory, and says whether a Ptr was stored there.
inline constexpr int kCardShift = 9;
inline constexpr size_t kCardSize = size_t{1} << kCardShift;
inline constexpr size_t kWordsPerCard = kCardSize / sizeof(void*);

enum Card : uint8_t {
  kCardClean,
  // Unmanaged memory.
  kCardWritten,  // Stored to since a cycle last looked.
  kCardRecent,   // One cycle has looked since. What it holds may have been born during that cycle, and still be young.
  kCardHeld,     // Two have.
  // Managed memory.
  kFirstStamp,
  kLastStamp = 254,
  kNoCard = 255,
};

struct Span;
struct PageEntry;

// Written once, apart from `size` and `words`, which only grow.
struct alignas(base::kCacheLine) Arena {
  uintptr_t base = 0;
  size_t size = 0;  // Of the part that is in use. The tables are valid that far.
  uint8_t* cards = nullptr;
  PageEntry* pages = nullptr;
  Span* spans = nullptr;
  size_t words = 0;  // `size` in words, for the barrier. It grows second.

  TERN_INLINE size_t offset_of(const void* address) const { return reinterpret_cast<uintptr_t>(address) - base; }
  TERN_INLINE bool contains(const void* address) const { return offset_of(address) < size; }
  // At least `words` if the address is outside the arena or unaligned: the rotation takes the low bits to the top.
  TERN_INLINE size_t word_index_of(const void* address) const {
    const size_t offset = offset_of(address);
    return offset >> 3 | offset << 61;
  }
  TERN_INLINE std::byte* at(size_t offset) const { return reinterpret_cast<std::byte*>(base + offset); }
};

extern constinit Arena arena;

}  // namespace tern::heap
