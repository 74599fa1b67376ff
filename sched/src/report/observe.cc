// Goroutines as execution traces and CPU profiles see them.
#include "report/observe.h"

#include "core/caller.h"
#include "core/locals.h"
#include "tern/sched/internal/profiling.h"

namespace tern::sched {

using base::EventKind;

namespace {

std::string_view name_of(const Goroutine& goroutine) { return {goroutine.name, goroutine.name_length}; }

}  // namespace

bool running_goroutine_name(std::string_view& name) {
  const Goroutine* const goroutine = current_goroutine();
  if (goroutine != nullptr) name = name_of(*goroutine);
  return goroutine != nullptr;
}

std::string_view running_labels(std::span<char> buffer) { return copy_labels(locals_of(current_goroutine()), buffer); }

void log_transition_slow(EventKind kind, const Goroutine& goroutine) {
  const base::EventWriter writer;
  if (!writer) return;
  base::Event event{.kind = kind, .detail = static_cast<uint8_t>(goroutine.wait_reason), .subject = goroutine.id};
  if (kind != EventKind::go_run && kind != EventKind::go_exit) event.stack = &writer.stacks().intern_caller();
  if (kind == EventKind::go_create) {
    const auto entry = reinterpret_cast<uintptr_t>(goroutine.closure_type->run);
    event.text = &writer.stacks().intern({&entry, 1}, name_of(goroutine));
  }
  writer.append(event);
}

void log_existing_goroutines() {
  const auto log = [](const GoroutineInfo& goroutine, void* /*argument*/) {
    int thread = 0;
    const bool has_thread = goroutine.state == GoroutineState::running || goroutine.state == GoroutineState::syscall;
    for (size_t i = 0; has_thread && i < scheduler.workers.size(); ++i) {
      const Goroutine* const running = scheduler.workers[i].goroutine;
      if (running != nullptr && running->id == goroutine.id) thread = scheduler.workers[i].os_id;
    }
    const base::EventWriter writer;
    if (!writer || (has_thread && thread == 0)) return;
    writer.append({.kind = EventKind::go_found,
                   .detail = static_cast<uint8_t>(goroutine.state),
                   .thread = thread,
                   .subject = goroutine.id,
                   .text = &writer.stacks().intern(goroutine.frames, goroutine.name)});
  };
  for_each_goroutine(log, nullptr);
}

}  // namespace tern::sched
