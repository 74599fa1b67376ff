// Having the compiler warn when a raw pointer outlives the temporary Ptr that it came from. Not for users.
#pragma once

#include "tern/base/internal/arch.h"

// After a member function whose result is good only while its object lasts.
#if __has_cpp_attribute(clang::lifetimebound)
#define TERN_LIFETIME_BOUND [[clang::lifetimebound]]
#else
#define TERN_LIFETIME_BOUND
#endif

namespace tern::gc {

// Returns `address`. GCC has no such attribute, but it warns of a pointer that may be a dead local's address. So this
// seems to return `holder` on a branch that is never taken. GCC finds that out only after it has given those warnings,
// when it drops __builtin_assume_aligned, and the branch leaves no code.
template <typename T>
TERN_INLINE T* bound_to([[maybe_unused]] const void* holder, T* address) noexcept {
#if defined(__OPTIMIZE__) && !defined(__clang__)
  const void* const plain = const_cast<const void*>(static_cast<const volatile void*>(address));
  if (__builtin_assume_aligned(plain, 1) != plain) [[unlikely]] {
    return static_cast<T*>(const_cast<void*>(holder));
  }
#endif
  return address;
}

}  // namespace tern::gc
