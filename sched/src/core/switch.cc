// A goroutine that parks switches straight to the next one in its processor's queue. Anything more, such as stealing,
// polling or waiting, happens on the worker's own stack, so a parked goroutine's stack stays shallow.
//
// A goroutine can be queued before its thread has left its stack. Nobody waits for that on a goroutine's stack, or two
// threads could each wait for the other.
#include "core/switch.h"

#include <utility>

#include "core/caller.h"
#include "core/locals.h"
#include "core/preempt.h"
#include "report/report.h"

namespace tern::sched {
namespace {

[[noreturn]] void goroutine_main(void* worker);

TERN_INLINE void bind(Stack& stack, Goroutine& goroutine) {
  goroutine.stack = &stack;
  stack.goroutine.store(&goroutine, std::memory_order_relaxed);
}

// `stack` is claimed.
TERN_INLINE void bind_fresh(Stack& stack, Goroutine& goroutine) {
  if (base::has_tsan()) stack.fiber.begin(stack.bounds.low, stack.bounds.high, goroutine.id);
  bind(stack, goroutine);
  stack.context = base::make_context(stack.bounds.high, goroutine_main);
}

// Gets a stack ready to be switched to, if that takes no waiting and no system call.
TERN_INLINE bool try_prepare(Processor& processor, Goroutine& goroutine) {
  if (goroutine.stack != nullptr) return goroutine.stack->try_claim();
  // ThreadSanitizer would order a new goroutine after the one that made its fiber.
  if (goroutine.stack_class != kDefaultStackClass || base::has_tsan()) return false;
  Stack* const stack = processor.stacks.take();
  if (stack == nullptr) return false;
  if (!stack->try_claim()) [[unlikely]] {
    free_stack(&processor.stacks, *stack);
    return false;
  }
  bind_fresh(*stack, goroutine);
  return true;
}

TERN_INLINE bool chores_are_due(Processor& processor) {
  return --processor.until_chores <= 0 || processor.chores_wanted.load(std::memory_order_relaxed);
}

TERN_INLINE Goroutine* pick_quickly(Worker& worker) {
  Processor* const processor = worker.processor;
  return processor == nullptr || chores_are_due(*processor) ? nullptr : processor->queue.pop();
}

TERN_INLINE void begin_turn(Worker& worker, Goroutine& goroutine) {
  goroutine.on_run();
  worker.goroutine.store(&goroutine, std::memory_order_relaxed);
  bump(worker.processor->switches);
}

// The first thing on the new stack, which is `here`, or null for the worker's own.
TERN_INLINE void finish_switch(Worker& worker, Stack* here) {
  if (base::has_asan()) {
    (here != nullptr ? here->fiber : worker.native_fiber).arrive();
    gc::StackRoot::note_fake_stack(*worker.thread);
  }
  Stack* const left = worker.left_stack;
  if (left == nullptr) return;
  if (left->goroutine.load(std::memory_order_relaxed) != nullptr) {
    left->use.store(Stack::Use::parked, std::memory_order_release);
    return;
  }
  if (base::has_tsan()) left->fiber.end();
  left->context = nullptr;
  left->use.store(Stack::Use::parked, std::memory_order_release);
  free_stack(worker.processor != nullptr ? &worker.processor->stacks : nullptr, *left);
}

[[gnu::noinline]] void tell_sanitizers(Worker& worker, Stack* from, Stack* to) {
  const base::StackBounds bounds = to != nullptr ? to->bounds : worker.thread->native_stack();
  (from != nullptr ? from->fiber : worker.native_fiber)
      .leave(to != nullptr ? to->fiber : worker.native_fiber, bounds.low, bounds.high);
}

// Goes from one stack to a prepared goroutine's. Null stands for the worker's own stack. Returns on coming back.
TERN_INLINE Worker& jump(Worker& worker, Stack* from, Goroutine* to) {
  std::byte* context = nullptr;
  if (to != nullptr) {
    begin_turn(worker, *to);
    to->stack->root->resume(*worker.thread, to->stack->bounds);
    context = to->stack->context;
  } else {
    worker.goroutine.store(nullptr, std::memory_order_relaxed);
    gc::StackRoot::resume_native(*worker.thread);
    context = worker.native_context;
  }
  worker.left_stack = from;
  const base::ExceptionState exceptions = *worker.exceptions;
  if (base::is_sanitized()) tell_sanitizers(worker, from, to != nullptr ? to->stack : nullptr);

  auto& resumer = *static_cast<Worker*>(
      base::switch_context(from != nullptr ? &from->context : &worker.native_context, context, &worker));

  *resumer.exceptions = exceptions;
  finish_switch(resumer, from);
  return resumer;
}

TERN_INLINE void check_overflow(const Stack& stack) {
  if (!stack.guarded && has_overflowed(stack)) [[unlikely]] {
    report_overflow(stack);
  }
}

// `next` may be null.
TERN_INLINE Worker& leave(Worker& worker, Stack& stack, Goroutine* next) {
  check_overflow(stack);
  worker.yield_wanted.store(false, std::memory_order_relaxed);
  if (next != nullptr && !try_prepare(*worker.processor, *next)) worker.successor = std::exchange(next, nullptr);
  return jump(worker, &stack, next);
}

// Ends the running goroutine. Returns only if a new one has taken over its stack, which saves a switch.
[[gnu::noinline]] Worker& exit_goroutine(Stack& stack) {
  Worker* const worker = current_worker();
  if (worker == nullptr) refuse_forked_child();
  enter_scheduler(*worker);
  check_overflow(stack);
  stack.goroutine.store(nullptr, std::memory_order_relaxed);
  retire_goroutine(worker->processor, *worker->goroutine.load(std::memory_order_relaxed));
  Goroutine* const next = pick_quickly(*worker);
  if (next == nullptr || next->stack != nullptr || next->stack_class != stack.size_class || base::is_sanitized()) {
    leave(*worker, stack, next);
    __builtin_unreachable();
  }
  worker->yield_wanted.store(false, std::memory_order_relaxed);
  bind(stack, *next);
  begin_turn(*worker, *next);
  base::reset_float_control();
  return *worker;
}

void goroutine_main(void* first_worker) {
  auto* worker = static_cast<Worker*>(first_worker);
  Stack& stack = *worker->goroutine.load(std::memory_order_relaxed)->stack;
  *worker->exceptions = {};
  finish_switch(*worker, &stack);
  for (;;) {
    leave_scheduler(*worker);
    Goroutine& goroutine = *stack.goroutine.load(std::memory_order_relaxed);
    run_closure(goroutine);
    if (goroutine.locals.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
      end_locals(goroutine.locals);
    }
    // Or the next goroutine's uninitialised locals would keep this one's objects alive.
    base::scrub_stack(stack.bounds.low);
    worker = &exit_goroutine(stack);
  }
}

void claim_patiently(Worker& worker, Stack& stack) {
  for (int round = 0; !stack.try_claim(); ++round) {
    if (!wake_stack(stack)) pause_for_stack(*worker.thread, round);
  }
}

}  // namespace

void run_goroutine(Worker& worker, Goroutine& goroutine) {
  if (goroutine.stack != nullptr) {
    claim_patiently(worker, *goroutine.stack);
  } else {
    Stack& stack = allocate_stack(worker.processor->stacks, goroutine.stack_class);
    claim_patiently(worker, stack);
    bind_fresh(stack, goroutine);
  }
  jump(worker, nullptr, &goroutine);
}

Worker& switch_away(Worker& worker) {
  Goroutine& goroutine = *worker.goroutine.load(std::memory_order_relaxed);
  if (goroutine.is_pinned) [[unlikely]] {
    park_pinned(worker);
    return worker;
  }
  return leave(worker, *goroutine.stack, pick_quickly(worker));
}

}  // namespace tern::sched

namespace tern {

void yield() {
  using namespace sched;
  Worker* const worker = current_worker();
  if (worker == nullptr) return base::yield_cpu();
  enter_scheduler(*worker);
  Goroutine& self = *worker->goroutine.load(std::memory_order_relaxed);
  Processor* const processor = worker->processor;
  if (worker->is_in_grace()) [[unlikely]] {
    return leave_scheduler(*worker);  // It is in nobody's way.
  }
  if (self.is_pinned) [[unlikely]] {
    yield_thread(*worker, scheduler.waiting);
    return leave_scheduler(*worker);
  }
  Goroutine* const next = pick_quickly(*worker);
  if (processor == nullptr || !scheduler.queue.empty()) {
    // Behind everything that waits.
    self.on_yield();
    enqueue_shared(self);
  } else if (next != nullptr || !scheduler.waiting.empty() || chores_are_due(*processor)) {
    if (!scheduler.waiting.empty()) processor->until_chores = 0;
    self.on_yield();
    push_local(*processor, self);
  } else {
    worker->yield_wanted.store(false, std::memory_order_relaxed);
    bump(processor->switches);
    return leave_scheduler(*worker);
  }
  leave_scheduler(leave(*worker, *self.stack, next));
}

}  // namespace tern
