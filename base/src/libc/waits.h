// Calls that may wait. The thread is safe meanwhile, so no handshake signals it, and the scheduler is told.
//
// The caller may be malloc, a signal handler or the child of a vfork. So nothing here allocates or starts a thread.
#pragma once

#include "libc/call.h"
#include "tern/base/internal/thread.h"
#include "tern/base/supervisor.h"

namespace tern::base::libc {

Word wait_in(const Call& call, BlockingCall::Kind kind);

// As a part of the wait for a lock.
void nap_for_lock(Nanos deadline);

TERN_INLINE Word waits(const Call& call) {
  return Thread::current() != nullptr ? wait_in(call, BlockingCall::Kind::waits) : call.forward();
}
TERN_INLINE Word sleeps(const Call& call) {
  return Thread::current() != nullptr ? wait_in(call, BlockingCall::Kind::sleeps) : call.forward();
}

// An event loop makes these calls by the million, and they never wait. But some are slow, since a send runs the network
// stack and a busy kernel switches threads in any. Each that the scheduler took for a wait would cost hundreds of
// hand-offs, beside which asking the kernel is cheap.
Word uses_socket(const Call& call);
Word polls(const Call& call);

// syscall, for the waits that libc has no function for. std::future, std::latch and std::atomic use a futex.
Word may_wait(const Call& call);

// longjmp, by which a signal handler puts a time limit on a call. It ends the waits that it leaves.
Word jumps(const Call& call);

}  // namespace tern::base::libc
