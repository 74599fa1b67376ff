// What malloc does when a thread's cache cannot answer. Nothing here sets errno or throws, and null means that memory
// has run out. A pointer that is not an allocated block ends the process.
#pragma once

#include <cstddef>

#include "malloc/block_cache.h"
#include "tern/heap/free_observer.h"

namespace tern::heap {

// `alignment` is a power of two.
void* allocate_block(size_t size, size_t alignment = kMallocAlignment);
void* allocate_zeroed_block(size_t size);
// Leaves `block` as it was if it fails.
void* reallocate_block(void* block, size_t size);
// Ignores null.
void free_block(void* block) noexcept;
size_t block_size(const void* block);

// Gives every free page back to the OS. True if there was one.
bool trim_blocks();

// Registers the fork handlers, if the first allocation has not done so yet.
void start_malloc();

// A size that is a multiple of the alignment has a class that is one too.
TERN_INLINE bool try_allocate_aligned(size_t size, size_t alignment, void*& block) {
  return alignment <= kPageSize && size - 1 < kMaxSmallSize &&
         own_block_cache().try_allocate(base::align_up(size, alignment), block);
}

TERN_INLINE void* allocate_aligned(size_t size, size_t alignment) {
  void* block;
  return try_allocate_aligned(size, alignment, block) ? block : allocate_block(size, alignment);
}

// Whether realloc leaves a block of `old_size` as it is.
TERN_INLINE bool is_near_enough(size_t size, size_t old_size) { return size <= old_size && size >= old_size / 2; }

TERN_INLINE bool has_collector() {
#ifdef TERN_MALLOC_ALONE
  return false;
#else
  return free_observer.on_free != nullptr;
#endif
}

TERN_INLINE void free_inline(void* block) {
  if (!own_block_cache().try_free(block, has_collector())) [[unlikely]] {
    free_block(block);
  }
}

}  // namespace tern::heap
