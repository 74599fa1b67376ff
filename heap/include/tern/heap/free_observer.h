// The collector, as Tern's malloc sees it: it must hear of freed blocks that may hold Ptrs.
#pragma once

#include <cstddef>

#include "tern/base/internal/arch.h"

namespace tern::heap {

struct FreeObserver {
  // free() calls this before it reuses the block, if one of the block's cards is not clean. Only the collector's
  // barrier dirties cards, so it is set by then.
  void (*on_free)(void* block, size_t size) noexcept = nullptr;
  // realloc() calls this on the same condition, before it copies `size` bytes to a new block.
  void (*on_move)(const void* from, void* to, size_t size) noexcept = nullptr;
  // malloc calls this, with no lock held, when it has taken pages for a large block.
  void (*on_large_block)(size_t size) noexcept = nullptr;
};
inline constinit FreeObserver free_observer;

// The observer's wish for one thread.
struct FreeInterest {
  // While nonzero, it hears of each block that the thread frees, whatever its cards say.
  size_t every_block = 0;
};
TERN_THREAD_LOCAL(FreeInterest, tern_free_interest, free_interest)

TERN_INLINE bool observes_every_free() { return free_interest().load<size_t, 0>() != 0; }

}  // namespace tern::heap
