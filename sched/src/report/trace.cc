#include "tern/sched/trace.h"

#include <atomic>

#include "tern/base/event_log.h"

namespace tern::trace {
namespace {

using base::EventKind;

// Returns whether it was logged.
bool log_annotation(EventKind kind, uint64_t task, uint64_t parent, std::string_view text,
                    std::string_view category = {}) {
  const base::EventWriter writer;
  if (!writer) return false;
  const bool ends = kind == EventKind::task_end || kind == EventKind::region_end;
  writer.append({.kind = kind,
                 .subject = task,
                 .value = parent,
                 .stack = ends ? nullptr : &writer.stacks().intern_caller(category),
                 .text = ends ? nullptr : &writer.stacks().intern({}, text)});
  return true;
}

}  // namespace

uint64_t Task::begin(uint64_t parent, std::string_view name) {
  static constinit std::atomic<uint64_t> last_id{0};
  const uint64_t id = ++last_id;
  log_annotation(EventKind::task_begin, id, parent, name);
  return id;
}

void Task::end() const { log_annotation(EventKind::task_end, id_, 0, {}); }

bool Region::begin(uint64_t task, std::string_view name) {
  return log_annotation(EventKind::region_begin, task, 0, name);
}

void Region::end() { log_annotation(EventKind::region_end, 0, 0, {}); }

void log(std::string_view category, std::string_view message) {
  if (is_enabled()) log_annotation(EventKind::message, 0, 0, message, category);
}

void log(const Task& task, std::string_view category, std::string_view message) {
  if (is_enabled()) log_annotation(EventKind::message, task.id(), 0, message, category);
}

}  // namespace tern::trace
