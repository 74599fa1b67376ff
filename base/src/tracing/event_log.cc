#include "tern/base/event_log.h"

#include <pthread.h>

#include <algorithm>

namespace tern::base {

constinit std::atomic<bool> event_log_is_open{false};

namespace {

constexpr size_t kLogBytes = EventLog::kCapacity * sizeof(Event);

constinit StackTable stack_table;
Event* events = nullptr;
struct alignas(kCacheLine) Counts {
  std::atomic<size_t> events{0};
  std::atomic<int> writers{0};
#include <new>
};
constinit Counts counts;

}  // namespace

// It counts itself and then reads the flag, and close() does the reverse. So close() waits for all that found it open.
EventWriter::EventWriter() {
  ++counts.writers;
  open_ = event_log_is_open;
}

EventWriter::~EventWriter() { --counts.writers; }

StackTable& EventWriter::stacks() const { return stack_table; }

void EventWriter::append(Event event) const {
  const Thread* const thread = Thread::current();
  if (event.thread == 0) event.thread = thread != nullptr ? thread->os_id() : os_thread_id();
  event.time = now();
  const size_t index = counts.events++;
  if (index < EventLog::kCapacity) {
    events[index] = event;
  } else {
    event_log_is_open = false;
  }
}

void log_event_slow(EventKind kind, uint8_t detail, uint64_t subject, uint64_t value) {
  const EventWriter writer;
  if (!writer) return;
  const bool is_assist = kind == EventKind::work_begin && detail == static_cast<uint8_t>(Work::assist);
  writer.append({.kind = kind,
                 .detail = detail,
                 .subject = subject,
                 .value = value,
                 .stack = is_assist ? &stack_table.intern_caller() : nullptr});
}

EventLog::EventLog() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { event_log_is_open = false; });
  events = static_cast<Event*>(try_map_zeroed(kLogBytes));
  if (events == nullptr) throw std::bad_alloc();
  counts.events = 0;
  event_log_is_open = true;
}

EventLog::~EventLog() {
  close();
  unreserve(reinterpret_cast<std::byte*>(events), kLogBytes);
  stack_table.clear();
}

bool EventLog::is_full() const { return counts.events >= kCapacity; }

std::span<const Event> EventLog::close() {
  event_log_is_open = false;
  while (counts.writers != 0) yield_cpu();
  return {events, std::min(counts.events.load(), kCapacity)};
}

}  // namespace tern::base
