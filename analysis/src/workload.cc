#include "workload.h"

#include <algorithm>
#include <cmath>

#include "tern/analysis/numbers.h"
#include "tern/support/error.h"

namespace tern::analysis {
namespace {

constexpr size_t kFewestCycles = 3;
// Survivors of a minor cycle up to this much are taken for requests in flight, which do not grow with the nursery.
constexpr double kInFlight = 256 << 10;
// Free pages stay resident about this long.
constexpr double kPagesLinger = 6 * kSecond;
// The heap takes fresh memory in huge pages, so this much of its slack does not grow with it.
constexpr double kConstantSlack = 2 * kMebibyte;

double end_of(const v1::Cycle& cycle) {
  return real(cycle.start_ns()) + real(cycle.start_pause_ns()) + real(cycle.mark_ns()) + real(cycle.end_pause_ns());
}

}  // namespace

double marking_cpu(const v1::Cycle& cycle) {
  return std::max(real(cycle.assist_cpu_ns()) + real(cycle.background_cpu_ns()) + real(cycle.idle_cpu_ns()), 1.0);
}

double pause_cpu(const v1::Cycle& cycle) {
  return std::max(real(cycle.start_pause_cpu_ns()) + real(cycle.end_pause_cpu_ns()), 0.0);
}

void Curve::add(double x, double y) {
  points_.emplace_back(points_.empty() ? x : std::max(x, points_.back().first), y);
}

double Curve::at(double x) const {
  const auto after = std::ranges::upper_bound(points_, x, {}, &std::pair<double, double>::first);
  if (after == points_.begin()) return points_.empty() ? 0 : after->second;
  const auto [x0, y0] = *std::prev(after);
  return after == points_.end() ? y0 : y0 + (after->second - y0) * (x - x0) / (after->first - x0);
}

Workload::Workload(const v1::History& history) {
  if (history.process().preloaded())
    throw support::Error("the program has only Tern's malloc, and no collector to tune");
  if (history.samples().empty()) throw support::Error("there is no sample yet; try again in a second");
  const v1::Sample& last = *history.samples().rbegin();
  observed.set_gc_percent(last.gc_percent());
  observed.set_memory_limit_bytes(last.memory_limit_bytes());
  const auto changed = std::find_if(history.samples().rbegin(), history.samples().rend(),
                                    [&](const v1::Sample& sample) { return !have_same_settings(sample, last); });
  const int64_t since = changed.base()->uptime_ns();

  auto first = history.cycles().end();
  while (first != history.cycles().begin() && std::prev(first)->start_ns() >= since &&
         (first == history.cycles().end() || std::prev(first)->number() + 1 == first->number())) {
    --first;
  }
  first = std::find_if(first, history.cycles().end(), [](const v1::Cycle& cycle) { return !cycle.minor(); });
  if (first != history.cycles().end()) {
    opening = &*first;
    while (++first != history.cycles().end()) cycles.push_back({&*first, 0, 0});
  }
  // A full cycle may cost as much as a hundred minor ones, so a stretch from one to another gives the truest rates.
  const auto last_full =
      std::find_if(cycles.rbegin(), cycles.rend(), [](const Precedent& each) { return !each.cycle->minor(); });
  if (const size_t kept = cycles.rend() - last_full; kept >= std::max(cycles.size() / 2, kFewestCycles))
    cycles.resize(kept);
  if (cycles.size() < kFewestCycles || end_of(*cycles.back().cycle) <= end_of(*opening)) {
    throw support::Error(
        "a replay needs a full cycle and three more under the present settings; try again after some load");
  }
  start = end_of(*opening);
  end = end_of(*cycles.back().cycle);
  procs = std::clamp(cycles.back().cycle->procs(), 1, 1 << 16);
  follow_cycles();

  std::vector<const v1::Sample*> samples;
  for (const v1::Sample& sample : history.samples()) {
    const double time = real(sample.uptime_ns());
    if (time >= start && (time <= end + kSecond || samples.empty())) samples.push_back(&sample);
  }
  if (samples.empty()) samples.push_back(&last);
  follow_samples(samples);
}

void Workload::follow_cycles() {
  double position = 0;
  double cpu = 0;
  double assists = 0;
  std::array<double, 2> garbage{};
  std::array<double, 2> dying{};
  const auto pass = [&](double time) {
    position_at.add(time, position);
    time_at.add(position, time);
  };
  pass(start);
  live_at.add(0, survivors(*opening));
  precedents_[0].push_back({opening, 0, survivors(*opening)});
  const v1::Cycle* previous = opening;
  for (Precedent& each : cycles) {
    const v1::Cycle& cycle = *each.cycle;
    const size_t kind = cycle.minor() ? 1 : 0;
    const double heap_start = real(cycle.heap_start_bytes());
    position += std::max(heap_start - real(previous->heap_marked_bytes()) - real(previous->heap_dying_bytes()), 0.0);
    pass(real(cycle.start_ns()));
    each.position = position;
    each.traced = std::max(survivors(cycle) - (cycle.minor() ? survivors(*previous) : 0), 0.0);
    precedents_[kind].push_back(each);
    if (!cycle.minor()) live_at.add(position, survivors(cycle));
    position += std::max(real(cycle.heap_end_bytes()) - heap_start, 0.0);
    pass(end_of(cycle));

    cpu += marking_cpu(cycle) + pause_cpu(cycle);
    assists += real(cycle.assist_cpu_ns());
    garbage[kind] += heap_start - survivors(cycle) - real(previous->heap_dying_bytes());
    dying[kind] += real(cycle.heap_dying_bytes());
    observed.set_peak_heap_bytes(std::max(observed.peak_heap_bytes(), cycle.heap_end_bytes()));
    previous = &cycle;
  }
  for (const size_t kind : {0, 1}) dying_share[kind] = std::clamp(share(dying[kind], garbage[kind]), 0.0, 1.0);
  observed.set_cycles_per_second(real(cycles.size()) / (end - start) * kSecond);
  observed.set_gc_cpu_fraction(cpu / (end - start) / procs);
  observed.set_assist_cpu_fraction(assists / (end - start) / procs);

  // What is not in flight or growth replaces live data at random, as in a cache. See promoted().
  std::vector<double> promotions;
  std::vector<double> rates;
  double last_position = 0;
  for (const Precedent& each : cycles) {
    const double from = std::exchange(last_position, each.position);
    if (!each.cycle->minor()) continue;
    const double live = live_at.at(each.position);
    const double churn = std::max(each.traced - std::max(live - live_at.at(from), 0.0), 0.0);
    const double replaced = std::clamp(share(churn - kInFlight, live), 0.0, 0.99);
    promotions.push_back(churn);
    rates.push_back(share(-std::log1p(-replaced) * live, each.position - from));
  }
  in_flight_ = std::min(quantile(promotions, 0.5), kInFlight);
  replacement_rate_ = quantile(rates, 0.5);
}

void Workload::follow_samples(const std::vector<const v1::Sample*>& samples) {
  std::vector<const v1::Cycle*> peaks;
  size_t oldest = 0;
  std::vector<double> scales;
  std::vector<double> slacks;
  auto next = cycles.begin();
  for (const v1::Sample* sample : samples) {
    const double time = real(sample->uptime_ns());
    outside_heap_at.add(time, outside_heap(*sample));
    beyond_limit_at.add(time, real(sample->resident_bytes()) - real(sample->limit_used_bytes()));
    observed.set_peak_resident_bytes(std::max(observed.peak_resident_bytes(), sample->resident_bytes()));

    // From `oldest` on, `peaks` has the recent cycles that no later one has topped.
    for (; next != cycles.end() && end_of(*next->cycle) <= time; ++next) {
      while (peaks.size() > oldest && peaks.back()->heap_end_bytes() <= next->cycle->heap_end_bytes()) peaks.pop_back();
      peaks.push_back(next->cycle);
    }
    while (oldest < peaks.size() && end_of(*peaks[oldest]) < time - kPagesLinger) ++oldest;
    const double heap =
        real(std::max(sample->heap_alloc_bytes(), oldest < peaks.size() ? peaks[oldest]->heap_end_bytes() : 0));
    const double extra = std::max(real(sample->heap_inuse_bytes()) + real(sample->heap_idle_bytes()) - heap, 0.0);
    slacks.push_back(std::min(extra, kConstantSlack));
    scales.push_back(1 + share(extra - slacks.back(), heap));
  }
  // What a spike left behind is no cost of the heap's size.
  page_scale = quantile(scales, 0.25);
  page_slack = quantile(slacks, 0.5);
}

// Unsigned, so that a made-up recording wraps rather than overflows.
int64_t Workload::unix_ns(double time) const {
  return static_cast<int64_t>(static_cast<uint64_t>(opening->start_unix_ns()) +
                              whole(time - real(opening->start_ns())));
}

double Workload::promoted(double nursery, double live_bytes) const {
  return in_flight_ - live_bytes * std::expm1(-share(replacement_rate_ * nursery, live_bytes));
}

const Precedent* Workload::precedent(bool minor, double position) const {
  const std::vector<Precedent>& all = precedents_[minor ? 1 : 0];
  if (all.empty()) return nullptr;
  const auto after = std::ranges::lower_bound(all, position, {}, &Precedent::position);
  if (after == all.begin()) return &*after;
  const auto before = std::prev(after);
  return after == all.end() || position - before->position < after->position - position ? &*before : &*after;
}

}  // namespace tern::analysis
