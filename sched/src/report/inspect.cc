#include "tern/sched/internal/inspect.h"

#include <algorithm>
#include <array>

#include "core/locals.h"
#include "core/scheduler.h"
#include "report/describe.h"
#include "tern/base/backtrace.h"
#include "tern/sched/internal/profiling.h"

namespace tern::sched {
namespace {

using Frames = std::array<uintptr_t, GoroutineInfo::kMaxFrames>;

constexpr const char* kStates[] = {"dead", "runnable", "running", "waiting", "syscall"};
constexpr const char* kReasons[] = {"waiting",
                                    "sleep",
                                    "IO wait",
                                    "chan receive",
                                    "chan receive (nil chan)",
                                    "chan send",
                                    "chan send (nil chan)",
                                    "select",
                                    "select (no cases)",
                                    "sync.Mutex.Lock",
                                    "sync.RWMutex.Lock",
                                    "sync.RWMutex.RLock",
                                    "sync.Cond.Wait",
                                    "sync.WaitGroup.Wait",
                                    "semacquire"};
static_assert(std::size(kReasons) == static_cast<size_t>(WaitReason::semaphore) + 1);

void interrupt_thread_on(const Stack& stack) {
  const Goroutine* const goroutine = stack.goroutine;
  for (size_t i = 0; goroutine != nullptr && i < scheduler.workers.size(); ++i) {
    if (Worker& worker = scheduler.workers[i]; worker.goroutine == goroutine) worker.thread->interrupt();
  }
}

// The stack is held. Returns its context, or null if its thread has not stopped by `deadline`.
const std::byte* await_stillness(const Stack& stack, base::Nanos deadline) {
  constexpr base::Nanos kNap = 50 * base::kMicrosecond;  // A few times what a signal takes.
  for (;;) {
    const Stack::Use use = stack.use.load(std::memory_order_acquire);
    if (use != Stack::Use::running) return use == Stack::Use::parked ? stack.context : stack.resting_context;
    if (base::now() >= deadline) return nullptr;
    interrupt_thread_on(stack);
    base::nap_until(base::now() + kNap);
  }
}

}  // namespace

// What sched/gdb/tern-gdb.py needs to know, so that it works without debug information.
struct DebugFact {
  constexpr DebugFact(const char* key, size_t value) : name(key), number(value) {}
  constexpr DebugFact(const char* key, const void* value) : name(key), address(value) {}

  const char* name;
  union {
    size_t number;
    const void* address;
  };
};
extern "C" [[gnu::used, gnu::retain]] constinit const DebugFact tern_debug_layout[] = {
    {"states", kStates},
    {"wait_reasons", kReasons},
    {"goroutine.table", &all_goroutines},
    {"goroutine.chunk", GoroutineTable::kChunkSize},
    {"goroutine.size", sizeof(Goroutine)},
    {"goroutine.id", offsetof(Goroutine, id)},
    {"goroutine.stack", offsetof(Goroutine, stack)},
    {"goroutine.spawn_site", offsetof(Goroutine, spawn_site)},
    {"goroutine.state", offsetof(Goroutine, state)},
    {"goroutine.wait_reason", offsetof(Goroutine, wait_reason)},
    {"goroutine.name", offsetof(Goroutine, name)},
    {"goroutine.name_length", offsetof(Goroutine, name_length)},
    {"stack.context", offsetof(Stack, context)},
    {"worker.table", &scheduler.workers},
    {"worker.chunk", decltype(Scheduler::workers)::kChunkSize},
    {"worker.size", sizeof(Worker)},
    {"worker.goroutine", offsetof(Worker, goroutine)},
    {"worker.os_id", offsetof(Worker, os_id)},
    {nullptr, nullptr},
};

const char* GoroutineInfo::status() const {
  return state == GoroutineState::waiting ? kReasons[static_cast<size_t>(wait_reason)]
                                          : kStates[static_cast<size_t>(state)];
}

GoroutineInfo describe(const Goroutine& goroutine, const std::byte* context, std::span<uintptr_t> frames) {
  const GoroutineState state = goroutine.state.load(std::memory_order_acquire);
  const bool waits = state == GoroutineState::waiting;
  const Stack* const stack = goroutine.stack;
  size_t count = 0;
  if (context != nullptr) {
    count = base::capture_stack_ends(frames, context);
  } else if (stack == nullptr) {
    frames[count++] = reinterpret_cast<uintptr_t>(goroutine.closure_type->run);
  }
  const size_t kept = std::min(count, frames.size());
  return {.id = goroutine.id,
          .parent_id = goroutine.parent_id,
          .spawn_site = goroutine.spawn_site,
          .name = {goroutine.name, goroutine.name_length},
          .state = state,
          .wait_reason = waits ? goroutine.wait_reason : WaitReason::none,
          .wait_object = waits ? goroutine.wait_object : nullptr,
          .waited = waits && stack != nullptr ? stack->time_parked() : 0,
          .pinned = goroutine.is_pinned,
          .is_runtime = goroutine.is_runtime,
          .stack_size = stack_class_size(goroutine.stack_class),
          .frames = frames.first(kept),
          .elided_frames = count - kept};
}

void hold_all_stacks() {
  const size_t count = all_stacks.size();
  for (size_t i = 0; i < count; ++i) ++all_stacks[i].holds;
  base::fence_all_threads();
  for (size_t i = 0; i < scheduler.workers.size(); ++i) {
    if (Worker& worker = scheduler.workers[i]; worker.goroutine != nullptr) worker.thread->interrupt();
  }
}

void for_each_goroutine(void (*visit)(const GoroutineInfo&, void*), void* argument) {
  constexpr size_t kBatch = 32;  // Stacks for each fence.
  constexpr base::Nanos kPatience = 200 * base::kMillisecond;
  Frames frames;
  std::array<char, kMaxLabelText> labels;
  // Those that have not started come first, so that one which starts meanwhile is not missed.
  for (size_t i = 0, count = all_goroutines.size(); i < count; ++i) {
    const Goroutine& goroutine = all_goroutines[i];
    if (goroutine.state.load(std::memory_order_acquire) != GoroutineState::runnable || goroutine.stack != nullptr)
      continue;
    GoroutineInfo info = describe(goroutine, nullptr, frames);
    info.labels = copy_labels(goroutine.locals, labels);
    if (info.state == GoroutineState::runnable && !info.frames.empty()) visit(info, argument);
  }
  for (size_t begin = 0, count = all_stacks.size(); begin < count; begin += kBatch) {
    std::array<Stack*, kBatch> batch;
    size_t held = 0;
    for (size_t i = begin; i < std::min(begin + kBatch, count); ++i) {
      if (all_stacks[i].goroutine != nullptr) ++(batch[held++] = &all_stacks[i])->holds;
    }
    if (held != 0) base::fence_all_threads();
    const base::Nanos deadline = base::now() + kPatience;
    // Visits come after the holds. They may call malloc, whose lock a goroutine may have while it is held up.
    struct Seen {
      GoroutineInfo info;
      Frames frames;
      std::array<char, Goroutine::kNameSize> name;
      std::array<char, kMaxLabelText> labels;
    };
    std::array<Seen, kBatch> seen;
    size_t described = 0;
    for (Stack* stack : std::span(batch).first(held)) {
      const std::byte* const context = await_stillness(*stack, deadline);
      if (const Goroutine* goroutine = stack->goroutine) {
        Seen& one = seen[described++];
        one.info = describe(*goroutine, context, one.frames);
        one.info.name = {one.name.data(), one.info.name.copy(one.name.data(), one.name.size())};
        one.info.labels = copy_labels(goroutine->locals, one.labels);
      }
      --stack->holds;
    }
    for (const Seen& one : std::span(seen).first(described)) visit(one.info, argument);
  }
}

}  // namespace tern::sched
