// Loading libstdc++ into every C program would slow each and add to its size. Whoever calls operator new has a C++
// runtime already, whose operators know the handler, can throw and catch, and allocate with Tern's functions.
#include <dlfcn.h>

#include <algorithm>
#include <initializer_list>

#include "malloc/allocator.h"
#include "malloc/new_failure.h"
#include "tern/base/fatal.h"
#include "tern/base/no_preempt.h"

namespace tern::heap {
namespace {

// libstdc++ 12 rounds a size up to the alignment without a test for overflow.
constexpr size_t kHopeless = size_t{1} << 62;

template <typename... Arguments>
void* call_runtime(const char* symbol, size_t size, Arguments... arguments) {
  void* function = nullptr;
  // By name first: a runtime that came with a dlopen is not in the global scope, and another allocator may be.
  for (const char* runtime : {"libstdc++.so.6", "libc++.so.1"}) {
    if (void* library = function == nullptr ? dlopen(runtime, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {
      function = dlsym(library, symbol);
    }
  }
  if (function == nullptr) function = dlsym(RTLD_NEXT, symbol);
  if (function == nullptr) base::fatal("new of %zu bytes needs a C++ runtime to fail with, and none is loaded", size);
  return reinterpret_cast<void* (*)(size_t, Arguments...)>(function)(std::min(size, kHopeless), arguments...);
}

template <typename... Alignment>
bool is_terns(void* (*function)(size_t, Alignment...)) {
  const auto address = reinterpret_cast<uintptr_t>(function);
  return address >= reinterpret_cast<uintptr_t>(tern_no_preempt_code.begin) &&
         address < reinterpret_cast<uintptr_t>(tern_no_preempt_code.end);
}

}  // namespace

void* retry_new(size_t size, std::align_val_t alignment) {
  return call_runtime("_ZnwmSt11align_val_t", size, alignment);
}

void* new_or_null(NewForm form, size_t size, std::align_val_t alignment) noexcept {
  using Plain = void* (*)(size_t);
  using Aligned = void* (*)(size_t, std::align_val_t);
  if (is_terns(Plain{operator new}) && is_terns(Plain{operator new[]}) && is_terns(Aligned{operator new}) &&
      is_terns(Aligned{operator new[]})) {
    if (void* block = allocate_aligned(size, static_cast<size_t>(alignment))) return block;
  }
  const std::nothrow_t tag;
  if (form == NewForm::single || form == NewForm::array) {
    return call_runtime(form == NewForm::single ? "_ZnwmRKSt9nothrow_t" : "_ZnamRKSt9nothrow_t", size, &tag);
  }
  return call_runtime(
      form == NewForm::aligned ? "_ZnwmSt11align_val_tRKSt9nothrow_t" : "_ZnamSt11align_val_tRKSt9nothrow_t", size,
      alignment, &tag);
}

}  // namespace tern::heap
