// Capturing call stacks. symbolizer.h names their frames.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tern::base {

// Fills `addresses`, innermost first, and returns how many frames there are. Each address lies inside the call (or the
// interrupted instruction), so it can be looked up as it is. Needs no frame pointers, lock or memory.
// `context` is a still context of fiber.h, or null for the caller's own stack. A context that was saved in a signal
// handler gives the frames that the signal interrupted.
size_t capture_stack(std::span<uintptr_t> addresses, const std::byte* context = nullptr);

// Likewise, for the code that a signal interrupted. `signal_context` is the handler's third argument.
size_t capture_interrupted_stack(std::span<uintptr_t> addresses, const void* signal_context);

// As capture_stack, but of a stack that does not fit it keeps both ends, half of `addresses` each.
size_t capture_stack_ends(std::span<uintptr_t> addresses, const std::byte* context);

// As capture_stack, and gives each frame's lowest address in `bottoms`, which is as long as `addresses`.
size_t capture_frames(std::span<uintptr_t> addresses, std::span<uintptr_t> bottoms, const std::byte* context);

}  // namespace tern::base
