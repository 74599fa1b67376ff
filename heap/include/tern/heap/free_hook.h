// How Tern's malloc tells the collector that a block which may hold Ptrs is being freed.
#pragma once

#include <cstddef>

namespace tern::heap {

// free() calls this, before it links the block into a list, if one of the block's cards is not clean. Only the
// collector's barrier dirties cards, so it is set by then.
inline void (*forget_pointers)(void* block, size_t size) noexcept = nullptr;

}  // namespace tern::heap
