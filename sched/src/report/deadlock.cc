// A deadlock is certain only if nothing at all could wake a goroutine: no timer, socket, blocking call or destructor,
// and no plain thread, even one that has never touched Tern. So every thread that the kernel counts must be the
// runtime's, or blocked for ever in one of Tern's primitives. These facts cannot be read in one instant, so they must
// hold twice, with no sign of activity in between.
#include <algorithm>
#include <atomic>
#include <optional>

#include "core/monitor.h"
#include "net/netpoll.h"
#include "report/report.h"
#include "sync/sleeper.h"
#include "tern/base/process.h"

namespace tern::sched {
namespace {

constinit std::atomic<int> watches{0};

struct Standstill {
  uint64_t grants = 0;
  StuckThreads stuck{};
  int runtime_threads = 0;

  bool operator==(const Standstill&) const = default;
};

// If so, a processor will start before that changes, which wakes the monitor.
bool expects_event() { return earliest_timer() != base::kForever || has_io_waiters(); }

std::optional<Standstill> observe() {
  Standstill seen{.stuck = stuck_threads(), .runtime_threads = base::runtime_thread_count()};
  if (base::os_thread_count() != seen.runtime_threads + seen.stuck.count || gc::has_pending_work()) return std::nullopt;
  const SchedulerLock lock;
  if (scheduler.busy != 0 || scheduler.adrift_count != 0 || has_work() || expects_event()) return std::nullopt;
  for_each_processor([&](const Processor& processor) { seen.grants += processor.grants; });
  return seen;
}

}  // namespace

DeadlockWatch::DeadlockWatch() { ++watches; }
DeadlockWatch::~DeadlockWatch() { --watches; }

base::Nanos check_for_deadlock(base::Nanos now) {
  // A guess: time for a wake-up that is under way to show.
  constexpr base::Nanos kConfirmAfter = 20 * base::kMillisecond;
  constexpr base::Nanos kRecheckAfter = base::kSecond;  // A plain thread may end without a word.
  static std::optional<Standstill> suspected;
  static base::Nanos suspected_at = 0;

  if (watches == 0 || has_io_waiters()) return base::kForever;
  // A plain thread can stop a timer, too.
  if (expects_event()) return now + 10 * kRecheckAfter;
  const std::optional<Standstill> seen = observe();
  if (!seen) return now + kRecheckAfter;
  if (seen != suspected) {
    suspected = seen;
    suspected_at = now;
  }
  if (now - suspected_at >= kConfirmAfter && watches != 0) report_deadlock();
  return suspected_at + kConfirmAfter;
}

}  // namespace tern::sched
