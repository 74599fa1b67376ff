// What a signal handler can tell about the code that it interrupted.
#pragma once

#include <cstdint>

namespace tern::base {

// Notes where the C and C++ libraries, the loader and malloc lie. Call it once, before is_preemptible.
void find_unpreemptible_code();

// Whether the code that a handler's `context` interrupted can wait a long time without holding up the runtime.
bool is_preemptible(const void* context);
bool is_preemptible_at(uintptr_t pc);

// Whether the signal found the thread asleep in a system call, and outside any NoPreemptScope.
bool was_asleep(const void* context);

}  // namespace tern::base
