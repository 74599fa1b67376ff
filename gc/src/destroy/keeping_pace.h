// Holds up threads that make objects faster than their destructors run.
#pragma once

#include <cstdint>

#include "tern/base/internal/thread.h"
#include "tern/base/nanos.h"

namespace tern::gc {

// The waiter may hold a lock that a destructor spins for.
inline constexpr base::Nanos kLongestWaitForDestructors = 100 * base::kMillisecond;

// For a destructor that allocates objects which have one.
void count_made_by_destructors(uint64_t objects);
// For any other thread that is about to allocate `objects` with destructors, in a RuntimeScope: waits until twice as
// many have run for it. It returns false if they were too slow. For blocked ones it waits only later, when it gives up
// one of libc's locks.
bool keep_pace_with_destructors(base::Thread& thread, uint64_t objects);

}  // namespace tern::gc
