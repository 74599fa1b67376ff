#include "tern/sched/timer.h"

#include <stdexcept>

#include "sync/channel_ops.h"
#include "tern/sched/sync.h"

namespace tern {
namespace {

using sched::TimerChannel;

// Returns whether it was still to deliver.
bool reschedule(const Chan<Time>& chan, base::Nanos when, base::Nanos period) {
  auto& timer = static_cast<TimerChannel&>(*chan.channel());
  const sched::Caller caller;
  sched::lock_channel(timer);
  const bool was_pending = timer.when.load(std::memory_order_relaxed) != base::kForever;
  timer.when.store(when, std::memory_order_relaxed);
  timer.period = period;
  // The keeper's deadline is out of date. It is usually the first in the queue, and so the one to be woken.
  timer.keeper = nullptr;
  const sched::Waiter* const receiver = sched::claim_first(timer.receivers);
  sched::unlock_channel(timer);
  if (receiver != nullptr) receiver->sleeper->wake(caller.processor());
  return was_pending;
}

base::Nanos checked_period(Duration period) {
  if (period.nanos() == 0) throw std::invalid_argument("tern::Ticker: the period must be above zero");
  return period.nanos();
}

}  // namespace

void sched::appoint_keeper(const Caller& caller, TimerChannel& timer) {
  lock_channel(timer);
  const bool is_needed = timer.keeper == nullptr && timer.when.load(std::memory_order_relaxed) != base::kForever;
  const Waiter* const receiver = is_needed ? claim_first(timer.receivers) : nullptr;
  unlock_channel(timer);
  if (receiver != nullptr) receiver->sleeper->wake(caller.processor(), Turn::last);
}

Timer::Timer(Duration delay) : chan_(after(delay)) {}

Timer::Timer(const Ptr<sched::Task>& task, Duration delay) : alarm_(make<sched::Alarm>(task)) {
  alarm_->set(sched::deadline_after(delay));
}

bool Timer::stop() const { return alarm_ ? alarm_->set(base::kForever) : reschedule(chan_, base::kForever, 0); }

bool Timer::reset(Duration delay) const {
  const base::Nanos when = sched::deadline_after(delay);
  return alarm_ ? alarm_->set(when) : reschedule(chan_, when, 0);
}

Ticker::Ticker(Duration period) : chan_(make<TimerChannel>(sched::deadline_after(period), checked_period(period))) {}

void Ticker::stop() const { reschedule(chan_, base::kForever, 0); }

void Ticker::reset(Duration period) const { reschedule(chan_, sched::deadline_after(period), checked_period(period)); }

Chan<Time> after(Duration delay) { return Chan<Time>(make<TimerChannel>(sched::deadline_after(delay), 0)); }

}  // namespace tern
