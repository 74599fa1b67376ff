// How many goroutines should run destructors. It is arithmetic on what the collector sees of them every few
// milliseconds, while more destructors are due.
//
// One is enough, unless it is blocked or cannot keep up. More threads help only with waiting, so they come freely while
// the runners leave the CPU idle, and otherwise only up to the number of processors.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace tern::gc {

struct RunnersSeen {
  int runners = 0;
  int queueing = 0;   // Behind another, at a busy lock. New ones would only join them.
  int parked = 0;     // In another of Tern's waits, where a goroutine takes no thread.
  int awake = 0;      // Not asleep in the kernel either.
  int advancing = 0;  // Has begun another destructor since the last look.
  double cpus = 0;    // That all of them have used since then.
  bool allocation_waits = false;
  int procs = 1;
  bool are_stuck = false;  // None has advanced for many looks.
};

class RunnerPool {
 public:
  static constexpr int kMaxRunners = 4096;

  // How many to start.
  int grow(const RunnersSeen& seen) {
    int wanted = 0;
    const int spare_procs = std::max(seen.procs - 1, 1);
    // Those that were started for speed may have blocked since, beside one that computes for ever.
    if ((seen.awake == 0 && seen.cpus < kBusy) ||
        (seen.are_stuck && seen.advancing == 0 && seen.awake <= spare_procs)) {
      // Threads come slowly, and one at a time while none gets on: one lock can block every destructor.
      wanted = 1 + seen.parked + (seen.advancing != 0 ? (seen.runners - seen.parked - seen.queueing) / 8 : 0);
    } else if ((seen.advancing == 0 || seen.allocation_waits) && for_speed_ < spare_procs) {
      wanted = 1;
      ++for_speed_;
    }
    return std::min(wanted, kMaxRunners - seen.runners);
  }

  // Nothing more is due, so all but one go.
  void reset() { for_speed_ = 0; }

 private:
  // Runners that queue for one lock are all asleep at times, but keep a CPU busy between them.
  static constexpr double kBusy = 0.5;

  int for_speed_ = 0;
};

// Counts the goroutines that wait for locks. The first at each lock is blocked, and the others queue behind it.
class LockWaiters {
 public:
  void add(const void* lock, bool is_parked) { waiters_[count_++] = {reinterpret_cast<uintptr_t>(lock), is_parked}; }

  // A lock that is not busy may be held for good, with other destructors due behind those that want it. Or its holder
  // may only be slow, so few of those in its queue are replaced at a time.
  void move_to(RunnersSeen& seen, bool locks_are_busy) {
    std::sort(waiters_.begin(), waiters_.begin() + count_);
    int parked_behind = 0;
    for (int i = 0; i < count_; ++i) {
      if (i != 0 && waiters_[i].first == waiters_[i - 1].first) {
        ++seen.queueing;
        parked_behind += waiters_[i].second ? 1 : 0;
      } else if (waiters_[i].second) {
        ++seen.parked;
      }
    }
    const int replaced = locks_are_busy ? 0 : parked_behind / 8;
    seen.queueing -= replaced;
    seen.parked += replaced;
    count_ = 0;
  }

 private:
  std::array<std::pair<uintptr_t, bool>, RunnerPool::kMaxRunners> waiters_{};
  int count_ = 0;
};

}  // namespace tern::gc
