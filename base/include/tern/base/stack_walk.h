// Following a stack's frames outwards. It takes no lock, allocates nothing and survives a damaged stack, so malloc, a
// signal handler and the collector may all do it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/arch.h"

namespace tern::base {

// Where a context of fiber.h will resume.
Frame frame_of_context(const std::byte* context);

// Calls `visit` with each frame that `first` leads to, itself included, until it returns false. A frame whose code has
// no unwind tables, such as a JIT's, is the last. The frames must stand still.
void walk_stack(const Frame& first, bool (*visit)(const Frame& frame, void* argument), void* argument);

// The stack pointer does not always tell which part of a stack is in use. A fiber or a signal handler may run on other
// memory, or on a local array, with live frames below it.
struct LiveFrames {
  // The walk came to the frame that started the thread or goroutine, so nothing below `low` is in use.
  bool are_all = false;
  const std::byte* low = nullptr;  // The lowest address of the stack that the walk found in use.
  // The registers that the outermost signal saved, if a handler is running.
  std::span<const std::byte> signal_frame;
};

// For a stack that stands still.
LiveFrames find_live_frames(const Frame& innermost, StackBounds stack);

// Whether nothing below a goroutine's context is in use. Safe, but meaningless, if the goroutine resumes meanwhile.
bool is_innermost_context(const std::byte* context, StackBounds stack);

// Learns what the first frame of every thread looks like, from the caller's. Until then no thread's frames `are_all`.
void note_thread_entry();

}  // namespace tern::base
