// What malloc keeps about one of its spans.
//
// A span of small blocks has a bit for each slot, set while the slot is free and in no thread's cache. Nothing is ever
// stored in a free block, so a write after free cannot mislead the allocator, and freeing touches no cold memory.
// With the world stopped, a block is allocated if its bit is clear and no cache lists it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

#include "malloc/block_class.h"
#include "tern/heap/free_observer.h"
#include "tern/heap/span.h"

namespace tern::heap {

struct Slab {
  Span* next_returned = nullptr;      // In its shard's inbox.
  std::atomic<uint32_t> returned{0};  // Slots freed without the shard's lock, and not yet in `available`.
  uint16_t available = 0;             // Under the shard's lock. At least this many bits are set.
  uint8_t shard = 0;
  SizeClass size_class = kLarge;
  // Of a large block, which is its span's one slot.
  uint32_t skipped_pages = 0;  // Before the block, to align it.
  bool allocated = false;
  SizeClass sampled_class = kLarge;  // While it has a ticket: the class that it would otherwise be of.
  uint64_t ticket = 0;               // The profiler's, or zero.
};
static_assert(sizeof(Slab) <= sizeof(Span::slab));

inline Slab& slab_of(Span& span) { return *std::launder(reinterpret_cast<Slab*>(span.slab)); }

TERN_INLINE void mark_large_free(Span& span) {
  slab_of(span).allocated = false;
  span.zeroed = false;
}

inline std::atomic<uint64_t>* bitmap_of(Span& span, const BlockClass& block_class) {
  void* bitmap = &span + 1;
  if (block_class.bitmap_in_span()) bitmap = span.start() + size_t{block_class.slots} * block_class.size;
  return static_cast<std::atomic<uint64_t>*>(bitmap);
}

inline constexpr size_t kBinSize = 32;

inline PageEntry malloc_page_entry(const Span& span, SizeClass size_class) {
  return {kMalloc, size_class, static_cast<uint16_t>(size_class * kBinSize), static_cast<uint32_t>(span.first_page())};
}

// All zero for an address outside the arena.
TERN_INLINE PageEntry page_of(const void* address) {
  const size_t offset = arena.offset_of(address);
  return offset < arena.size ? page_entry(offset >> kPageShift) : PageEntry{};
}

// Whether the collector must hear that these bytes of the arena are being freed.
TERN_INLINE bool concerns_collector(size_t offset, size_t size) {
  if (observes_every_free()) [[unlikely]] {
    return true;
  }
  const size_t first = offset >> kCardShift;
  const size_t last = (offset + size - 1) >> kCardShift;
  if (size <= kCardSize) [[likely]] {
    return (base::load_relaxed(arena.cards[first]) | base::load_relaxed(arena.cards[last])) != kCardClean;
  }
  return base::find_byte<false>(arena.cards, first, last + 1, kCardClean) <= last;
}

// Whether the entries of `span`, which may be any word, lead to it, and its bitmap has each slot that it counts as
// free. Under its shard's lock, or for whoever has its large block.
bool is_valid_slab(Span* span);
// Whether `block`, which may be any word, starts a slot of that class which the program or a cache has.
bool is_taken_slot(const void* block, SizeClass size_class);

[[noreturn, gnu::cold]] void report_double_free(const void* block);
[[noreturn, gnu::cold]] void report_invalid_block(const void* block);

}  // namespace tern::heap
