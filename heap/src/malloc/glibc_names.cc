// The second names that glibc exports for its malloc. Only a static link takes these, where a call to one of them would
// otherwise bring in glibc's malloc.
#include <malloc.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

extern "C" {

void* __libc_malloc(size_t size) { return malloc(size); }
void __libc_free(void* block) { free(block); }
void* __libc_calloc(size_t count, size_t size) { return calloc(count, size); }
void* __libc_realloc(void* block, size_t size) { return realloc(block, size); }
void* __libc_memalign(size_t alignment, size_t size) { return memalign(alignment, size); }
void* __libc_valloc(size_t size) { return valloc(size); }
void* __libc_pvalloc(size_t size) { return pvalloc(size); }
struct mallinfo __libc_mallinfo() { return mallinfo(); }
int __libc_mallopt(int parameter, int value) { return mallopt(parameter, value); }

}  // extern "C"
