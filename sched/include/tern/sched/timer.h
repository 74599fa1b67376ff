// Timers and tickers, as in Go 1.23. Both are copyable handles, and their methods may be called from anywhere.
// One that delivers on a channel costs nothing while nobody waits for it, and is collected without being stopped.
#pragma once

#include <concepts>
#include <utility>

#include "tern/fwd.h"
#include "tern/gc/ptr.h"
#include "tern/sched/chan.h"
#include "tern/sched/internal/closure.h"
#include "tern/sched/time.h"

namespace tern {
namespace sched {
class Alarm;
}

class Timer {
 public:
  // Delivers the time on chan(), once, after `delay`.
  explicit Timer(Duration delay);
  // Runs `function` on a new goroutine after `delay`, whether or not a handle is left. chan() is nil.
  template <std::invocable F>
  Timer(Duration delay, F function) : Timer(sched::make_task(std::move(function)), delay) {}

  const Chan<Time>& chan() const { return chan_; }

  // Both return whether the timer was still to deliver or run. Once they have returned, no earlier value can arrive.
  bool stop() const;
  bool reset(Duration delay) const;

 private:
  Timer(const Ptr<sched::Task>& task, Duration delay);

  Chan<Time> chan_;
  Ptr<sched::Alarm> alarm_;
};

// Delivers the time on chan() every `period`. It drops the ticks that a slow receiver misses, and keeps its phase.
// A period of zero or less throws std::invalid_argument.
class Ticker {
 public:
  explicit Ticker(Duration period);

  const Chan<Time>& chan() const { return chan_; }
  void stop() const;
  void reset(Duration period) const;

 private:
  Chan<Time> chan_;
};

// Timer(delay).chan(), for a timeout in a select.
[[nodiscard("after() does not wait: receive from it, or call sleep()")]] Chan<Time> after(Duration delay);

}  // namespace tern
