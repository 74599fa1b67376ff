// When to collect, which kind of cycle to run, and what an allocation must do about it. Not for users.
//
// This is a state machine of arithmetic, with no clock, global or thread in it. The runtime, `tern whatif` and the
// simulations in the tests all run it. The goal, the trigger and the limit follow Go.
#pragma once

#include <cstdint>
#include <optional>

#include "tern/gc/internal/pacer/cpu_limiter.h"
#include "tern/gc/internal/pacer/facts.h"
#include "tern/gc/internal/pacer/goals.h"
#include "tern/gc/internal/pacer/malloc_growth.h"
#include "tern/gc/stats.h"

namespace tern::gc {

struct Request {
  Trigger trigger;
  bool minor;
};

// One that has left the inline path.
struct Allocation {
  int64_t bytes = 0;    // That it must pay for: what the thread has taken since it last did, and what it asks for.
  int64_t heap = 0;     // With those.
  int64_t awaited = 0;  // A large allocation that is waiting for room, and is to have it first.
  int64_t work_done = 0;
  bool may_own_memory = false;
  bool has_destructor = false;
  bool is_by_destructor = false;
  bool destructors_have_work = false;
  bool destructors_have_backlog = false;
  // For a large one whose turn it is, which may never fit.
  bool is_first_after_cycle = false;
  int64_t full_cycles_waited = 0;
};

struct Duty {
  int64_t work = 0;         // To help with,
  base::Nanos at_most = 0;  // for this long.
  bool waits_for_cycle = false;
  bool waits_for_destructors = false;
};

// What allocations go by, until the pacer next hears something.
struct Orders {
  int64_t step = 0;       // A thread asks for its duty each time that it has allocated this much.
  int64_t review_at = 0;  // A heap of this size calls for Pacer::review.
  // While a cycle is due, allocation waits rather than take the heap past these.
  int64_t goal_ceiling = 0;
  int64_t limit_ceiling = 0;
  Schedule schedule;
  bool cycle_is_due = false;  // From the request to the cycle's end.
  bool cycle_has_begun = false;
  Urgency malloc_urgency = Urgency::none;

  Duty duty_of(const Allocation& allocation) const;
};

class Pacer {
 public:
  // The usual step, which keeps writes to shared counters rare.
  static constexpr int64_t kStep = 24 << 10;
  // One step may have been allocated before, and only reported since.
  static constexpr int64_t kLeadInBytes = 2 * kStep;

  Pacer(const PacerSettings& settings, const Readings& now);

  const PacerSettings& settings() const { return goals_.settings; }
  void change_settings(const PacerSettings& settings, const Readings& now);

  const Orders& orders() const { return orders_; }
  const Plan& plan() const { return plan_; }
  // Whether live data leaves no room under the limit.
  bool limit_is_lost() const { return limit_is_lost_; }
  // Objects that the last cycle left marked: all of them, and those that were not born during it.
  int64_t marked() const { return goals_.marked(); }
  int64_t old() const { return goals_.old(); }
  double cons_mark(bool minor) const { return goals_.cons_mark(minor); }
  // How much of `resident` should go back to the OS at once.
  int64_t excess_of(int64_t resident) const;
  // When a cycle is due although nothing is allocated.
  base::Nanos next_periodic_cycle() const;

  // Asks for a cycle if one is due once `upcoming` more bytes are allocated. That `wants_full_cycle` if a minor one
  // has not made room for them.
  void review(const Readings& now, int64_t upcoming = 0, bool wants_full_cycle = false);
  const std::optional<Request>& request() const { return request_; }
  // Whether that should wait some more for the last cycle's destructors, which are at work.
  static bool defers_cycle(base::Nanos waited, base::Nanos since_progress, bool has_room);

  // A cycle, asked for or not, goes through these in order.
  bool unwinds(Request cycle) const;
  bool relaxes_barrier(bool minor) const { return goals_.is_long(minor); }
  // How long it may wait, with the barrier on, for kLeadInBytes to be allocated before it scans the first stack.
  base::Nanos lead_in(Request cycle) const;
  void begin_cycle(Request cycle, const Readings& now);
  void end_cycle(const CycleResult& result, const Readings& now);
  void end_sweep(const Readings& now);
  bool wants_trim(const Readings& now) const { return is_settling_ && malloc_.wants_trim(now); }
  // Once its destructors have run, or the next cycle cannot wait.
  void settle(const Unwound& unwound, const Readings& now);

  // Whether the limit leaves so little room that the collector's use of the CPU has to be watched.
  bool is_cramped() const { return plan_.is_cramped; }
  void account(const CpuUse& use);
  // It rises whenever waiting goroutines should give back the stack that they no longer use, without the usual delay.
  uint64_t stack_trims() const { return stack_trims_; }

 private:
  Urgency urgency_of_owned(const Readings& now) const;
  void weigh_stacks(const Readings& now);
  int64_t malloc_allowance() const { return goals_.malloc_allowance(malloc_.in_use()); }
  void weigh_holes(const Readings& now);
  void replan(const Readings& now);
  void give_orders();
  void ask(Request request, const Readings& now);

  Goals goals_;
  MallocGrowth malloc_;
  CpuLimiter limiter_;
  Overhead overhead_;
  Plan plan_;
  Orders orders_;
  std::optional<Request> request_;
  std::optional<base::Nanos> last_full_cycle_;
  bool is_sweeping_ = false;
  bool is_settling_ = false;  // From the end of a full cycle.
  bool limit_is_lost_ = false;
  // Readings::owners as the last cycle began, and the last that has ended.
  int64_t owners_at_start_ = 0;
  int64_t owners_judged_ = 0;

  // Of the cycle that is asked for or running.
  int64_t heap_start_ = 0;
  bool is_minor_ = false;

  // When the holes were last weighed.
  int64_t heap_weighed_ = 0;
  int64_t pages_weighed_ = 0;

  uint64_t stack_trims_ = 0;
  int64_t least_outside_ = 0;  // Of memory outside both heaps, since the last trim.
};

}  // namespace tern::gc
