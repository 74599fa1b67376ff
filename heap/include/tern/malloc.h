// What tern::malloc and libtern_malloc.so offer beyond the standard functions. C programs may include this too.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// Nonzero if Tern's malloc returned `block`, which must not have been freed. It tells which allocator answered.
int tern_malloc_owns(const void* block);

#ifdef __cplusplus
}
#endif
