// The signal behind a handshake.
//
// Every signal that a program can name is the program's. It may handle it, wait for it, or block and reset all at once,
// and two that are pending merge, so sharing one loses some of each side's. Tern shares glibc's instead: the real-time
// signal with which setuid reaches every thread. Those queue, the C library lets nobody block, await or handle this
// one, Go's runtime leaves it alone, and debuggers pass it on. Tern marks its own, and gives glibc the rest.
#pragma once

#include <csignal>
#include <cstdint>

namespace tern::base {

// Returns 0 or an errno value. The thread runs Registry::on_signal with the ticket.
int send_handshake_signal(int os_id, uint32_t ticket);

// For a mask that was inherited, or set by a raw system call.
void unblock_handshake_signal();

// For a handler that nothing but a fault may interrupt, not even a handshake.
sigset_t all_signals_but_faults();

}  // namespace tern::base
