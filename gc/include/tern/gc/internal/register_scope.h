// Protects a pointer that only a register holds. Not for users.
#pragma once

#include <cstddef>

#include "tern/base/internal/thread.h"

namespace tern::gc {

// Between an atomic load and the Ptr that takes its result, only a register holds the object. Handshakes see the
// registers of an attached thread outside blocking(); for any other, this makes them wait.
class RegisterScope {
 public:
  TERN_INLINE RegisterScope() {
    if (base::fast_paths().load<size_t, offsetof(base::FastPaths, stack_size)>() == 0) [[unlikely]] {
      thread_ = enter();
    }
  }
  TERN_INLINE ~RegisterScope() {
    if (thread_ != nullptr) [[unlikely]] {
      leave(*thread_);
    }
  }
  RegisterScope(const RegisterScope&) = delete;
  RegisterScope& operator=(const RegisterScope&) = delete;

 private:
  static base::Thread* enter();
  static void leave(base::Thread& thread);

  base::Thread* thread_ = nullptr;
};

}  // namespace tern::gc
