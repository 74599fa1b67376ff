// The signal mask of the runtime's threads, and keeping it from the programs that they start.
//
// Those threads block the host's signals, and a new program inherits the mask of the thread that started it. So a
// goroutine's child would ignore SIGTERM and Ctrl-C. Opening the mask around the call is no cure: a signal that the
// host awaits with sigwait or a signalfd would arrive on this thread, and end the process. Only fork has a hook. So
// Tern defines the C library's other ways to start a program, and gives the child an empty mask in place of the
// runtime's. A mask that the host has set is passed on as ever.
//
// A thread that a goroutine starts keeps the runtime's mask, for the sake of the host's sigwait. The mask itself is
// what marks a thread, so the children of that one are covered too.
#pragma once

#include <csignal>

namespace tern::base {

sigset_t runtime_signal_mask();

// shell.cc's fork handler.
void unlock_shell_in_child();

}  // namespace tern::base
