#include "judge/gauges.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "tern/analysis/judge.h"
#include "tern/analysis/numbers.h"

namespace tern::analysis {
namespace {

using v1::Sample;

// A few spans of each size class come and go in any program. 10 KB a second passes this within the minute.
constexpr double kLeastBytes = 512 << 10;
// What the ledger's estimate of the agent's own history may be off by.
constexpr double kAgentsDrift = 512;
constexpr double kLeastGoroutines = 24;
// What a cycle's garbage owned has gone by this long after it.
constexpr double kTimeToFall = 3 * kFinestBin;

double time_of(const Sample& sample) { return real(sample.uptime_ns()) / kSecond; }
uint64_t full_cycles(const Sample& sample) { return sample.num_gc() - sample.num_minor_gc(); }

double heap_of(const Sample& sample) { return real(sample.heap_alloc_bytes()); }
double marked_of(const Sample& sample) { return real(sample.heap_live_bytes()); }
double goroutines_of(const Sample& sample) { return real(sample.goroutines()); }
double unmanaged_of(const Sample& sample) { return malloc_of(sample) + mapped_of(sample) + touched_of(sample); }

// Keeps the lowest sample of each gauge in each bin, and all recent ones.
void thin_samples(google::protobuf::RepeatedPtrField<Sample>& samples) {
  constexpr std::array kGauges{heap_of, marked_of, malloc_of, mapped_of, goroutines_of, unmanaged_of};
  const double now = time_of(*samples.rbegin());
  std::vector<bool> is_kept(samples.size());
  for (int begin = 0, end = 0; begin < samples.size(); begin = end) {
    // By the age of the bin's end, so that a bin is merged only when all of it is old enough.
    const double time = time_of(samples[begin]);
    const auto end_of = [&](double bin) { return (std::floor(time / bin) + 1) * bin; };
    const double bin = bin_at_age(now - end_of(bin_at_age(now - time)));
    end = begin + 1;
    while (bin > kFinestBin && end < samples.size() && time_of(samples[end]) < end_of(bin)) ++end;
    for (const auto gauge : kGauges) {
      int lowest = begin;
      for (int i = begin + 1; i < end; ++i) lowest = gauge(samples[i]) < gauge(samples[lowest]) ? i : lowest;
      is_kept[lowest] = true;
    }
  }
  is_kept.front() = is_kept.back() = true;
  int kept = 0;
  for (int i = 0; i < samples.size(); ++i) {
    if (is_kept[i]) samples.SwapElements(kept++, i);
  }
  samples.DeleteSubrange(kept, samples.size() - kept);
}

void thin_cycles(google::protobuf::RepeatedPtrField<v1::Cycle>& cycles) {
  constexpr int kKept = 64;
  const auto full = std::find_if(cycles.rbegin(), cycles.rend(), [](const v1::Cycle& cycle) { return !cycle.minor(); });
  const int last_full = static_cast<int>(cycles.rend() - full) - 1;
  const int dropped = cycles.size() - kKept;
  if (dropped <= 0) return;
  if (last_full >= 0 && last_full < dropped) cycles.SwapElements(last_full, dropped);
  cycles.DeleteSubrange(0, dropped);
}

}  // namespace

double malloc_of(const Sample& sample) { return real(sample.ledger().malloc_bytes()); }
// A remainder below zero is of pages that were counted and are not resident. It says nothing of mappings.
double mapped_of(const Sample& sample) {
  return real(sample.ledger().stack_bytes()) + std::max(real(sample.ledger().unexplained_bytes()), 0.0);
}
double touched_of(const Sample& sample) {
  return real(sample.ledger().untouched_bytes()) + std::min(real(sample.ledger().unexplained_bytes()), 0.0);
}

Gauges::Gauges(const v1::History& history, double end) : until(end) {
  live.least = heap.least = malloc.least = mapped.least = unmanaged.least = kLeastBytes;
  malloc.drift = mapped.drift = unmanaged.drift = kAgentsDrift;
  goroutines.least = kLeastGoroutines;
  for (const Sample& sample : history.samples()) {
    const double time = time_of(sample);
    if (time < 0 || time >= until || (!samples.empty() && time <= time_of(*samples.back()))) continue;
    // A cycle that ended since the last sample gives a nearer bound than the heap's size.
    const bool has_collected = !samples.empty() && sample.num_gc() != samples.back()->num_gc();
    heap.points.push_back({time, has_collected ? std::min(marked_of(sample), heap_of(sample)) : heap_of(sample)});
    malloc.points.push_back({time, malloc_of(sample)});
    mapped.points.push_back({time, mapped_of(sample)});
    unmanaged.points.push_back({time, unmanaged_of(sample)});
    goroutines.points.push_back({time, goroutines_of(sample)});
    samples.push_back(&sample);
  }
  if (!samples.empty()) estimate_live_data();
}

// Only a full cycle tells what is live, and a quiet service has one in two minutes. Between two cycles, this takes what
// the later one freed to have died at an even rate, which leaves a step a step and a slope a slope.
void Gauges::estimate_live_data() {
  live.points = heap.points;
  std::vector<Point>& points = live.points;
  const auto allocated = [&](size_t from, size_t to) {
    return real(samples[to]->total_alloc_bytes()) - real(samples[from]->total_alloc_bytes());
  };
  // Sets the points between two from what is gained and what has died by each. Returns what died in all.
  const auto join = [&](size_t from, size_t to, const auto& gained, double end) {
    const double start = points[from].value;
    const double died = std::max(start + gained(from, to) - end, 0.0);
    for (size_t i = from + 1; i < to; ++i) {
      const double part = (points[i].time - points[from].time) / (points[to].time - points[from].time);
      points[i].value = std::clamp(start + gained(from, i) - died * part, std::min(start, end), std::max(start, end));
    }
    return died;
  };
  size_t full = 0;
  size_t any = 0;
  if (samples[0]->num_gc() != 0) points[0].value = marked_of(*samples[0]);
  const auto is_full = [&](size_t i) { return full_cycles(*samples[i]) != full_cycles(*samples[i - 1]); };
  size_t last_full = samples.size() - 1;
  while (last_full > 0 && !is_full(last_full)) --last_full;
  for (size_t to = 1; to <= last_full; ++to) {
    if (samples[to]->num_gc() == samples[to - 1]->num_gc()) continue;
    const size_t from = std::exchange(any, to);
    const bool follows_minor = is_full(to) && from != full;
    // What minor cycles marked includes old objects that have died, which the full one frees.
    const double marked = follows_minor ? std::max(points[from].value, points[to].value) : points[to].value;
    double freed = join(from, to, allocated, marked);
    if (follows_minor) {
      const double start = points[full].value;
      freed = join(
          full, to, [&](size_t, size_t i) { return (i == to ? marked : points[i].value) - start; }, points[to].value);
    }
    if (!is_full(to)) continue;
    full_cycles_.push_back({points[to].time, freed <= (points[to].value - points[full].value) / 2});
    full = to;
  }
  live.sure_until = points[full].time;
}

const Sample& Gauges::at(double time) const {
  const auto later = std::ranges::upper_bound(samples, time, {}, [](const Sample* sample) { return time_of(*sample); });
  return **(later == samples.begin() ? later : std::prev(later));
}

bool Gauges::is_live(const Rise& of_heap) const {
  // Where most is garbage, two cycles may just have met a queue at its shortest and at its longest.
  constexpr int kCyclesThatAgree = 3;
  int cycles = 0;
  for (const FullCycle& cycle : full_cycles_) {
    if (cycle.time > of_heap.start + kFinestBin) cycles += cycle.confirms ? kCyclesThatAgree : 1;
  }
  return cycles >= kCyclesThatAgree;
}

double Gauges::live_range(double since) const {
  double low = marked_of(at(since));
  double high = low;
  for (const Sample* sample : samples) {
    if (time_of(*sample) < since) continue;
    low = std::min(low, marked_of(*sample));
    high = std::max(high, marked_of(*sample));
  }
  return high - low;
}

bool Gauges::is_usual_garbage(double amount, double since) const {
  // With more cycles than this, the heap's low points hold no young garbage.
  constexpr uint64_t kFewCycles = 2;
  if (samples.back()->num_gc() - at(since).num_gc() > kFewCycles) return false;
  // From the last cycle but one, or else the start, to the last.
  const auto after_cycle = [&](size_t i) {
    while (i > 0 && samples[i]->num_gc() == samples[i - 1]->num_gc()) --i;
    return i;
  };
  const size_t last = after_cycle(samples.size() - 1);
  if (last == 0) return false;
  const Sample& from = *samples[after_cycle(last - 1)];
  const Sample& to = *samples[last];
  const double freed = real(to.total_alloc_bytes()) - real(from.total_alloc_bytes()) - (heap_of(to) - heap_of(from));
  const double rate = freed / (time_of(to) - time_of(from));
  return amount <= 2 * rate * (time_of(*samples.back()) - since + kFinestBin);
}

bool Gauges::has_outlived_a_cycle(const Rise& of_unmanaged) const {
  const Sample& first = at(of_unmanaged.start);
  if (at(of_unmanaged.lately).total_alloc_bytes() == samples.back()->total_alloc_bytes()) return true;
  // Where objects have destructors, blocks were seen to outlast the first full cycle after their owners died.
  const uint64_t needed = first.destructors_run() == samples.back()->destructors_run() ? 1 : 2;
  return full_cycles(at(time_of(*samples.back()) - kTimeToFall)) >=
         full_cycles(at(of_unmanaged.start + kLeakSeconds)) + needed;
}

std::optional<double> Gauges::last_clearing(double since) const {
  if (at(since).total_alloc_bytes() == samples.back()->total_alloc_bytes()) return std::nullopt;
  const auto later =
      std::ranges::upper_bound(full_cycles_, time_of(*samples.back()) - kTimeToFall, {}, &FullCycle::time);
  return later != full_cycles_.begin() ? std::optional(std::prev(later)->time) : std::nullopt;
}

void thin(v1::History& history) {
  if (!history.samples().empty()) thin_samples(*history.mutable_samples());
  thin_cycles(*history.mutable_cycles());
}

}  // namespace tern::analysis
