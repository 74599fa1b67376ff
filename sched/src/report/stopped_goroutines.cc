#include "tern/sched/internal/stopped_goroutines.h"

#include <array>

#include "core/stack.h"
#include "report/describe.h"
#include "tern/base/backtrace.h"

namespace tern::sched {

void for_each_stopped_goroutine(bool unwind, void (*visit)(const StoppedGoroutine&, void*), void* argument) {
  std::array<uintptr_t, GoroutineInfo::kMaxFrames> frames;
  std::array<uintptr_t, GoroutineInfo::kMaxFrames> bottoms;
  for (size_t i = 0; i < all_goroutines.size(); ++i) {
    const Goroutine& goroutine = all_goroutines[i];
    if (goroutine.state.load(std::memory_order_relaxed) == GoroutineState::dead) continue;
    StoppedGoroutine stopped{};
    stopped.info = describe(goroutine, nullptr, frames);
    stopped.group = goroutine.group;
    const bool waits = stopped.info.state == GoroutineState::waiting;
    if (goroutine.closure_is_inline && !waits) stopped.closure = {goroutine.closure, goroutine.closure_type->size};
    if (!goroutine.closure_is_inline) stopped.closure = std::as_bytes(std::span(&goroutine.outside_closure, 1));
    if (const Stack* const stack = goroutine.stack) {
      const Stack::Use use = stack->use.load(std::memory_order_relaxed);
      stopped.stack = stack->bounds;
      stopped.parked_at = use == Stack::Use::parked ? stack->context : nullptr;
      stopped.needs_peer = waits && stopped.parked_at != nullptr && !goroutine.has_deadline &&
                           stopped.info.wait_reason != WaitReason::io;
      const std::byte* const context = use == Stack::Use::resting ? stack->resting_context : stopped.parked_at;
      if (unwind && context != nullptr) {
        const size_t count = base::capture_frames(frames, bottoms, context);
        stopped.info.frames = std::span(frames).first(count);
        stopped.bottoms = std::span(bottoms).first(count);
      }
    }
    visit(stopped, argument);
  }
}

}  // namespace tern::sched
