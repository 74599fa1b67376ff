// The cards of managed memory.
//
// A managed card holds the stamp of its last store, and the stamp changes as each cycle starts. A cycle looks at the
// cards with the current stamp or the one before. It never clears one, so it cannot lose a store made while it runs.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tern/base/internal/bits.h"
#include "tern/heap/internal/arena.h"

namespace tern::heap {

struct alignas(base::kCacheLine) CardStamp : std::atomic<uint8_t> {};
inline constinit CardStamp card_stamp{{kFirstStamp}};

// Stamps the cards of a range of managed memory. In a RuntimeScope.
TERN_INLINE void stamp_cards(const void* start, size_t size) {
  const size_t first = arena.offset_of(start) >> kCardShift;
  const size_t count = ((arena.offset_of(start) + size - 1) >> kCardShift) - first + 1;
  // A cycle may start meanwhile, and an old stamp must not replace another thread's new one. The collector fences all
  // threads after the change, so a store that is late sees it here.
  for (uint8_t stamp = kCardClean, now = 0; (now = card_stamp.load(std::memory_order_acquire)) != stamp;) {
    stamp = now;
    if (count > 1 || base::load_relaxed(arena.cards[first]) != stamp) base::fill(arena.cards + first, count, stamp);
  }
}

}  // namespace tern::heap
