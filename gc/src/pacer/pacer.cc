#include "tern/gc/internal/pacer.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tern::gc {
namespace {

constexpr base::Nanos kPeriod = 120 * base::kSecond;  // Go's.
// Free pages are released down to this share under the limit, as by Go's scavenger.
constexpr int64_t kLimitMarginShare = 20;
// Near the limit, unmanaged memory is acted on each time that it has grown by this share of it. Two such steps fit in
// the 3% that the goal leaves free.
constexpr int64_t kLimitStepShare = 64;
// Stacks are trimmed early only with less than this share of the limit left, since busy ones must fault their pages in
// again.
constexpr int64_t kShortOfRoomShare = 8;

// What the graph that orders destructors takes for each dead object: its node, label and places in two lists.
constexpr int64_t kGraphBytesPerObject = 28;

// The plan is reviewed this often on the way to the goal, so other memory can move it by 3% of the way unnoticed.
constexpr int64_t kReviewsPerCycle = 32;
// A review reads the resident size, which takes about as long as allocating a tenth of this.
constexpr int64_t kMinReviewStep = 1 << 20;

// Each thread can be a step past a ceiling. Near the limit steps are this small, so that a thousand threads add 2 MB.
constexpr int64_t kCarefulStep = 2 << 10;

// While the heap is below its ceilings, one step's help lasts no longer than this, so that no request is slow for it.
constexpr base::Nanos kHelpPerStep = 200 * base::kMicrosecond;
// A large allocation counts as at most this many steps: 4 ms, about what zeroing 40 MB takes.
constexpr int64_t kMaxSteps = 20;
// Then a large object does not fit under the limit. The second frees what waited for destructors in the first.
constexpr int64_t kMaxFullCyclesToWait = 2;

// A lead-in delays a cycle by at most this share of what the last full one cost, and by no more than the program can
// spend in one page fault. The kernel would stretch a shorter nap than the least, and such a cycle has little to lose.
constexpr int kLeadInShare = 8;
constexpr base::Nanos kMaxLeadIn = 2 * base::kMillisecond;
constexpr base::Nanos kMinLeadIn = 100 * base::kMicrosecond;

// A cycle cuts the last one's unwinding short, and marks the objects that are still due. So it waits for them: this
// long, and beyond that while the heap has room and they get on. Half a million ordinary destructors take about this.
constexpr base::Nanos kDestructorWait = 50 * base::kMillisecond;

}  // namespace

Duty Orders::duty_of(const Allocation& allocation) const {
  Duty duty;
  // The backlog then stays within two cycles' garbage.
  duty.waits_for_destructors =
      allocation.has_destructor && !allocation.is_by_destructor &&
      (allocation.destructors_have_backlog ||
       (allocation.destructors_have_work && (cycle_is_due || malloc_urgency != Urgency::none)));
  if (!cycle_is_due) return duty;
  // A cycle that has not begun is waiting for the destructors. Nor does one free what it owns by waiting.
  const bool heeds_goal = !allocation.is_first_after_cycle && (cycle_has_begun || !allocation.is_by_destructor);
  duty.waits_for_cycle =
      (heeds_goal && allocation.heap > goal_ceiling) ||
      (allocation.heap + allocation.awaited > limit_ceiling && allocation.full_cycles_waited < kMaxFullCyclesToWait) ||
      (allocation.may_own_memory && !allocation.is_by_destructor && malloc_urgency == Urgency::overdue);
  if (allocation.bytes != 0) duty.work = schedule.assist_work(allocation.bytes, allocation.heap, allocation.work_done);
  duty.at_most = kHelpPerStep * std::clamp<int64_t>(allocation.bytes / Pacer::kStep, 1, kMaxSteps);
  return duty;
}

Pacer::Pacer(const PacerSettings& settings, const Readings& now) {
  goals_.settings = settings;
  malloc_.start(now);
  replan(now);
}

void Pacer::change_settings(const PacerSettings& settings, const Readings& now) {
  goals_.settings = settings;
  replan(now);
  limit_is_lost_ = limit_is_lost_ && plan_.is_cramped;
}

int64_t Pacer::excess_of(int64_t resident) const {
  return resident - (settings().memory_limit - settings().memory_limit / kLimitMarginShare);
}

base::Nanos Pacer::next_periodic_cycle() const {
  return last_full_cycle_ && settings().gc_percent >= 0 ? *last_full_cycle_ + kPeriod : base::kForever;
}

// Holes may be of the wrong sizes, so only allocating shows whether they are of use.
void Pacer::weigh_holes(const Readings& now) {
  if (is_sweeping_) return;  // Garbage would count as holes.
  overhead_.holes = std::max<int64_t>(now.managed_pages - now.heap, 0);
  const int64_t allocated = now.heap - heap_weighed_;
  if (allocated < kMinReviewStep) return;
  const double grew = static_cast<double>(now.managed_pages - pages_weighed_) / static_cast<double>(allocated);
  // The last step counts as much as all before it, since one size of hole can run out at any time.
  overhead_.hole_use = (overhead_.hole_use + 1 - std::clamp(grew, 0.0, 1.0)) / 2;
  heap_weighed_ = now.heap;
  pages_weighed_ = now.managed_pages;
}

void Pacer::replan(const Readings& now) {
  // New objects with destructors may all be dead, and the graph for them comes when the heap is at its largest.
  const int64_t without_room = std::max<int64_t>(now.owners - owners_judged_ - now.graph_room, 0);
  overhead_.fixed = now.fixed + without_room * kGraphBytesPerObject;
  weigh_holes(now);
  plan_ = goals_.plan(overhead_);
  orders_.step = plan_.limit_room / 2 < plan_.goal && settings().memory_limit != base::kNoLimit ? kCarefulStep : kStep;
  // With GOGC off the goal is out of sight, and twice the heap stands in for it.
  const int64_t way = std::min(plan_.goal, 2 * now.heap) - marked();
  orders_.review_at = now.heap + std::max(way / kReviewsPerCycle, kMinReviewStep);
  if (!orders_.cycle_is_due) orders_.review_at = std::min(orders_.review_at, plan_.trigger);
  give_orders();
}

void Pacer::give_orders() {
  if (!orders_.cycle_is_due) return;
  // With the limiter on, allocation is held to GOGC alone. A cycle that started early is in no hurry either.
  const Schedule by_percent = goals_.percent_schedule(plan_, heap_start_, is_minor_);
  const bool holds_limit = !limiter_.is_limiting();
  orders_.schedule = holds_limit && plan_.limit_goal < by_percent.goal
                         ? goals_.schedule(plan_.limit_goal, heap_start_, is_minor_)
                         : by_percent;
  orders_.goal_ceiling = by_percent.hard_goal();
  // Half the way from the goal to the limit is left for what threads take between two readings.
  // Each cycle lets a little through, so that a program whose data does not fit gets on until the limiter steps in.
  orders_.limit_ceiling =
      holds_limit ? std::max(std::midpoint(plan_.limit_goal, plan_.limit_room), heap_start_ + kMinRunway) : kUnbounded;
}

void Pacer::ask(Request request, const Readings& now) {
  if (orders_.cycle_is_due) return;
  request_ = request;
  heap_start_ = now.heap;
  is_minor_ = request.minor;
  orders_.cycle_is_due = true;
  replan(now);
}

Urgency Pacer::urgency_of_owned(const Readings& now) const {
  if (!now.has_owners) return Urgency::none;
  const Urgency by_percent = malloc_.review(now, malloc_allowance());
  if (settings().memory_limit == base::kNoLimit || limiter_.is_limiting()) return by_percent;
  const int64_t least = std::max(settings().memory_limit / kLimitStepShare, kMinReviewStep);
  return std::max(by_percent, malloc_.review_near_limit(now, plan_.limit_goal - now.heap, least));
}

void Pacer::weigh_stacks(const Readings& now) {
  const int64_t outside = now.fixed - (now.malloc == Malloc::tern ? now.malloc_bytes : 0);
  const int64_t limit = settings().memory_limit;
  least_outside_ = std::min(least_outside_, outside);
  if (outside - least_outside_ < limit / kLimitStepShare || plan_.limit_goal - marked() > limit / kShortOfRoomShare)
    return;
  least_outside_ = outside;
  ++stack_trims_;
}

void Pacer::review(const Readings& now, int64_t upcoming, bool wants_full_cycle) {
  replan(now);
  if (now.heap + upcoming >= plan_.trigger) {
    ask({plan_.is_limited ? Trigger::memory_limit : Trigger::heap, plan_.minor && !wants_full_cycle}, now);
  }
  weigh_stacks(now);
  orders_.malloc_urgency = urgency_of_owned(now);
  // Until the last cycle has settled, its garbage counts too. But allocation must have a cycle to wait for.
  if (orders_.malloc_urgency >= (is_settling_ ? Urgency::overdue : Urgency::due))
    ask({Trigger::malloc_growth, false}, now);
  // Or minor cycles could follow each other for ever, while those wait whom only a full one helps.
  if (request_ && (wants_full_cycle || orders_.malloc_urgency == Urgency::overdue)) request_->minor = false;
  if (now.time >= next_periodic_cycle()) ask({Trigger::periodic, false}, now);
}

bool Pacer::defers_cycle(base::Nanos waited, base::Nanos since_progress, bool has_room) {
  return (has_room ? since_progress : waited) < kDestructorWait;
}

bool Pacer::unwinds(Request cycle) const {
  return goals_.unwinds(cycle.minor, cycle.trigger == Trigger::forced || cycle.trigger == Trigger::out_of_memory);
}

// Only a full cycle sets the goal, and only one that allocation has called for can expect more of it.
base::Nanos Pacer::lead_in(Request cycle) const {
  if (cycle.minor || (cycle.trigger != Trigger::heap && cycle.trigger != Trigger::memory_limit)) return 0;
  const base::Nanos longest = std::min(goals_.full_cost() / kLeadInShare, kMaxLeadIn);
  return longest >= kMinLeadIn ? longest : 0;
}

void Pacer::begin_cycle(Request cycle, const Readings& now) {
  ask(cycle, now);
  request_.reset();
  orders_.cycle_has_begun = true;
  owners_at_start_ = now.owners;
  is_minor_ = cycle.minor;
  if (!cycle.minor) malloc_.begin_full_cycle(now, malloc_allowance());
  replan(now);
}

void Pacer::end_cycle(const CycleResult& result, const Readings& now) {
  goals_.end_cycle(result);
  is_sweeping_ = true;
  owners_judged_ = owners_at_start_;
  orders_.cycle_is_due = orders_.cycle_has_begun = false;
  if (!result.minor) {
    malloc_.end_full_cycle(now.time, result.background_time + result.idle_time);
    last_full_cycle_ = now.time;
    is_settling_ = true;
  }
  replan(now);
}

void Pacer::end_sweep(const Readings& now) {
  is_sweeping_ = false;
  overhead_.hole_use = 1;  // Doubting the new holes could leave no room in which to find out.
  heap_weighed_ = now.heap;
  pages_weighed_ = now.managed_pages;
  replan(now);
}

void Pacer::settle(const Unwound& unwound, const Readings& now) {
  goals_.settle(unwound);
  const bool was_full = std::exchange(is_settling_, false);
  if (was_full) {
    malloc_.settle(now, unwound.all_begun, malloc_allowance());
    orders_.malloc_urgency = urgency_of_owned(now);
    if (orders_.malloc_urgency == Urgency::none && request_ && request_->trigger == Trigger::malloc_growth) {
      request_.reset();
      orders_.cycle_is_due = false;
    }
  }
  replan(now);
  if (was_full) limit_is_lost_ = plan_.limit_is_lost;
}

void Pacer::account(const CpuUse& use) {
  const base::Nanos capacity = use.procs * use.elapsed;
  if (plan_.is_cramped) {
    // Those who wait lose their time, whether or not the collector can use it. And then no marking is idle.
    // But they cannot lose time that a quota would have withheld.
    const double waiting = std::min(use.waiting_threads, use.procs);
    const double cpus = use.quota > 0 ? std::min(waiting, use.quota) : waiting;
    const base::Nanos lost = static_cast<base::Nanos>(cpus * static_cast<double>(use.elapsed)) - use.program;
    const base::Nanos collector =
        use.waiting_threads == 0 ? use.collector : std::max(use.collector + use.idle_marking, lost);
    // Threads outside the scheduler can use more than GOMAXPROCS, of which the collector still gets only half.
    limiter_.add(collector, std::min(use.program, std::max<base::Nanos>(capacity - collector, 0)), use.procs);
  } else {
    limiter_.add(0, capacity, use.procs);
  }
  limit_is_lost_ = limit_is_lost_ || limiter_.is_limiting();
  give_orders();
}

}  // namespace tern::gc
