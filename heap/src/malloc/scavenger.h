// Decides when the pages that malloc has freed go back to the OS.
//
// A program that frees a lot and then sleeps never calls again, so a drop in use is released at once, all but a small
// allowance. A program that keeps coming back for the same memory would fault it in again each time, so what it takes
// back soon after a release is added to the allowance. That is a loan, which a thread calls in once the program has
// stopped. Pages that stay free for seconds go regardless.
#pragma once

#include <atomic>

#include "tern/base/internal/os.h"

namespace tern::heap {

// Call these with no lock held that malloc's other threads must wait for. Neither waits for another caller.

// After malloc has taken pages from the page heap or given some back.
void note_malloc_pages_changed();
// Often, while malloc is in use. About once a second it takes from idle threads' caches, and releases idle pages.
void do_malloc_chores();

// While this is set, call the next from malloc and not from free: libc frees under a lock that pthread_create takes.
extern std::atomic<bool> scavenger_wants_thread;
void start_scavenger_thread();

// For fork.
void lock_scavenger();
void unlock_scavenger();
// In the child, under that lock.
void forget_scavenger_thread();

}  // namespace tern::heap
