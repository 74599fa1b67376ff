// A processor's pending timers.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tern/base/internal/os.h"
#include "tern/gc/ptr.h"
#include "tern/sched/internal/closure.h"
#include "tern/sched/internal/wait_queue.h"

namespace tern::sched {

class TimerHeap;
struct Processor;

struct TimerNode {
  static constexpr size_t kNotPending = SIZE_MAX;

  size_t position = kNotPending;  // Guarded by the heap's lock.
  Sleeper* sleeper = nullptr;     // Whom it wakes. If null, this is an Alarm.
};

// A managed timer that runs a task on a new goroutine. Its heap keeps it alive while it is pending.
class Alarm : TimerNode {
 public:
  explicit Alarm(const Ptr<Task>& task);

  // Moves it to `when`, or stops it if that is kForever. Returns whether it was pending.
  bool set(base::Nanos when);

 private:
  friend class TimerHeap;

  TimerHeap* heap_;
  Ptr<Task> task_;
  Ptr<Alarm> next_;
  Ptr<Alarm> previous_;
};

// A four-ary heap. Any thread may use any processor's, in a RuntimeScope.
class alignas(base::kCacheLine) TimerHeap {
 public:
  base::Nanos earliest() const { return earliest_.load(); }

  // Moves the timer to `when`, or removes it if that is kForever. Returns whether it was pending.
  // `processor` is the caller's, or null.
  bool set(Processor* processor, TimerNode& node, base::Nanos when);

  // Fires some or all of the timers that are due.
  void fire(Processor* processor, base::Nanos now);

 private:
  struct Entry {
    base::Nanos when;
    TimerNode* node;
  };
  static constexpr size_t kArity = 4;  // As in Go. The children of a node then take 64 bytes.

  void remove(TimerNode& node);
  void settle(size_t position, Entry entry);
  void grow();
  bool publish_earliest();
  void hold(Alarm& alarm);
  void let_go(Alarm& alarm);

  SpinLock lock_;
  std::atomic<base::Nanos> earliest_{base::kForever};
  Entry* entries_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  Ptr<Alarm> alarms_;  // The pending ones.
};

}  // namespace tern::sched
