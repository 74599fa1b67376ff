// sigtimedwait and sigwaitinfo fail with EINTR when a handler runs. Tern defines them, and an attached thread is safe
// while it waits in one, so that no handshake ends the wait.
#pragma once

#include <csignal>

namespace tern::base {

int await_signal(const sigset_t* set, siginfo_t* info, const timespec* timeout);

}  // namespace tern::base
