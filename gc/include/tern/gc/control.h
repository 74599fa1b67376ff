// Steering the collector. Every function may be called from any goroutine or thread.
#pragma once

#include <cstdint>

#include "tern/gc/function.h"
#include "tern/gc/stats.h"

namespace tern {

// Runs a full cycle, sweeps, and waits for the destructors that are due. It stops waiting for them once none has
// finished for a second, and does not wait for them when a destructor calls it.
void collect();

// Collects, then gives every free page back to the OS.
void free_os_memory();

// Sets GOGC and returns the old value. A negative value turns it off, and reads back as -1.
int set_gc_percent(int percent);

// Sets GOMEMLIMIT in bytes and returns the old value. A negative value only asks. The largest int64_t means no limit.
int64_t set_memory_limit(int64_t bytes);
int64_t memory_limit();

// `callback` runs on a runtime goroutine, at most once a second, while collecting cannot hold the memory limit.
// It replaces the previous one; an empty function removes it.
void on_memory_pressure(Function<void(const MemStats&)> callback);

// Has the collector scan the calling thread's stack from now on. Storing a Ptr or allocating does the same.
void attach_thread();

}  // namespace tern
