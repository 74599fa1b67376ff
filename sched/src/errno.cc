#include "tern/sched/errno.h"

#include "tern/base/arch.h"

namespace tern::sched {

[[gnu::noinline]] int* errno_location() noexcept {
  base::compiler_fence();  // Or the compiler may find that this is pure, and reuse an earlier call.
  return __errno_location();
}

}  // namespace tern::sched
