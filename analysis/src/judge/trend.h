// Whether a figure keeps rising. This is arithmetic only, and knows nothing of memory.
//
// Garbage and bursts of work come and go, so only low points count. How long they take to go is not known, so the low
// points are taken at every scale: of each 5 seconds, of each 10, and so on. A scale shorter than the load's period
// sees the figure fall, and then trusts only a rise well above that fall. A longer one sees the troughs alone.
//
// The bins are fixed in time, and each scale is replayed from its oldest bin with a higher bar to start a rise than to
// go on with one. So an answer holds until there is news, although nothing is kept between calls.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

namespace tern::analysis {

// Times are seconds of uptime.
struct Point {
  double time;
  double value;
};

struct Series {
  // In order of time.
  std::vector<Point> points{};
  // Later points are only upper bounds. They can show that a rise has stopped, but not that there is one.
  double sure_until = std::numeric_limits<double>::infinity();
  // A rise of less than `least`, and `drift` for each second, does not count.
  double least = 0;
  double drift = 0;
};

struct Rise {
  double start = 0;
  // What came before this may have been a warm-up. The pace is judged from here on, and so must the cause be.
  double lately = 0;
  double end = 0;
  double amount = 0;
  // For each second, of late.
  double rate = 0;
  // It has lasted for kLeakSeconds, and is not levelling off.
  bool is_steady = false;
  bool is_slowing = false;
  // It is steady, but short and no larger than swings at a finer scale, whose low points may line up by chance.
  bool may_be_chance = false;

  double seconds() const { return end - start; }
  double late_amount() const { return rate * (end - lately); }
};

struct Trend {
  // One that is still going on.
  std::optional<Rise> rise;
  // By how much it has just stepped up, if by far more than it ever fell.
  double jump = 0;
  // By how much it has fallen in the last minute, if by far more than ever before. A rise takes that long to show
  // again.
  double drop = 0;
  // A steady rise of this much a second would have shown. Infinite if there are too few points.
  double bound = std::numeric_limits<double>::infinity();
  // The least that the bound has been.
  double best_bound = std::numeric_limits<double>::infinity();
};

// Most caches and pools fill sooner. One that fills evenly for longer cannot be told from a leak until it stops.
inline constexpr double kLeakSeconds = 60;
// Of a rise's later half against its earlier one. A cache of random keys with a time constant of up to two minutes
// stays below it.
inline constexpr double kSteadyPace = 0.8;
// The shortest time that bounds a rise, and for which a jump is news.
inline constexpr double kShortestLook = 30;

Trend find_trend(const Series& series);

// A rise through each third of the last half minute, or of all that there is. That is too short to tell a leak by, but
// explains a limit that has been reached.
std::optional<Rise> find_climb(const Series& series);

// Of points of this age, find_trend needs only the lowest in each bin of this length.
double bin_at_age(double age);
inline constexpr double kFinestBin = 5;

}  // namespace tern::analysis
