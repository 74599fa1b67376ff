#include "judge/trend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <ranges>
#include <span>
#include <tuple>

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
// Or it must last that many times as long as the tooth took to climb, and this many steps, which noise does not.
constexpr int kStepsToOutlast = 10;
// What a program frees after loading says nothing of its load.
constexpr double kStartUp = 30;
// A rise has stopped after a pause of this long, of this share of its length, and of this many times its longest yet.
constexpr double kLeastPause = 20;
constexpr double kPauseShare = 1.0 / 6;
constexpr double kTimesThePause = 2.5;
// The next of some rare steps is expected for this many times the pause between the last two.
constexpr double kStairsPatience = 1.5;
// In units of Series::least: what counts as a jump, how coarsely a figure may move, and what rare steps must gain in a
// second. Two slower ones may be days apart, and have nothing to do with each other.
constexpr double kLeastJump = 8;
constexpr double kGrain = 1.0 / 8;
constexpr double kSlowestStairs = 1.0 / 128;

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

// Memory that came and went.
struct Tooth {
  double fall;
  // About how long it took to come. Infinite if that was before the watch began.
  double climb;
  // By this time most of it had gone.
  double end;
};

void add_teeth(const Lows& lows, double origin, std::vector<Tooth>& teeth) {
  const std::vector<double>& values = lows.values;
  for (int peak = 0; peak + 1 < lows.size(); ++peak) {
    if (lows.time(peak) < kStartUp || values[peak + 1] >= values[peak]) continue;
    double fall = 0;
    for (int i = peak + 1; i < lows.size() && values[i] < values[peak]; ++i) fall = std::max(fall, lows.gain(i, peak));
    // It took half of its time over the middle half of its height.
    int foot = peak;
    int bins = 0;
    for (; foot >= 0 && lows.gain(foot, peak) < fall * 3 / 4; --foot) bins += lows.gain(foot, peak) > fall / 4 ? 1 : 0;
    const bool is_unseen = foot < 0 && lows.first <= origin && origin > kStartUp;
    int gone = peak + 1;
    while (lows.gain(gone, peak) < fall * 3 / 4) ++gone;
    teeth.push_back({fall, is_unseen ? HUGE_VAL : 2 * bins * lows.bin, lows.time(gone + 1)});
  }
}

double deepest_fall(std::span<const Tooth> teeth, double until = HUGE_VAL) {
  double fall = 0;
  for (const Tooth& tooth : teeth) fall = std::max(fall, tooth.end < until ? tooth.fall : 0);
  return fall;
}

// Whether a rise may be the front of another such tooth.
bool resembles(const Rise& rise, const Tooth& tooth, double bin) {
  return rise.amount < kTimesTheFall * tooth.fall &&
         rise.seconds() < std::max({kTimesTheFall * tooth.climb, kStepsToOutlast * bin});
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
    rise->lately = lows.time(from);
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

// Steps with long pauses between them make a rise only at a coarse scale, after half a dozen. Until then, two like
// steps are enough to expect a third. It is never steady.
std::optional<Rise> find_stairs(std::span<const Point> points, double least, double fall) {
  // What has never been given back, from the end of the start-up on.
  std::vector<Point> floor(std::ranges::lower_bound(points, kStartUp, {}, &Point::time), points.end());
  if (floor.empty()) return std::nullopt;
  for (size_t i = floor.size() - 1; i > 0; --i) floor[i - 1].value = std::min(floor[i - 1].value, floor[i].value);
  const auto level_at = [&](double time) { return std::ranges::lower_bound(floor, time, {}, &Point::time)->value; };
  const auto reached = [&](double level) { return std::ranges::lower_bound(floor, level, {}, &Point::value)->time; };

  const double now = floor.back().time;
  // What is younger than this may yet go.
  const double top = level_at(now - 2 * kFinestBin);
  for (double step = std::max(least, kTimesTheFall * fall); top - 2 * step >= floor.front().value;
       step *= std::numbers::sqrt2) {
    // With a step of about the right height, this is the middle half of the last tread, and of the one before.
    const double last = reached(top - step / 4);
    const double foot = reached(top - step * 3 / 4);
    const double landing = reached(top - step * 3 / 2);
    const double period = last - landing;
    const bool is_step = foot - landing >= std::max(kLeastPause, period * 0.8) &&
                         level_at(landing) - level_at(landing - period / 2) >= step / 2;
    if (!is_step || now - last > kStairsPatience * period || step / period < kSlowestStairs * least) continue;
    const double start = std::max(landing - period / 2, floor.front().time);
    return Rise{.start = start, .lately = start, .end = now, .amount = top - level_at(start), .rate = step / period};
  }
  return std::nullopt;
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
  std::vector<Tooth> teeth;
  double slowing_since = HUGE_VAL;
  // Each scale, with how many of the teeth are its own or a coarser one's.
  std::vector<size_t> known;
  for (const Lows& lows : scales) {
    add_teeth(lows, origin, teeth);
    known.push_back(teeth.size());
  }
  const double fall = deepest_fall(teeth);
  for (const Lows& lows : scales) {
    const auto own_teeth = std::span(teeth).first(known[&lows - scales.data()]);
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
    if (rise->amount < least - series.least / 2) continue;
    if (std::ranges::any_of(own_teeth, [&](const Tooth& tooth) { return resembles(*rise, tooth, lows.bin); })) continue;
    if (has_stopped(sure, *rise) || has_stopped(all, *rise)) continue;
    if (rise->is_slowing) slowing_since = std::min(slowing_since, rise->start);
    // It is the tail of a curve whose start this scale has forgotten.
    const bool is_tail = slowing_since < lows.first && rise->start <= lows.first;
    rise->is_slowing = rise->is_slowing || is_tail;
    rise->is_steady = rise->is_steady && rise->amount >= least && !is_tail;
    rise->may_be_chance =
        rise->is_steady && rise->amount < kTimesTheFall * fall && rise->seconds() < kStepsToOutlast * lows.bin;
    const auto rank = [](const Rise& each) { return std::tuple(each.is_steady, !each.may_be_chance, each.seconds()); };
    if (!trend.rise || rank(*rise) >= rank(*trend.rise)) trend.rise = rise;
  }

  if (!trend.rise) trend.rise = find_stairs(sure, series.least, fall);
  if (!scales.empty() && scales.back().size() > 1) {
    const std::span<const double> values = scales.back().values;
    const auto recent = values.last(std::min(values.size(), static_cast<size_t>(kShortestLook / kFinestBin)));
    const double jump = recent.back() - std::ranges::min(recent);
    if (jump > std::max(kLeastJump * series.least, kTimesTheFall * fall)) trend.jump = jump;

    // With the bin that is not yet whole.
    const double drop =
        std::max(fall, sure.back().time > kStartUp + kFinestBin ? recent.back() - sure.back().value : 0);
    const double usual = deepest_fall(teeth, sure.back().time - kLeakSeconds);
    if (drop > std::max(kLeastJump * series.least, kTimesTheFall * usual)) trend.drop = drop;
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
  return Rise{.start = lows[0].time,
              .lately = lows[0].time,
              .end = lows[3].time,
              .amount = amount,
              .rate = amount / (lows[3].time - lows[0].time)};
}

double bin_at_age(double age) {
  // The newest bin is not whole, and a managed heap's last minutes are not sure.
  constexpr double kUnsure = 120;
  double bin = kFinestBin;
  while ((kBins + 1) * bin + kUnsure < age) bin *= 2;
  return bin;
}

}  // namespace tern::analysis
