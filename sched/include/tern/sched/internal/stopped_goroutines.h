// Goroutines as a heap snapshot sees them. Not for users.
// Only for a copy of the process that was made while the world was stopped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/thread.h"
#include "tern/sched/internal/inspect.h"

namespace tern::sched {

struct StoppedGoroutine {
  GoroutineInfo info;                  // Its frames are the innermost kMaxFrames.
  std::span<const uintptr_t> bottoms;  // The lowest address of each of those.
  base::StackBounds stack;             // Empty if it has not started.
  const std::byte* parked_at;          // Its stack pointer. Null if a thread is on the stack.
  std::span<const std::byte> closure;  // What its record holds of that: the bytes, or a pointer to them.
  const void* group;                   // The WaitGroup that its end will tell.
  // No timer, descriptor or thread waits to wake it. Only code that reaches what it waits on can, and that holds a
  // pointer to its stack.
  bool needs_peer;
};

// The order is the same each time. Unless `unwind`, there are no frames.
void for_each_stopped_goroutine(bool unwind, void (*visit)(const StoppedGoroutine& goroutine, void* argument),
                                void* argument);

}  // namespace tern::sched
