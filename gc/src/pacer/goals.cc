#include "tern/gc/internal/pacer/goals.h"

#include <algorithm>
#include <utility>

namespace tern::gc {
namespace {

constexpr int64_t kKiB = 1 << 10;
constexpr int64_t kMiB = 1 << 20;

// Go's constants.
constexpr int64_t kMinHeap = 4 * kMiB;
constexpr int64_t kMinAssistWork = 64 * kKiB;
constexpr double kEarliestTrigger = 45.0 / 64;
constexpr double kLatestTrigger = 61.0 / 64;
constexpr double kLimitHeadroom = 0.03;

// The share of GOGC's headroom that is left to allocate in, however much promoted or dying data is in the way. With
// the half that promotion may take, and what is born during a cycle, it comes to about the whole.
constexpr double kAssuredRunway = 3.0 / 8;
// Less is left after a minor cycle that did not pay, or for a cycle that starts above its goal: just enough to mark in.
constexpr double kScantRunway = 1.0 / 8;
// Marking that runs late may take this share of its runway again. Go allows a tenth of the goal, which is the same for
// a cycle that starts at 60% of it, and too much for the usual one.
constexpr int64_t kOvertimeShare = 4;
// A background marker takes a moment to start, so this share of the runway is free of assists.
constexpr int64_t kHeadStartShare = 8;
// With less than this share of the limit to allocate in, a cycle traces 15 bytes for each that it frees. Holding the
// limit is then no longer worth any price, and the CPU limiter has a say.
constexpr int64_t kCrampedShare = 16;
// Live data that shrinks by this factor has passed a peak. Smaller changes come from when a cycle happens to start.
constexpr double kFall = 0.9;
// Only this share of the holes is counted on: they may be of the wrong sizes, which shows only a step later.
constexpr double kTrustInHoles = 0.75;

// Growth by less than this factor may be noise, and wastes little memory if it is garbage.
constexpr double kUnremarkableGrowth = 1.25;
// Unwinding pays if it frees this share of the suspects. Recording one costs about as much as marking this many.
constexpr int64_t kSuspectsPerUnwound = 8;
// A chain that is dropped while unwinding has not paid waits this many cycles at most. About as long as any old object.
constexpr int kMaxUnwindingPause = 32;
// Longer than that pause, and than the cycles that it takes to build a heap of any size by doubling.
constexpr int kRememberRootWords = 64;
// Assists that took all the time would make the program's rate infinite.
constexpr double kMostBusy = 0.95;
// A cycle is planned for this much more work than the last one did, since starting early costs less than assists do.
constexpr double kWorkMargin = 1.125;

// A tight barrier slows a program that stores many pointers by about a fifth, and a further round adds about a third to
// the cost of all rounds. So at this ratio relaxing pays several times over.
constexpr int kLongCycleInRounds = 8;
// Sending a signal and waiting for its answer, which the time in handshakes leaves out.
constexpr base::Nanos kLeastRound = 20 * base::kMicrosecond;

// Old objects that have died wait for a full cycle, so there is one at least this often. Rarer ones save little more.
constexpr int kMaxMinorsInARow = 24;
// Unless there are thousands of waiting threads or goroutines, which only a full cycle looks at. Minor ones then go on
// until they have cost this many times that look.
constexpr int kMinorsPerStackScan = 8;
// A full cycle is due when promotion has used this share of the headroom, beyond which minor ones come too often.
constexpr double kMaxPromoted = 0.5;
// A minor cycle must free a byte for at most this share of what a full one pays, because it also promotes garbage.
constexpr double kMinorMustCost = 0.8;
// A minor cycle that did not pay is tried again after at most this many full ones, so trials cost 3% at worst.
constexpr int kMaxMinorBackoff = 32;

int64_t scaled(int64_t bytes, double factor) {
  return static_cast<int64_t>(std::min(static_cast<double>(bytes) * factor, static_cast<double>(kUnbounded)));
}

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(std::max<int64_t>(b, 1)); }

int64_t goal_within(int64_t room) { return room - std::max(scaled(room, kLimitHeadroom), kMiB); }

}  // namespace

int64_t Schedule::hard_goal() const { return goal + std::max((goal - heap_start) / kOvertimeShare, kMinRunway); }

int64_t Schedule::assist_work(int64_t bytes, int64_t heap, int64_t work_done) const {
  const bool as_expected = work_done < expected_work && heap < goal;
  const int64_t total = as_expected ? expected_work : std::max(worst_work, work_done + kMinAssistWork);
  const int64_t end = as_expected ? goal : hard_goal();
  const int64_t begin = heap_start + (goal - heap_start) / kHeadStartShare;
  if (heap < end && ratio(work_done, total) >= ratio(heap - begin, end - begin)) return 0;
  return std::max(scaled(bytes, ratio(total - work_done, end - heap)), kMinAssistWork);
}

int64_t Goals::grown(int64_t bytes) const {
  return settings.gc_percent < 0 ? kUnbounded : scaled(bytes, settings.gc_percent / 100.0);
}

int64_t Goals::headroom() const {
  // When live data goes up and down, one cycle that catches it high should not set the size of the process.
  int64_t low = live_;
  bool has_fallen = false;
  for (size_t i = 1; i < lives_.size() && lives_[i] != 0; ++i) {
    low = std::min(low, lives_[i]);
    has_fallen = has_fallen || lives_[i - 1] < scaled(lives_[i], kFall);
  }
  const int64_t usual = has_fallen ? std::max(low, live_ / 2) : live_;
  return std::max(grown(usual + roots_), grown(kMinHeap) - live_);
}

int64_t Goals::limit_room(const Overhead& overhead) const {
  const int64_t lost = overhead.fixed + overhead.holes - scaled(overhead.holes, overhead.hole_use * kTrustInHoles);
  return std::min(settings.memory_limit, 2 * kUnbounded) - lost;
}

double Goals::cons_mark(bool minor) const { return std::ranges::max(history_[minor ? 1 : 0].cons_mark); }

Plan Goals::plan(const Overhead& overhead) const {
  const int64_t kept = marked_ + dying_;
  const bool minor_failed = minors_in_a_row_ > 0 && !last_minor_paid_;

  Plan plan;
  plan.limit_room = limit_room(overhead);
  const int64_t by_limit = plan.limit_goal = goal_within(plan.limit_room);
  plan.percent_goal = std::max(
      {live_ + headroom(), kept + scaled(headroom(), minor_failed ? kScantRunway : kAssuredRunway), kept + kMinRunway});
  plan.is_limited = by_limit < plan.percent_goal;
  plan.is_cramped = plan.is_limited && by_limit - full_marked_ < by_limit / kCrampedShare;
  // Holes may yet be filled. If they cannot be, the CPU limiter will say so.
  plan.limit_is_lost = goal_within(limit_room({.fixed = overhead.fixed})) <= full_marked_;
  plan.goal = std::max(std::min(by_limit, plan.percent_goal), kept + kMinRunway);
  const bool full_is_due =
      minors_in_a_row_ >= kMaxMinorsInARow && minors_cost_ >= kMinorsPerStackScan * full_stack_cost_;
  plan.minor = settings.generations && fulls_before_minor_ == 0 && !full_is_due && !unsettled_ &&
               !unwinding_.wants_full_cycle() &&
               old_ - live_ < scaled(std::min(by_limit - live_, headroom()), kMaxPromoted);

  const int64_t room = plan.goal - kept;
  const int64_t earliest = kept + scaled(room, kEarliestTrigger);
  const int64_t latest = std::max(kept + scaled(room, kLatestTrigger), plan.goal - kMinHeap);
  const int64_t runway = scaled(history_[plan.minor ? 1 : 0].work,
                                kWorkMargin * cons_mark(plan.minor) * (1 - kBackgroundShare) / kBackgroundShare);
  plan.trigger = std::clamp(plan.goal - runway, earliest, latest);
  // A minor cycle on trial starts early. If it frees nothing, a full one still fits under the goal.
  if (plan.minor && !last_minor_paid_) plan.trigger = kept + room / 2;
  return plan;
}

Schedule Goals::schedule(int64_t goal, int64_t heap_start, bool minor) const {
  const int64_t expected = history_[minor ? 1 : 0].work;
  return {.heap_start = heap_start,
          .goal = std::max(goal, heap_start + kMinRunway),
          .expected_work = scaled(expected, kWorkMargin),
          .worst_work = std::max(heap_start - (minor ? old_ : 0) + roots_, 2 * expected)};
}

Schedule Goals::percent_schedule(const Plan& plan, int64_t heap_start, bool minor) const {
  // One large object can take the heap past its goal. That is no reason for all other allocation to stand still.
  const bool is_past = heap_start >= plan.percent_goal;
  return schedule(is_past ? heap_start + scaled(headroom(), kScantRunway) : plan.percent_goal, heap_start, minor);
}

void Goals::end_cycle(const CycleResult& cycle) {
  History& history = history_[cycle.minor ? 1 : 0];
  history.work = cycle.heap_work + cycle.root_work;
  history.was_long = cycle.cost() > kLongCycleInRounds * (cycle.stack_cost() + kLeastRound);
  if (cycle.allocated_during > 0) {
    const base::Nanos capacity = cycle.duration * cycle.procs;
    const double busy = std::min(kBackgroundShare + ratio(cycle.assist_time, capacity), kMostBusy);
    const double marking = busy + ratio(cycle.idle_time, capacity);
    std::shift_right(history.cons_mark.begin(), history.cons_mark.end(), 1);
    history.cons_mark[0] = ratio(cycle.allocated_during, history.work) * marking / (1 - busy);
  }
  if (cycle.forced) lives_ = {};
  old_ = cycle.marked - cycle.allocated_during;
  last_cycle_ = cycle;
  minors_cost_ = cycle.minor ? minors_cost_ + cycle.cost() : 0;
  cycle.minor ? void(++minors_in_a_row_) : end_full(cycle);
  if (cycle.minor && cycle.suspects == 0) judge_minor(cycle);
  marked_ = cycle.marked;
  dying_ = cycle.dying;
}

void Goals::judge_minor(const CycleResult& cycle) {
  const int64_t freed = cycle.heap_start + cycle.allocated_during - cycle.marked;
  const int64_t full_would_free = std::min(headroom(), cycle.heap_start - live_);
  last_minor_paid_ = ratio(cycle.cost(), freed) <= kMinorMustCost * ratio(full_cost_, full_would_free);
  if (last_minor_paid_) {
    minor_backoff_ = std::max(minor_backoff_ / 2, 1);
    return;
  }
  fulls_before_minor_ = minor_backoff_;
  minor_backoff_ = std::min(2 * minor_backoff_, kMaxMinorBackoff);
}

void Goals::end_full(const CycleResult& cycle) {
  const bool grew = old_ > scaled(std::max(live_, kMiB), kUnremarkableGrowth);
  // While most of what is allocated stays, a minor cycle would trace it only for a full one to trace it again.
  // A forced cycle tends to come at the end of such a phase.
  const bool mostly_survived = 2 * (old_ - cycle.suspects - marked_) > cycle.heap_start - marked_;
  fulls_before_minor_ = std::max(fulls_before_minor_ - 1, mostly_survived && !cycle.forced ? 1 : 0);
  minors_in_a_row_ = 0;
  full_cost_ = cycle.cost();
  full_stack_cost_ = cycle.stack_cost();
  full_marked_ = std::max<int64_t>(old_ - cycle.backlog, 0);
  // Words in blocks may be garbage themselves. If they raised the goal, there would be more of them each time.
  full_roots_ = cycle.root_work - cycle.unmanaged_work;
  unsettled_ = true;
  if (cycle.dying == 0 || !grew) accept_live(full_marked_);
}

void Goals::accept_live(int64_t live) {
  std::shift_right(lives_.begin(), lives_.end(), 1);
  lives_[0] = live_ = live;
  roots_ = scaled(full_roots_, full_marked_ > 0 ? ratio(live, full_marked_) : 1);
  unsettled_ = doubted_ = false;
}

void Goals::settle(const Unwound& unwound) {
  CycleResult& cycle = last_cycle_;
  const int64_t dead = std::min(unwound.bytes, old_);
  for (int64_t* size : {&marked_, &old_, &cycle.marked}) *size -= dead;
  dying_ += dead;
  unwinding_.learn(cycle, unwound);
  if (cycle.minor) {
    if (cycle.suspects != 0) judge_minor(cycle);
    return;
  }
  // Dying objects that stay marked are old garbage, as if they had been promoted.
  full_marked_ = std::max<int64_t>(old_ - cycle.backlog + std::min<int64_t>(dead, 0), 0);
  const bool hides_garbage = cycle.unwinds ? !unwound.complete : unwinding_.wants_full_cycle();
  if (!unsettled_) {
    lives_[0] = live_ = std::min(live_, full_marked_);
  } else if (!hides_garbage || std::exchange(doubted_, false)) {
    accept_live(full_marked_);
  } else {
    doubted_ = true;
  }
}

bool UnwindingChoice::unwinds(bool minor, bool forced, int64_t live) const {
  if (cycles_left_ == 0) return false;
  if (forced || kinds_[minor ? 1 : 0].pause == 0) return true;
  // What is being built may be dropped at any time, and growth may be garbage.
  return !minor && (suspects_grow_ || live > scaled(live_when_unwound_, kUnremarkableGrowth));
}

void UnwindingChoice::learn(const CycleResult& cycle, const Unwound& unwound) {
  cycles_left_ = unwound.roots_freed != 0 ? kRememberRootWords : std::max(cycles_left_ - 1, 0);
  for (Kind& kind : kinds_) kind.pause = std::max(kind.pause - 1, 0);
  const bool saw_all = cycle.unwinds && !cycle.minor;
  has_missed_ = cycles_left_ != 0 && (!unwound.complete || (!saw_all && (has_missed_ || unwound.roots_missed != 0)));
  if (!cycle.unwinds) return;

  Kind& kind = kinds_[cycle.minor ? 1 : 0];
  const bool paid = !unwound.complete || unwound.bytes * kSuspectsPerUnwound > cycle.suspects;
  kind.pause = kind.last_pause = paid ? 0 : std::clamp(2 * kind.last_pause, 1, kMaxUnwindingPause);
  if (cycle.minor) return;
  suspects_grow_ = cycle.suspects > scaled(std::exchange(kind.suspects, cycle.suspects), kUnremarkableGrowth);
  live_when_unwound_ = cycle.marked;
}

int64_t Goals::malloc_allowance(int64_t baseline) const {
  return std::max(grown(std::max(live_ + baseline, kMinHeap)), kMiB);
}

}  // namespace tern::gc
