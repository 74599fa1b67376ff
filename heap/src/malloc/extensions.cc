// The entry points that sanitizers lack. Beside a sanitizer's malloc they are harmless.
#include <malloc.h>

#include "malloc/allocator.h"
#include "tern/malloc.h"

extern "C" {

[[gnu::visibility("default")]] int malloc_trim(size_t /*pad*/) noexcept { return tern::heap::trim_blocks() ? 1 : 0; }

[[gnu::visibility("default")]] int tern_malloc_owns(const void* block) {
  return tern::heap::page_of(block).flags == tern::heap::kMalloc ? 1 : 0;
}

}  // extern "C"
