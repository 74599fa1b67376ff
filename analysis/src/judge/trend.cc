#include "judge/trend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <span>

#include "tern/analysis/numbers.h"

namespace tern::analysis {
namespace {

// Each scale remembers this many bins. The coarsest reaches back for years.
constexpr int kBins = 48;
constexpr int kMostScales = 20;
// A sample may be late, or the process stopped for a moment. A longer gap ends a scale's memory.
constexpr int kMostMissingBins = 2;

// A random walk takes three even steps up now and then, and seldom five.
constexpr int kStepsToRise = 3;
constexpr int kStepsToBeSteady = 5;
// A step counts if it is this share of the mean. Bursts that land two in one bin and one in the next still pass.
constexpr double kLeastPace = 0.25;
// As kSteadyPace. A leak that follows the load stays above this.
constexpr double kSlowingPace = 0.4;
// A rise must be this many times the deepest fall, which a tooth of the same saw is not.
constexpr double kTimesTheFall = 2.5;
// What a program frees after loading says nothing of its load.
constexpr double kStartUp = 30;
// A rise has stopped after a pause of this long, of this share of its length, and of this many times its longest yet.
constexpr double kLeastPause = 20;
constexpr double kPauseShare = 1.0 / 6;
constexpr double kTimesThePause = 2.5;
// In units of Series::least: what counts as a jump, and how coarsely a figure may move.
constexpr double kLeastJump = 8;
constexpr double kGrain = 1.0 / 8;

// The low point of each whole bin at one scale.
struct Lows {
  double bin = 0;
  double first = 0;  // The first bin's start.
  std::vector<double> values;

  int size() const { return static_cast<int>(values.size()); }
  double time(int i) const { return first + i * bin; }
  double gain(int from, int to) const { return values[to] - values[from]; }
  // Of the later half of a stretch against the earlier.
  double pace(int from, int to) const {
    const int half = (to - from) / 2;
    return share(gain(to - half, to), gain(from, from + half));
  }
};

Lows find_lows(std::span<const Point> points, double bin) {
  Lows lows{.bin = bin, .first = 0, .values = {}};
  const double end = std::floor(points.back().time / bin) * bin;
  auto point = std::ranges::lower_bound(points, end - kBins * bin, {}, &Point::time);
  while (point->time < end) {
    const double start = std::floor(point->time / bin) * bin;
    double low = point->value;
    for (++point; point->time < start + bin; ++point) low = std::min(low, point->value);
    const double missing = std::round((start - lows.time(lows.size())) / bin);
    if (lows.values.empty() || missing > kMostMissingBins) {
      lows.values.clear();
      lows.first = start;
    } else {
      for (int left = static_cast<int>(missing); left > 0; --left)
        lows.values.push_back(std::lerp(lows.values.back(), low, 1.0 / (left + 1)));
    }
    lows.values.push_back(low);
  }
  return lows;
}

double deepest_fall(const Lows& lows) {
  double peak = -HUGE_VAL;
  double fall = 0;
  for (int i = 0; i < lows.size(); ++i) {
    if (lows.time(i) < kStartUp) continue;
    peak = std::max(peak, lows.values[i]);
    fall = std::max(fall, peak - lows.values[i]);
  }
  return fall;
}

bool steps_evenly(const Lows& lows, int from, int to) {
  const double least = kLeastPace * lows.gain(from, to) / (to - from);
  return least > 0 &&
         std::ranges::all_of(std::views::iota(from, to), [&](int i) { return lows.gain(i, i + 1) >= least; });
}

// The rise that the last bin is part of.
std::optional<Rise> replay(const Lows& lows) {
  const int leak_steps = std::max(kStepsToBeSteady, static_cast<int>(std::ceil(kLeakSeconds / lows.bin)));
  std::optional<Rise> rise;
  int start = 0;
  for (int i = kStepsToRise; i < lows.size(); ++i) {
    if (rise) {
      const int patience = rise->is_steady ? 4 : 2;
      if (lows.gain(i - patience, i) < kLeastPace * rise->rate * patience * lows.bin) rise.reset();
    }
    if (!rise) {
      start = i - kStepsToRise;
      if (!steps_evenly(lows, start, i)) continue;
      rise.emplace();
    }
    // The first third is left out, since a leak may follow a warm-up without a pause.
    const int steps = i - start;
    const int from = i - std::min(steps, std::max(leak_steps, steps * 2 / 3));
    const double pace = lows.pace(from, i);
    rise->start = lows.time(start);
    rise->end = lows.time(i);
    rise->amount = lows.gain(start, i);
    rise->rate = lows.gain(from, i) / ((i - from) * lows.bin);
    rise->is_slowing = pace < kSlowingPace;
    // A jump at the end of a short rise does not make it a leak.
    const bool is_even = pace >= kSteadyPace && lows.gain(from, from + (i - from) / 2) >= lows.gain(from, i) / 8;
    // The tail of a curve is so flat that noise can make it look even. The end of a warm-up is a sharper bend.
    const double bend = 2 * from >= i ? lows.pace(2 * from - i, i) : 1;
    const bool is_tail = bend > kLeastPace && bend < kSteadyPace * kSteadyPace;
    rise->is_steady = rise->is_steady ? !rise->is_slowing : steps >= leak_steps && is_even && !is_tail;
  }
  return rise;
}

// A coarse scale learns late that a rise is over. This follows what has never been given back, point by point.
bool has_stopped(std::span<const Point> points, const Rise& rise) {
  // Backwards, with a mark wherever the floor is lower by a bin's worth.
  Point mark = points.back();
  double floor = mark.value;
  std::optional<double> last_pause;
  double longest_pause = 0;
  for (const Point& point : std::views::reverse(points)) {
    if (point.time < rise.start) break;
    floor = std::min(floor, point.value);
    if (floor > mark.value - rise.rate * kFinestBin) continue;
    if (last_pause) {
      longest_pause = std::max(longest_pause, mark.time - point.time);
    } else {
      last_pause = mark.time - point.time;
    }
    mark = {point.time, floor};
  }
  return !last_pause || points.back().value - floor < rise.amount / 2 ||
         *last_pause > std::max({kLeastPause, kPauseShare * rise.seconds(), kTimesThePause * longest_pause});
}

// A stretch bounds a rise by the range of its low points. It must cover the later half of the time since `origin`, or
// it could fall between two steps of a leak.
double bound_at(const Lows& lows, int last, double origin, double grain) {
  double bound = HUGE_VAL;
  double low = lows.values[last];
  double high = low;
  for (int i = last - 1; i >= 0; --i) {
    low = std::min(low, lows.values[i]);
    high = std::max(high, lows.values[i]);
    const double seconds = lows.time(last) - lows.time(i);
    if (last - i >= kStepsToRise && seconds >= std::max(kShortestLook, (lows.time(last) - origin) / 2))
      bound = std::min(bound, (high - low + grain) / seconds);
  }
  return bound;
}

}  // namespace

Trend find_trend(const Series& series) {
  Trend trend;
  if (series.points.empty()) return trend;
  const std::span<const Point> all = series.points;
  const std::span<const Point> sure(all.begin(), std::ranges::upper_bound(all, series.sure_until, {}, &Point::time));
  if (sure.empty()) return trend;
  const double origin = sure.front().time;

  std::vector<Lows> scales;  // The coarsest first.
  for (double bin = kFinestBin; std::ssize(scales) < kMostScales && 2 * bin <= sure.back().time - origin; bin *= 2)
    scales.insert(scales.begin(), find_lows(sure, bin));

  // A coarser scale remembers falls that a finer one has forgotten.
  double fall = 0;
  double slowing_since = HUGE_VAL;
  for (const Lows& lows : scales) {
    fall = std::max(fall, deepest_fall(lows));
    // The earlier bounds matter only while the run is young.
    const bool is_whole = lows.first <= origin;
    for (int last = is_whole ? 0 : std::max(lows.size() - 1, 0); last < lows.size(); ++last) {
      const double bound = bound_at(lows, last, origin, kGrain * series.least);
      trend.best_bound = std::min(trend.best_bound, bound);
      if (last == lows.size() - 1) trend.bound = std::min(trend.bound, bound);
    }

    std::optional<Rise> rise = replay(lows);
    if (!rise) continue;
    const double least = series.least + series.drift * rise->seconds();
    if (rise->amount < std::max(least - series.least / 2, kTimesTheFall * fall)) continue;
    if (has_stopped(sure, *rise) || has_stopped(all, *rise)) continue;
    if (rise->is_slowing) slowing_since = std::min(slowing_since, rise->start);
    // It is the tail of a curve whose start this scale has forgotten.
    const bool is_tail = slowing_since < lows.first && rise->start <= lows.first;
    rise->is_slowing = rise->is_slowing || is_tail;
    rise->is_steady = rise->is_steady && rise->amount >= least && !is_tail;
    const auto rank = [](const Rise& each) { return std::pair(each.is_steady, each.seconds()); };
    if (!trend.rise || rank(*rise) >= rank(*trend.rise)) trend.rise = rise;
  }

  if (!scales.empty() && scales.back().size() > 1) {
    const std::span<const double> values = scales.back().values;
    const auto recent = values.last(std::min(values.size(), static_cast<size_t>(kShortestLook / kFinestBin)));
    const double jump = recent.back() - std::ranges::min(recent);
    if (jump > std::max(kLeastJump * series.least, kTimesTheFall * fall)) trend.jump = jump;
  }
  return trend;
}

std::optional<Rise> find_climb(const Series& series) {
  if (series.points.empty()) return std::nullopt;
  const std::span<const Point> all = series.points;
  const std::span<const Point> points(std::ranges::lower_bound(all, all.back().time - kShortestLook, {}, &Point::time),
                                      all.end());
  const size_t third = points.size() / 3;
  if (third < 2) return std::nullopt;
  std::array<Point, 4> lows{};
  for (size_t i = 0; i < 3; ++i) lows[i] = std::ranges::min(points.subspan(i * third, third), {}, &Point::value);
  lows[3] = points.back();
  const double amount = lows[3].value - lows[0].value;
  const auto stalls = [&](const Point& a, const Point& b) { return b.value - a.value < kLeastPace * amount / 3; };
  if (amount < kLeastJump * series.least || std::ranges::adjacent_find(lows, stalls) != lows.end()) return std::nullopt;
  return Rise{
      .start = lows[0].time, .end = lows[3].time, .amount = amount, .rate = amount / (lows[3].time - lows[0].time)};
}

double bin_at_age(double age) {
  // The newest bin is not whole, and a managed heap's last minutes are not sure.
  constexpr double kUnsure = 120;
  double bin = kFinestBin;
  while ((kBins + 1) * bin + kUnsure < age) bin *= 2;
  return bin;
}

}  // namespace tern::analysis
