// What a service did, apart from what its settings made of it: the input of a replay.
//
// A position is the number of bytes allocated since the stretch began. Times are nanoseconds of uptime.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "tern/v1/analysis.pb.h"

namespace tern::analysis {

// Straight between its points, and level beyond them.
class Curve {
 public:
  // `x` is raised to the last point's if it is below.
  void add(double x, double y);
  double at(double x) const;

 private:
  std::vector<std::pair<double, double>> points_;
};

// A recorded cycle, which stands in for simulated ones near it.
struct Precedent {
  const v1::Cycle* cycle;
  double position;
  double traced;  // All survivors of a full cycle; those that a minor one promoted.
};

// It points into the history.
class Workload {
 public:
  // Takes the latest stretch without a gap or a change of settings, from the end of its first full cycle.
  // Throws support::Error if that is too short.
  explicit Workload(const v1::History& history);

  // What a minor cycle promotes of `nursery` bytes, beyond the growth of live data.
  double promoted(double nursery, double live_bytes) const;
  int64_t unix_ns(double time) const;
  // Null if there was no cycle of the kind.
  const Precedent* precedent(bool minor, double position) const;

  const v1::Cycle* opening = nullptr;
  std::vector<Precedent> cycles;  // Those after it.
  v1::Outcome observed;
  double start = 0;
  double end = 0;
  int procs = 1;

  Curve position_at;
  Curve time_at;
  Curve live_at;                        // By position.
  Curve outside_heap_at;                // By time, as the next is.
  Curve beyond_limit_at;                // Resident, but not counted against the memory limit.
  std::array<double, 2> dying_share{};  // Of the garbage that a full cycle finds, and a minor one.
  // The heap's resident pages are its peak times the first, and the second on top.
  double page_scale = 1;
  double page_slack = 0;

 private:
  void follow_cycles();
  void follow_samples(const std::vector<const v1::Sample*>& samples);

  std::array<std::vector<Precedent>, 2> precedents_;  // Full, minor.
  double in_flight_ = 0;
  double replacement_rate_ = 0;
};

double marking_cpu(const v1::Cycle& cycle);
double pause_cpu(const v1::Cycle& cycle);

}  // namespace tern::analysis
