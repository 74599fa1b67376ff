// Decides when the pages that malloc has freed go back to the OS. It has no thread, and runs on malloc's slow paths.
//
// A program that frees a lot and then sleeps never calls again, so a drop in use is released at once, all but an
// allowance. A program that keeps coming back for the same memory would fault it in again each time, so what it takes
// back soon after a release is added to the allowance. Pages that stay free for seconds go regardless.
#pragma once

#include "tern/base/internal/os.h"

namespace tern::heap {

// Call these with no lock held that malloc's other threads must wait for. Neither waits for another caller.

// After malloc has taken pages from the page heap or given some back.
void note_malloc_pages_changed();
// Every second or so. Returns whether more is waiting to be released.
bool release_idle_malloc_pages();

// For fork.
void lock_scavenger();
void unlock_scavenger();

}  // namespace tern::heap
