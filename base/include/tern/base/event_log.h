// The raw material of an execution trace: what happened, in one order for all threads.
//
// A goroutine's change of state is logged before another thread can act on it, so the order agrees with cause and
// effect. The log knows nothing of Go's format. Processors and sequence numbers are worked out afterwards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"
#include "tern/base/internal/thread.h"
#include "tern/base/internal/tracing.h"
#include "tern/base/stack_table.h"

namespace tern::base {

enum class EventKind : uint8_t {
  // `subject` is a goroutine's id.
  go_found,   // It was there at the start. `detail` is its state, and `text` its stack and name.
  go_create,  // `text` is its entry and name.
  go_run,
  go_yield,
  go_block,  // `detail` is the wait reason.
  go_unblock,
  go_syscall,
  go_exit,
  // `subject` is a task's id or zero, and `text` has the name.
  task_begin,  // `value` is the parent's id.
  task_end,
  region_begin,
  region_end,
  message,  // The label of `stack` is the category.
  // `subject` is the heap's goal, and `value` its size.
  cycle_begin,
  cycle_end,
  // `detail` is a Work.
  work_begin,
  work_end,
};

enum class Work : uint8_t { assist, background_mark, idle_mark, sweep, handshake };

struct Event {
  EventKind kind;
  uint8_t detail = 0;
  int thread = 0;  // The kernel's id. Zero stands for the caller.
  uint64_t subject = 0;
  uint64_t value = 0;
  const StackRecord* stack = nullptr;
  const StackRecord* text = nullptr;
  Nanos time = 0;
};

// Keeps the log from closing. Use it only if it converts to true, and briefly.
class EventWriter {
 public:
  EventWriter();
  ~EventWriter();
  EventWriter(const EventWriter&) = delete;
  EventWriter& operator=(const EventWriter&) = delete;

  explicit operator bool() const { return open_; }
  StackTable& stacks() const;
  void append(Event event) const;

 private:
  ScopeIfAttached scope_;  // So that a preemption cannot hold up close().
  bool open_;
};

[[gnu::cold]] void log_event_slow(EventKind kind, uint8_t detail, uint64_t subject, uint64_t value);

TERN_INLINE void log_event(EventKind kind, uint64_t subject, uint64_t value) {
  if (is_logging_events()) log_event_slow(kind, 0, subject, value);
}

// Shows a stretch of the collector's work in a trace.
class LoggedWork {
 public:
  TERN_INLINE explicit LoggedWork(Work work, bool happens = true)
      : work_(work), logged_(is_logging_events() && happens) {
    if (logged_) log_event_slow(EventKind::work_begin, static_cast<uint8_t>(work_), 0, 0);
  }
  TERN_INLINE ~LoggedWork() {
    if (logged_) log_event_slow(EventKind::work_end, static_cast<uint8_t>(work_), 0, 0);
  }
  LoggedWork(const LoggedWork&) = delete;
  LoggedWork& operator=(const LoggedWork&) = delete;

 private:
  Work work_;
  bool logged_;
};

// Logs from its construction until close(). There may be only one at a time.
class EventLog {
 public:
  static constexpr size_t kCapacity = size_t{2} << 20;  // In events: 96 MiB, resident only as it fills.

  // Throws std::bad_alloc if there is no address space for it.
  EventLog();
  ~EventLog();
  EventLog(const EventLog&) = delete;
  EventLog& operator=(const EventLog&) = delete;

  // Later events are dropped.
  bool is_full() const;
  // The events last as long as this object.
  std::span<const Event> close();
};

}  // namespace tern::base
