// What a goroutine or a plain thread has of Local and Labels. One that uses neither has only a null pointer.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "core/caller.h"

namespace tern::sched {

struct Locals;

TERN_INLINE std::atomic<Locals*>& locals_of(Goroutine* goroutine_or_this_thread) {
  return goroutine_or_this_thread != nullptr ? goroutine_or_this_thread->locals : thread_state()->locals;
}

TERN_INLINE Locals* own_locals() { return locals_of(current_goroutine()).load(std::memory_order_relaxed); }

struct DiscardLocals {
  void operator()(Locals* locals) const;
};
// For a goroutine that is not yet started.
using Inheritance = std::unique_ptr<Locals, DiscardLocals>;

// Copies what `go` passes on. Null if there is nothing. It runs users' code, so call it outside any scope.
Inheritance bequeath();

// Destroys the caller's own, which are not null. Likewise outside any scope.
void end_locals(std::atomic<Locals*>& locals);

// From any thread, or a signal handler. Returns the part of `buffer` that it has filled.
std::string_view copy_labels(const std::atomic<Locals*>& locals, std::span<char> buffer);

}  // namespace tern::sched
