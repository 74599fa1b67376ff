#include "tern/analysis/whatif.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tern/analysis/numbers.h"
#include "tern/base/settings_syntax.h"
#include "tern/gc/internal/pacer.h"
#include "tern/support/display.h"
#include "tern/support/error.h"
#include "tern/support/text.h"
#include "workload.h"

namespace tern::analysis {
namespace {

// With no room, cycles follow each other at once. This many show the rate.
constexpr size_t kMostCycles = 50'000;
constexpr size_t kMostPoints = 512;
// Whatever a cycle traces, its handshakes and cards cost about as much as tracing this.
constexpr double kFixedTracing = 256 << 10;
// A minor cycle scans whole cards, and more stores share one as the nursery grows. Fitted to reruns, as the next two
// are.
constexpr double kMinorCostExponent = 0.7;
// An assist spends about half of its time in finding work and waiting for it.
constexpr double kAssistCost = 2;
// A full cycle misses the cache about once for each page that live objects are spread over. In nanoseconds a byte of
// heap, and at most this share of the cycle.
constexpr double kSpreadCost = 30.0 / 8192;
constexpr double kMostSpreadShare = 0.7;
// The pacer takes about this many cycles to learn how seldom a minor one is worth trying.
constexpr int kWarmUpCycles = 64;
constexpr int kMostReviews = 6;
constexpr int kMarkingSteps = 32;
constexpr double kTolerance = 0.15;

// The program, and not the pacer, decides when these happen.
bool is_imposed(const Precedent& precedent) {
  const v1::Trigger trigger = precedent.cycle->trigger();
  return trigger != v1::TRIGGER_HEAP && trigger != v1::TRIGGER_MEMORY_LIMIT && trigger != v1::TRIGGER_PERIODIC;
}

bool follows_malloc(const Precedent& precedent) {
  return precedent.cycle->trigger() == v1::TRIGGER_MALLOC_GROWTH || precedent.cycle->trigger() == v1::TRIGGER_FOLLOW_UP;
}

// Plays the governor's part, with the workload for a heap and a clock.
class Replay {
 public:
  Replay(const Workload& workload, int gc_percent, int64_t memory_limit)
      : workload_(workload),
        pacer_({.gc_percent = gc_percent,
                .memory_limit = std::max<int64_t>(memory_limit, 0),
                .generations = workload.precedent(true, 0) != nullptr},
               readings()) {
    outcome.set_gc_percent(gc_percent);
    outcome.set_memory_limit_bytes(memory_limit);
    warm_up();
    run();
  }

  v1::Outcome outcome;
  std::vector<v1::Prediction::Point> points;
  std::optional<v1::Prediction::Point> unfinished;
  double delay = 0;  // How much longer the same work takes, because the collector cannot keep up.
  bool lost_limit = false;

 private:
  // Repeats the opening moment, and stops after a full cycle, as the workload begins.
  void warm_up() {
    old_ = kept_ = real(workload_.opening->heap_start_bytes());
    for (int count = 0;; ++count) {
      const bool is_reached = real(pacer_.plan().trigger) - kept_ < workload_.position_at.at(workload_.end);
      std::optional<gc::Request> request;
      if (count == 0 || !is_reached) request = {Trigger::heap, false};
      for (; !request; request = review()) kept_ += until_review();
      run_cycle(*request);
      position_ = 0;
      time_ = workload_.start;
      if (!request->minor && (count >= kWarmUpCycles || !is_reached)) break;
    }
    is_warm_ = true;
    points.clear();
    cpu_ = assist_cpu_ = delay = 0;
    lost_limit = false;
    outcome.clear_peak_heap_bytes();
    outcome.clear_peak_resident_bytes();
  }

  void run() {
    const double last_position = workload_.position_at.at(workload_.end);
    auto imposed = workload_.cycles.begin();
    double cycles = 0;
    while (points.size() < kMostCycles && time_ < workload_.end) {
      const double step = until_review();
      const double never = workload_.end + 1;
      imposed = std::find_if(imposed, workload_.cycles.end(), is_imposed);
      const double imposed_at = imposed == workload_.cycles.end() ? never : real(imposed->cycle->start_ns());
      const double periodic_at = real(pacer_.next_periodic_cycle());
      const double review_at = position_ + step < last_position ? workload_.time_at.at(position_ + step) : never;
      const double due = std::min({imposed_at, periodic_at, review_at, workload_.end});
      advance(due == review_at ? step : std::clamp(workload_.position_at.at(due) - position_, 0.0, step), due);
      if (due == workload_.end) {
        // Part of a cycle has been earned, and part of a full one.
        const double part = std::min(share(kept_ - after_cycle_, real(pacer_.plan().trigger) - after_cycle_), 1.0);
        cycles += part;
        cpu_ += std::min((minors_ + part) / (last_minors_ + 1), 1.0) * costs_[0];
        if (last_minors_ > 0) cpu_ += (part - (minors_ + part) / (last_minors_ + 1)) * costs_[1];
        note_peak();
        // A heap that grows is at its highest here, after the last cycle.
        unfinished = point_now();
        unfinished->set_heap_end_bytes(whole(kept_));
        unfinished->set_heap_marked_bytes(whole(after_cycle_ - dying_));
        unfinished->set_unfinished(true);
        break;
      }
      std::optional<gc::Request> request;
      if (due == imposed_at) {
        const bool is_forced = (imposed++)->cycle->trigger() == v1::TRIGGER_FORCED;
        request = {is_forced ? Trigger::forced : Trigger::malloc_growth, false};
      } else if (due == periodic_at) {
        request = {Trigger::periodic, false};
      } else {
        request = review();
      }
      if (!request) continue;
      run_cycle(*request);
      ++cycles;
    }
    const double span = time_ - workload_.start + delay;
    outcome.set_cycles_per_second(share(cycles, span / kSecond));
    outcome.set_gc_cpu_fraction(share(cpu_, span * workload_.procs));
    outcome.set_assist_cpu_fraction(share(assist_cpu_, span * workload_.procs));
  }

  v1::Prediction::Point point_now() const {
    v1::Prediction::Point point;
    point.set_start_unix_ns(workload_.unix_ns(time_));
    point.set_heap_goal_bytes(pacer_.plan().goal);
    return point;
  }

  gc::Readings readings() const {
    return {.time = whole(time_),
            .heap = whole(kept_),
            .managed_pages = whole(kept_ * workload_.page_scale),
            .fixed = whole(workload_.outside_heap_at.at(time_))};
  }

  // The workload changes smoothly, so it does with few of the reviews that the pacer asks for: each is half the way on.
  double until_review() const {
    const double way = real(pacer_.plan().trigger) - kept_;
    return std::max({reviews_ < kMostReviews ? way / 2 : way, real(pacer_.orders().review_at) - kept_, 0.0});
  }

  // Returns the cycle that is due.
  std::optional<gc::Request> review() {
    pacer_.review(readings());
    if (++reviews_ <= kMostReviews) return pacer_.request();
    return pacer_.request().value_or(gc::Request{Trigger::heap, pacer_.plan().minor});
  }

  void advance(double allocated, double time) {
    position_ += allocated;
    kept_ += allocated;
    idle_ += std::max(time - time_, 0.0);
    time_ = std::max(time_, time);
  }

  void note_peak() {
    const double outside = workload_.outside_heap_at.at(time_);
    const double pages = kept_ * workload_.page_scale + outside;
    // At the limit, free pages go back at once.
    const double slack = std::clamp(real(pacer_.settings().memory_limit) - pages, 0.0, workload_.page_slack);
    const double resident = std::max(pages + slack + workload_.beyond_limit_at.at(time_), 0.0);
    outcome.set_peak_heap_bytes(std::max<uint64_t>(outcome.peak_heap_bytes(), whole(kept_)));
    outcome.set_peak_resident_bytes(std::max<uint64_t>(outcome.peak_resident_bytes(), whole(resident)));
  }

  struct Marking {
    double allocated = 0;
    double assisted = 0;  // The share of the work.
  };

  // Left alone, the background markers would finish while the program allocates `unhindered` bytes.
  Marking mark(double work, double unhindered) const {
    const gc::Orders& orders = pacer_.orders();
    Marking marking;
    const double room = real(std::min(orders.schedule.hard_goal(), orders.limit_ceiling)) - kept_;
    const double step = std::max(std::min(unhindered, room) / kMarkingSteps, 1.0);
    const double background_step = unhindered > step ? step / unhindered : 1;
    double done = 0;
    for (int steps = 0; done < 1 && steps < 2 * kMarkingSteps; ++steps) {
      marking.allocated += step;
      done = std::min(done + background_step, 1.0);
      const gc::Duty duty = orders.duty_of(
          {.bytes = whole(step), .heap = whole(kept_ + marking.allocated), .work_done = whole(done * work)});
      const double helped = duty.waits_for_cycle ? 1 - done : std::min(real(duty.work) / work, 1 - done);
      marking.assisted += helped;
      done += helped;
    }
    return marking;
  }

  void run_cycle(gc::Request request) {
    pacer_.begin_cycle(request, readings());
    reviews_ = 0;
    const bool minor = request.minor;
    const double start = kept_;
    const double live = workload_.live_at.at(position_);
    const double nursery = std::max(start - old_ - dying_, 0.0);
    const double growth = std::max(live - workload_.live_at.at(position_ - nursery), 0.0);
    const double traced = minor ? std::min(workload_.promoted(nursery, live) + growth, nursery) : std::min(live, start);

    const double old = minor ? old_ + traced : traced;
    const double dying = workload_.dying_share[minor ? 1 : 0] * std::max(start - old - dying_, 0.0);

    const Precedent& precedent = *workload_.precedent(minor, position_);
    const v1::Cycle& like = *precedent.cycle;
    const double roots = real(like.stack_bytes()) + real(like.global_bytes());
    const double ratio = (traced + dying + roots + kFixedTracing) /
                         (precedent.traced + real(like.heap_dying_bytes()) + roots + kFixedTracing);
    const double scale = minor ? std::pow(ratio, kMinorCostExponent) : ratio;
    const double heap_work = real(like.heap_scanned_bytes()) * scale;
    // CPU time without assists: what the precedent's markers did, what it would have taken, and what this cycle would.
    const double unassisted =
        std::clamp(marking_cpu(like) - real(like.assist_cpu_ns()), marking_cpu(like) / 10, marking_cpu(like));
    const double basis = unassisted + (marking_cpu(like) - unassisted) / kAssistCost;
    const double spread = minor ? 0 : std::min(kSpreadCost * real(like.heap_start_bytes()), kMostSpreadShare * basis);
    const double effort = (basis - spread) * scale + spread * share(start, real(like.heap_start_bytes()));
    const double stretch = effort / unassisted;
    const double born = std::max(real(like.heap_end_bytes()) - real(like.heap_start_bytes()), 0.0);
    const Marking marking = mark(std::max(heap_work + roots, 1.0), born * stretch);

    const double assists = effort * marking.assisted * kAssistCost;
    const double cost = effort * (1 - marking.assisted) + assists;
    const double idle = (cost - assists) * std::clamp(real(like.idle_cpu_ns()) / unassisted, 0.0, 1.0);
    const double duration = std::max(real(like.mark_ns()) * stretch * (1 - marking.assisted), cost / workload_.procs);
    v1::Prediction::Point& point = points.emplace_back(point_now());
    const double began = time_;
    const double before = std::exchange(idle_, 0);
    advance(marking.allocated, workload_.time_at.at(position_ + marking.allocated));
    idle_ = 0;
    note_peak();
    const double late = std::max(duration - before - (time_ - began), 0.0);
    delay += late;
    costs_[minor ? 1 : 0] = cost + pause_cpu(like);
    cpu_ += costs_[minor ? 1 : 0];
    assist_cpu_ += assists;
    const double elapsed = before + (time_ - began) + late;
    if (is_warm_) {
      pacer_.account({.elapsed = whole(elapsed * workload_.procs) / workload_.procs,
                      .collector = whole(cost - idle),
                      .idle_marking = whole(idle),
                      .program = whole(std::max(elapsed * workload_.procs - cost, 0.0)),
                      .procs = workload_.procs});
    }
    lost_limit = lost_limit || pacer_.limit_is_lost();

    old_ = old;
    dying_ = dying;
    point.set_heap_end_bytes(whole(kept_));
    point.set_heap_marked_bytes(whole(old_ + marking.allocated));
    after_cycle_ = kept_ = old_ + marking.allocated + dying_;
    pacer_.end_cycle({.minor = minor,
                      .forced = request.trigger == Trigger::forced,
                      .heap_start = whole(start),
                      .allocated_during = whole(marking.allocated),
                      .marked = whole(old_ + marking.allocated),
                      .dying = whole(dying_),
                      .heap_work = whole(heap_work),
                      .root_work = whole(roots),
                      .duration = whole(duration * workload_.procs) / workload_.procs,
                      .assist_time = whole(assists),
                      .background_time = whole(cost - assists - idle),
                      .idle_time = whole(idle),
                      .procs = workload_.procs},
                     readings());
    pacer_.end_sweep(readings());
    pacer_.settle({}, readings());
    if (minor) {
      ++minors_;
    } else {
      last_minors_ = std::exchange(minors_, 0);
    }
  }

  const Workload& workload_;
  bool is_warm_ = false;
  int reviews_ = 0;  // Since the last cycle.

  double time_ = workload_.start;
  double position_ = 0;
  double idle_ = 0;  // Since the last cycle.
  double kept_ = 0;  // The heap's size.
  double after_cycle_ = 0;
  double old_ = 0;
  double dying_ = 0;
  gc::Pacer pacer_;

  double cpu_ = 0;
  double assist_cpu_ = 0;
  std::array<double, 2> costs_{};  // Of the last full cycle, and the last minor one.
  double minors_ = 0;              // Since the last full cycle.
  double last_minors_ = 0;         // Before it.
};

void add_points(const std::vector<v1::Prediction::Point>& points, v1::Prediction& prediction) {
  const size_t stride = points.size() / (kMostPoints - 1) + 1;
  for (size_t i = 0; i < points.size(); i += stride) {
    const auto stretch = std::span(points).subspan(i, std::min(stride, points.size() - i));
    *prediction.add_points() = *std::ranges::max_element(stretch, {}, &v1::Prediction::Point::heap_end_bytes);
  }
}

bool agree(const v1::Outcome& a, const v1::Outcome& b) {
  const auto near = [](double x, double y) { return std::abs(x - y) <= kTolerance * y; };
  return near(real(a.peak_resident_bytes()), real(b.peak_resident_bytes())) &&
         near(a.cycles_per_second(), b.cycles_per_second()) && near(a.gc_cpu_fraction(), b.gc_cpu_fraction());
}

template <typename T>
T value_of(const base::Parsed<T>& parsed, const std::string& word) {
  if (!parsed) throw support::Error(word + ": " + parsed.error);
  return parsed.value;
}

}  // namespace

Tuning parse_tuning(std::span<const std::string> words) {
  Tuning tuning;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const std::string name =
        equals == std::string::npos ? "" : support::lower_case(support::trim(word.substr(0, equals)));
    if (name == "gogc") {
      tuning.gc_percent = value_of(base::parse_gc_percent(word.substr(equals + 1)), word);
    } else if (name == "memlimit" || name == "gomemlimit") {
      tuning.memory_limit = value_of(base::parse_memory_limit(word.substr(equals + 1)), word);
    } else {
      throw support::Error('"' + word + "\" is not gogc=VALUE or memlimit=VALUE");
    }
  }
  return tuning;
}

v1::Prediction predict(const v1::History& history, const Tuning& tuning) {
  const Workload workload(history);
  const v1::Outcome& observed = workload.observed;
  const int64_t container = whole(real(history.samples().rbegin()->container().limit_bytes()));
  const int gc_percent = tuning.gc_percent.value_or(observed.gc_percent());
  const int64_t limit = tuning.memory_limit ? tuning.memory_limit->resolve(container != 0 ? container : base::kNoLimit)
                                            : observed.memory_limit_bytes();
  const Replay unchanged(workload, observed.gc_percent(), observed.memory_limit_bytes());
  const Replay changed(workload, gc_percent, limit);

  v1::Prediction prediction;
  *prediction.mutable_process() = history.process();
  prediction.set_span_ns(whole(workload.end - workload.start));
  prediction.set_cycles(workload.cycles.size());
  *prediction.mutable_observed() = observed;
  *prediction.mutable_replayed() = unchanged.outcome;
  *prediction.mutable_predicted() = changed.outcome;
  prediction.set_start_unix_ns(workload.unix_ns(workload.start));
  prediction.set_end_unix_ns(workload.unix_ns(workload.end));
  add_points(changed.points, prediction);
  if (changed.unfinished) *prediction.add_points() = *changed.unfinished;

  if (container != 0 &&
      real(changed.outcome.peak_resident_bytes()) - workload.beyond_limit_at.at(workload.end) > real(container)) {
    prediction.add_notes("The peak is above the container's limit of " + support::show_bytes(container) +
                         ", where the kernel kills the service.");
  }
  if (const uint64_t now = history.samples().rbegin()->resident_bytes();
      real(now) > (1 + kTolerance) * real(observed.peak_resident_bytes())) {
    prediction.add_notes("Memory has grown to " + support::show_bytes(now) +
                         " since the last cycle that was replayed, so expect higher peaks than these.");
  }
  if (changed.lost_limit)
    prediction.add_notes("Live data leaves no room under this limit: the collector thrashes, and memory passes it.");
  if (changed.delay > kTolerance * (workload.end - workload.start)) {
    prediction.add_notes("The collector cannot keep up with this load, so the service slows down.");
  }
  if (gc_percent < 0 && limit == base::kNoLimit) {
    prediction.add_notes("Nothing starts a cycle, so memory grows for as long as the service runs.");
  } else if (changed.points.size() < 2) {
    prediction.add_notes("The history is too short for two cycles under these settings, so memory may grow further.");
  }
  if (std::ranges::any_of(workload.cycles, follows_malloc)) {
    prediction.add_notes(
        "Unmanaged memory, and the cycles that it started, are replayed as they were, though GOGC changes both.");
  }
  if (!agree(unchanged.outcome, observed)) {
    prediction.add_notes(
        "With the settings unchanged, the replay is more than 15% from what was observed: take the prediction as "
        "rough.");
  }
  return prediction;
}

}  // namespace tern::analysis
