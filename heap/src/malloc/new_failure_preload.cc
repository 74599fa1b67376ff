// Loading libstdc++ into every C program would cost each a millisecond and a megabyte. Whoever calls operator new has
// a C++ runtime already, and its operator new knows the handler, can throw, and allocates with Tern's aligned_alloc.
#include <dlfcn.h>

#include <initializer_list>

#include "new_failure.h"
#include "tern/base/fatal.h"

namespace tern::heap {

void* retry_new(size_t size, std::align_val_t alignment) {
  constexpr const char* kAlignedNew = "_ZnwmSt11align_val_t";
  // libstdc++ 12 rounds the size up to the alignment without a test for overflow.
  constexpr size_t kHopeless = size_t{1} << 62;
  void* next = dlsym(RTLD_NEXT, kAlignedNew);
  // A runtime that came with a dlopen is not in the global scope.
  for (const char* runtime : {"libstdc++.so.6", "libc++.so.1"}) {
    if (void* library = next == nullptr ? dlopen(runtime, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {
      next = dlsym(library, kAlignedNew);
    }
  }
  if (next == nullptr) base::fatal("out of memory: new of %zu bytes, with no C++ runtime to throw bad_alloc", size);
  return reinterpret_cast<void* (*)(size_t, std::align_val_t)>(next)(size < kHopeless ? size : kHopeless, alignment);
}

}  // namespace tern::heap
