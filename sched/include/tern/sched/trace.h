// Marks a program's own work in an execution trace. While no trace is being taken, each costs one test.
// Names are copied, and cut at 1,000 bytes. They may be used on plain threads too.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "tern/base/internal/tracing.h"

namespace tern::trace {

// A logical operation, such as a request. It may involve many goroutines, and may be moved to end on another.
// Regions, messages and tasks that name no task belong to the latest open one that their goroutine began.
class Task {
 public:
  [[nodiscard("give it a name, or it ends at once")]] explicit Task(std::string_view name)
      : id_(base::is_logging_events() ? begin(0, name) : 0) {}
  [[nodiscard("give it a name, or it ends at once")]] Task(const Task& parent, std::string_view name)
      : id_(base::is_logging_events() ? begin(parent.id_, name) : 0) {}
  Task(Task&& other) noexcept : id_(std::exchange(other.id_, 0)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (id_ != 0) end();
  }

  // Zero if no trace was being taken when it began.
  uint64_t id() const { return id_; }

 private:
  static uint64_t begin(uint64_t parent, std::string_view name);
  void end() const;

  uint64_t id_;
};

// A stretch of one goroutine's time. Regions nest.
class Region {
 public:
  [[nodiscard("give it a name, or it ends at once")]] explicit Region(std::string_view name)
      : logged_(base::is_logging_events() && begin(0, name)) {}
  [[nodiscard("give it a name, or it ends at once")]] Region(const Task& task, std::string_view name)
      : logged_(base::is_logging_events() && begin(task.id(), name)) {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() {
    if (logged_) end();
  }

 private:
  static bool begin(uint64_t task, std::string_view name);
  static void end();

  bool logged_;
};

// A moment in the trace.
void log(std::string_view category, std::string_view message);
void log(const Task& task, std::string_view category, std::string_view message);

// Whether a trace is being taken, to skip building a costly name.
inline bool is_enabled() { return base::is_logging_events(); }

}  // namespace tern::trace
