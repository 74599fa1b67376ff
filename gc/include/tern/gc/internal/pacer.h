// When to collect, which kind of cycle to run, and how much an allocation must help. Not for users.
//
// This is arithmetic only, with no clock, thread or heap in it, so it runs in simulations too. The goal, the trigger
// and the limit follow Go. Sizes are in bytes. "Work" is bytes scanned.
#pragma once

#include <array>
#include <cstdint>

#include "tern/base/nanos.h"
#include "tern/base/settings.h"

namespace tern::gc {

// The share of GOMAXPROCS that marks in the background.
inline constexpr double kBackgroundShare = 0.25;

struct CycleResult {
  bool minor = false;
  bool forced = false;
  int64_t heap_start = 0;
  int64_t allocated_during = 0;
  int64_t marked = 0;  // All marked objects, those of earlier cycles and those allocated during this one included.
  int64_t dying = 0;   // Unreachable, but kept for destructors.
  bool unwinds = false;
  int64_t suspects = 0;  // Of `marked`: only unmanaged blocks lead to them.
  int64_t heap_work = 0;
  int64_t root_work = 0;
  base::Nanos duration = 0;
  base::Nanos assist_time = 0;
  base::Nanos background_time = 0;
  base::Nanos idle_time = 0;
  int procs = 1;

  base::Nanos cost() const { return assist_time + background_time + idle_time; }
};

// What a cycle's destructors did to the garbage behind unmanaged blocks.
struct Unwound {
  int64_t bytes = 0;         // Suspects that they showed to be dead.
  int64_t roots_freed = 0;   // Ptrs in the blocks that they freed.
  int64_t roots_missed = 0;  // Those of them that led to no suspect.
  bool complete = true;      // They were not cut short by the next cycle.
};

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
  int64_t goal = 0;
  int64_t trigger = 0;
  int64_t percent_goal = 0;  // What the goal would be without the limit.
  bool limited = false;      // The limit set the goal.
  bool limit_lost = false;   // Live data leaves no room under the limit.
  bool minor = false;        // The next cycle.
};

// What marking must have done by when, during one cycle.
struct Schedule {
  int64_t heap_start = 0;
  int64_t goal = 0;
  int64_t expected_work = 0;
  int64_t worst_work = 0;

  // Past this, allocation waits for the cycle if it cannot help.
  int64_t hard_goal() const;
  // The work that an allocation of `bytes` owes. None while marking is ahead of the schedule.
  int64_t assist_work(int64_t bytes, int64_t heap, int64_t work_done) const;
};

class Pacer {
 public:
  int gc_percent = 100;
  int64_t memory_limit = base::kNoLimit;
  bool generations = true;

  Plan plan(const Overhead& overhead) const;
  Schedule schedule(int64_t goal, int64_t heap_start, bool minor) const;
  void end_cycle(const CycleResult& cycle);

  bool unwinds(bool minor, bool forced) const { return unwinding_.unwinds(minor, forced, full_marked_); }
  // Call it once the cycle's destructors have run, or the next cycle cannot wait. Until then its marks may include
  // garbage behind unmanaged blocks. Taking that for live data would raise the goal, and so make more of it.
  void settle(const Unwound& unwound);

  // How far malloc memory may grow past `baseline` before it is worth a cycle.
  int64_t malloc_allowance(int64_t baseline) const;

  int64_t old() const { return old_; }
  // Bytes allocated for each byte of marking work, with the two running at equal speed.
  double cons_mark(bool minor) const;

 private:
  // What is known of one kind of cycle.
  struct History {
    std::array<double, 5> cons_mark{};
    int64_t work = 0;
  };

  int64_t grown(int64_t bytes) const;
  int64_t headroom() const;
  int64_t limit_goal(const Overhead& overhead) const;
  void judge_minor(const CycleResult& cycle);
  void accept_live(int64_t live);
  void end_full(const CycleResult& cycle);

  int64_t marked_ = 0;
  int64_t old_ = 0;  // Without the fresh objects.
  int64_t dying_ = 0;
  int64_t live_ = 0;                // What GOGC applies to: marked by the last full cycle that settled.
  std::array<int64_t, 8> lives_{};  // The same for the last few, newest first.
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
  int fulls_before_minor_ = 1;
  int minor_backoff_ = 1;
  bool last_minor_paid_ = false;
};

// Keeps the collector to half the CPU when the memory limit cannot be held. A leaky bucket, as in Go.
class CpuLimiter {
 public:
  void add(base::Nanos collector_time, base::Nanos mutator_time, int procs);
  bool is_limiting() const { return limiting_; }

 private:
  base::Nanos fill_ = 0;
  bool limiting_ = false;
};

}  // namespace tern::gc
