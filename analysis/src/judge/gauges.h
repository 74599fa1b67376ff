// The figures in which a leak shows, from a run's samples.
#pragma once

#include <optional>
#include <vector>

#include "judge/trend.h"
#include "tern/v1/analysis.pb.h"

namespace tern::analysis {

// Beyond this, a double no longer tells one bin from the next.
inline constexpr double kLongestRun = 1e9;

// The parts of Gauges::unmanaged. The last rises towards zero as pages that were allocated are first written.
double malloc_of(const v1::Sample& sample);
double mapped_of(const v1::Sample& sample);
double touched_of(const v1::Sample& sample);

struct Gauges {
  // Of the samples before that time.
  explicit Gauges(const v1::History& history, double end = kLongestRun);

  // The last sample from no later than `time`, or else the first.
  const v1::Sample& at(double time) const;

  // Whether cycles have shown that a rise is not garbage, or blocks that garbage owns.
  bool is_live(const Rise& of_heap) const;
  bool has_outlived_a_cycle(const Rise& of_unmanaged) const;
  // When the last full cycle ended whose destructors have had time to run. Nothing if there is none, or if no managed
  // object has been made since that time.
  std::optional<double> last_clearing(double since) const;

  // From the least that was live to the most, as the cycles since that time found it.
  double live_range(double since) const;

  // Whether the garbage that the service is known to make would raise the heap this much since that time.
  bool is_usual_garbage(double amount, double since) const;

  double until;
  // Without those whose time is out of order.
  std::vector<const v1::Sample*> samples;
  // Managed objects: an estimate of those that are live, and all that have not been found dead.
  Series live;
  Series heap;
  Series malloc;
  // Stacks, and what the program maps itself.
  Series mapped;
  // All resident memory of the program's own outside the managed heap. This also rises inside a block that doubles.
  Series unmanaged;
  Series goroutines;

 private:
  struct FullCycle {
    double time;
    // Most of what the heap had gained since the one before was live.
    bool confirms;
  };

  void estimate_live_data();

  std::vector<FullCycle> full_cycles_;
};

}  // namespace tern::analysis
