// The signal behind a handshake, and keeping it whatever the host does with its own.
//
// Programs treat signals wholesale: they block all, wait for all, or reset all handlers. If that took this signal from
// an attached thread, no cycle would end again. So on such a thread it cannot be blocked, the thread is safe while it
// waits for signals, and whoever has waited too long for an answer puts the handler back.
#pragma once

#include <csignal>

namespace tern::base {

// Go's choice, for Go's reasons: few programs use it, its default is to be ignored, and debuggers pass it on.
inline constexpr int kHandshakeSignal = SIGURG;

// Installs Registry::on_signal, unless it is there. Returns whether it was missing, so that signals may have been lost.
bool take_handshake_signal();
// For the handler: runs the one that it took the place of.
void pass_to_host(siginfo_t* info, void* context);

// Sets the thread's mask and returns the old one. Unlike the host's calls, it can block the signal.
sigset_t swap_signal_mask(const sigset_t& mask);
void unblock_handshake_signal();
void send_handshake_signal(int os_id);

}  // namespace tern::base
