// A call of a wrapped function, on its way to the next definition.
//
// All these functions take and return integers and pointers, which the ABI passes alike whatever their types. So one
// signature serves them all, and a wrapper need not know its function's.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "tern/base/internal/arch.h"

namespace tern::base::libc {

using Word = uintptr_t;
// The seventh is for syscall.
using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word);

// The definition that a wrapper stands in front of.
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  // Another library's constructor may call before Tern's has run.
  TERN_INLINE Function get() {
    const Function known = function_.load(std::memory_order_relaxed);
    return known != nullptr ? known : find();
  }

  void set(Function function) { function_.store(function, std::memory_order_relaxed); }

 private:
  Function find();

  const char* name_;
  std::atomic<Function> function_{nullptr};
};

struct Call {
  TERN_INLINE Word forward() const {
    const auto& [a, b, c, d, e, f, g] = arguments;
    return next(a, b, c, d, e, f, g);
  }

  template <typename T>
  T* first() const {
    return reinterpret_cast<T*>(arguments[0]);
  }

  Function next;
  const void* site;
  std::array<Word, 7> arguments;
};

// thread.cc refers to this, so that the linker takes the wrappers from the archive even if only shared libraries call.
void install_wrappers();

}  // namespace tern::base::libc

// Defined only in a link with -static. Null for a name that it lacks.
extern "C" [[gnu::weak]] tern::base::libc::Function tern_find_in_static_libc(const char* name);
