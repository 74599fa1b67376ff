// How large the heap may grow before the next cycle, and which kind that is, from what the last ones found. Not for
// users.
#pragma once

#include <array>
#include <cstdint>

#include "tern/gc/internal/pacer/facts.h"

namespace tern::gc {

// The share of GOMAXPROCS that marks in the background.
inline constexpr double kBackgroundShare = 0.25;

// Sums of a few of these still fit. Go prints about the same goal when GOGC is off.
inline constexpr int64_t kUnbounded = int64_t{1} << 61;
// The least that may be allocated during a cycle, as in Go.
inline constexpr int64_t kMinRunway = 64 << 10;

// Whether a cycle should unwind. Recording a suspect costs several times what marking it does, so cycles do that only
// once destructors are seen to free roots, and ever less often while the suspects turn out to be live.
class UnwindingChoice {
 public:
  // `live` is what the last full cycle marked.
  bool unwinds(bool minor, bool forced, int64_t live) const;
  // Old objects may have lost their last root, and only a full cycle can tell.
  bool wants_full_cycle() const { return has_missed_ && kinds_[0].pause == 0; }
  void learn(const CycleResult& cycle, const Unwound& unwound);

 private:
  struct Kind {
    int pause = 0;  // In cycles.
    int last_pause = 0;
    int64_t suspects = 0;
  };

  std::array<Kind, 2> kinds_{};  // Full, minor.
  int cycles_left_ = 0;          // Until the last free of a root is forgotten.
  bool has_missed_ = false;
  bool suspects_grow_ = true;
  int64_t live_when_unwound_ = 0;
};

// Memory beside the managed objects.
struct Overhead {
  int64_t fixed = 0;    // Stacks, metadata, malloc: collecting does not reuse it.
  int64_t holes = 0;    // The part of the managed spans that holds no object.
  double hole_use = 0;  // The share of recent allocation that went into holes.
};

struct Plan {
  int64_t goal = 0;  // The lower of the next two, unless the heap is above that already.
  int64_t percent_goal = 0;
  int64_t limit_goal = 0;
  int64_t limit_room = 0;  // A heap of this size takes the process to the limit.
  int64_t trigger = 0;
  bool is_limited = false;     // The limit set the goal.
  bool is_cramped = false;     // It leaves live data next to no room,
  bool limit_is_lost = false;  // or none.
  bool minor = false;          // The next cycle.
};

// What marking must have done by when, during one cycle.
struct Schedule {
  int64_t heap_start = 0;
  int64_t goal = 0;
  int64_t expected_work = 0;
  int64_t worst_work = 0;

  // Past this, allocation waits for the cycle.
  int64_t hard_goal() const;
  // The work that an allocation of `bytes` owes. None while marking is ahead of the schedule.
  int64_t assist_work(int64_t bytes, int64_t heap, int64_t work_done) const;
};

class Goals {
 public:
  PacerSettings settings;

  Plan plan(const Overhead& overhead) const;
  Schedule schedule(int64_t goal, int64_t heap_start, bool minor) const;
  // As if there were no limit.
  Schedule percent_schedule(const Plan& plan, int64_t heap_start, bool minor) const;
  void end_cycle(const CycleResult& cycle);

  bool unwinds(bool minor, bool forced) const { return unwinding_.unwinds(minor, forced, full_marked_); }
  // Call it once the cycle's destructors have run, or the next cycle cannot wait. Until then its marks may include
  // garbage behind unmanaged blocks. Taking that for live data would raise the goal, and so make more of it.
  void settle(const Unwound& unwound);

  // Whether a cycle marks for long enough that a cheaper barrier is worth one more round of handshakes.
  bool is_long(bool minor) const { return history_[minor ? 1 : 0].was_long; }

  // How far malloc memory may grow past `baseline` before it is worth a cycle.
  int64_t malloc_allowance(int64_t baseline) const;

  base::Nanos full_cost() const { return full_cost_; }
  int64_t marked() const { return marked_; }
  int64_t old() const { return old_; }
  // Bytes allocated for each byte of marking work, with the two running at equal speed.
  double cons_mark(bool minor) const;

 private:
  // What is known of one kind of cycle.
  struct History {
    std::array<double, 5> cons_mark{};  // The highest of as many as Go keeps counts.
    int64_t work = 0;
    bool was_long = false;
  };

  int64_t grown(int64_t bytes) const;
  int64_t headroom() const;
  int64_t limit_room(const Overhead& overhead) const;
  void judge_minor(const CycleResult& cycle);
  void accept_live(int64_t live);
  void end_full(const CycleResult& cycle);

  int64_t marked_ = 0;
  int64_t old_ = 0;  // Without the fresh objects.
  int64_t dying_ = 0;
  int64_t live_ = 0;                // What GOGC applies to: marked by the last full cycle that settled.
  std::array<int64_t, 8> lives_{};  // The same for the last few, newest first: a few swings' worth.
  int64_t roots_ = 0;
  std::array<History, 2> history_{};  // Full, minor.

  int64_t full_marked_ = 0;
  int64_t full_roots_ = 0;
  bool unsettled_ = false;  // The last full cycle's marks have not been taken for live data.
  bool doubted_ = false;    // Nor were those of the one before. A second time they are, or live data could never grow.
  CycleResult last_cycle_;
  UnwindingChoice unwinding_;

  base::Nanos full_cost_ = 0;
  int minors_in_a_row_ = 0;
  base::Nanos minors_cost_ = 0;  // Of those.
  base::Nanos full_stack_cost_ = 0;
  int fulls_before_minor_ = 1;
  int minor_backoff_ = 1;
  bool last_minor_paid_ = false;
};

}  // namespace tern::gc
