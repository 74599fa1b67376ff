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
  int64_t heap_work = 0;
  int64_t root_work = 0;
  base::Nanos duration = 0;
  base::Nanos assist_time = 0;
  base::Nanos background_time = 0;
  base::Nanos idle_time = 0;
  int procs = 1;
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

  // Call it once a full cycle's destructors have run (or, not `complete`, when the next cycle cannot wait), with the
  // number of Ptrs in unmanaged blocks that they freed. Returns whether a follow-up cycle is due.
  //
  // What those Ptrs reached was garbage, yet it was marked. Taking it for live data would raise the goal, which makes
  // more such garbage, without end. So the goal does not rise until follow-ups have peeled that garbage away.
  bool settle(int64_t roots_freed, bool complete = true);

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

  // A series of follow-up cycles.
  struct Peeling {
    int follow_ups = 0;
    int postponed = 0;
    int depth = 0;  // The last cycle that freed many roots.
    int64_t most_roots = 0;
    int64_t allocated = 0;
  };

  int64_t grown(int64_t bytes) const;
  int64_t headroom() const;
  int64_t limit_goal(const Overhead& overhead) const;
  void judge_minor(const CycleResult& cycle, base::Nanos cost);
  void accept_live(int64_t live);
  void end_full(const CycleResult& cycle, base::Nanos cost);

  int64_t marked_ = 0;
  int64_t old_ = 0;  // Without the fresh objects.
  int64_t dying_ = 0;
  int64_t live_ = 0;                // What GOGC applies to: marked by the last full cycle that settled.
  std::array<int64_t, 8> lives_{};  // The same for the last few, newest first.
  int64_t roots_ = 0;
  std::array<History, 2> history_{};  // Full, minor.

  int64_t full_marked_ = 0;
  int64_t full_roots_ = 0;
  int64_t proven_live_ = 0;  // The least that was marked since follow-ups last showed that no garbage was.
  bool unsettled_ = false;
  Peeling peeling_;
  int garbage_depth_ = 0;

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
