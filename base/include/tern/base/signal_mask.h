// Which signals Tern's threads take.
//
// The collector's and the other service threads take none of the host's: a program need not know that they exist.
// Those that run goroutines get the mask of the host's thread that first used the scheduler, as a thread pool's would.
#pragma once

#include <csignal>

namespace tern::base {

// What a runtime thread starts with.
sigset_t runtime_signal_mask();

// Remembers the caller's mask, unless it is a runtime thread's. Returns whether it has. Call it until then, one caller
// at a time.
bool note_host_signal_mask();
// Gives the caller that mask. False if there is none yet.
bool adopt_host_signal_mask();

}  // namespace tern::base
