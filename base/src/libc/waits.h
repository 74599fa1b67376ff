// Calls that may wait. The thread is safe meanwhile, so no handshake signals it, and the scheduler is told.
//
// The caller may be malloc, a signal handler or the child of a vfork. So nothing here allocates, starts a thread or
// waits for a processor.
#pragma once

#include "libc/call.h"
#include "tern/base/internal/thread.h"

namespace tern::base::libc {

Word wait_in(const Call& call, bool ends_by_itself);

TERN_INLINE Word waits(const Call& call) {
  return Thread::current() != nullptr ? wait_in(call, false) : call.forward();
}
TERN_INLINE Word sleeps(const Call& call) {
  return Thread::current() != nullptr ? wait_in(call, true) : call.forward();
}

// syscall, for the waits that libc has no function for. std::future, std::latch and std::atomic use a futex.
Word may_wait(const Call& call);

}  // namespace tern::base::libc
