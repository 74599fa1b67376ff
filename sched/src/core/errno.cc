#include <cerrno>

// Before the header gives the macro its new meaning.
static int* libc_errno() { return &errno; }

#include "tern/base/internal/arch.h"
#include "tern/sched/errno.h"

namespace tern::sched {

[[gnu::noinline]] int* errno_location() noexcept {
  base::compiler_fence();  // Or the compiler may find that this is pure, and reuse an earlier call.
  return libc_errno();
}

}  // namespace tern::sched
