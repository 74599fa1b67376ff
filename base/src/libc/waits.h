// Calls that may wait. The thread is safe meanwhile, so no handshake signals it, and the scheduler is told.
//
// The caller may be malloc, a signal handler or the child of a vfork. So nothing here allocates or starts a thread.
#pragma once

#include "libc/call.h"
#include "tern/base/internal/thread.h"
#include "tern/base/supervisor.h"

namespace tern::base::libc {

Word wait_in(const Call& call, BlockingCall::Kind kind);

TERN_INLINE Word waits(const Call& call) {
  return Thread::current() != nullptr ? wait_in(call, BlockingCall::Kind::waits) : call.forward();
}
TERN_INLINE Word sleeps(const Call& call) {
  return Thread::current() != nullptr ? wait_in(call, BlockingCall::Kind::sleeps) : call.forward();
}

// syscall, for the waits that libc has no function for. std::future, std::latch and std::atomic use a futex.
Word may_wait(const Call& call);

// longjmp, by which a signal handler puts a time limit on a call. It ends the waits that it leaves.
Word jumps(const Call& call);

}  // namespace tern::base::libc
