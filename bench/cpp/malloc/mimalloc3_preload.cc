// Gives conda-forge's mimalloc 3 the standard names, for LD_PRELOAD. Each call costs one more jump than its own would.
#include <mimalloc-new-delete.h>

extern "C" {
void* malloc(size_t size) noexcept { return mi_malloc(size); }
void free(void* block) noexcept { mi_free(block); }
void* calloc(size_t count, size_t size) noexcept { return mi_calloc(count, size); }
void* realloc(void* block, size_t size) noexcept { return mi_realloc(block, size); }
void* reallocarray(void* block, size_t count, size_t size) noexcept { return mi_reallocarray(block, count, size); }
int posix_memalign(void** out, size_t alignment, size_t size) noexcept {
  return mi_posix_memalign(out, alignment, size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept { return mi_aligned_alloc(alignment, size); }
void* memalign(size_t alignment, size_t size) noexcept { return mi_memalign(alignment, size); }
size_t malloc_usable_size(void* block) noexcept { return mi_usable_size(block); }
}
