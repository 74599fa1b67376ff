// A process that exists only as figures, and obeys the real pacer. Its threads run on three of four processors, and a
// marker on the fourth.
#pragma once

#include <algorithm>

#include "tern/gc/internal/pacer.h"

namespace tern::gc {

inline constexpr int64_t kMiB = 1 << 20;

class Simulation {
 public:
  struct Outcome {
    Plan plan;
    int64_t peak = 0;
    double assist_share = 0;  // Of the marking.
  };

  explicit Simulation(const PacerSettings& settings = {.generations = false}) : pacer(settings, {}) {}

  Pacer pacer;
  int64_t fixed = 0;
  int64_t live = 0;
  int64_t object_size = 16 << 10;
  double allocated_per_work = 0.1;  // While the marker scans a byte.
  bool can_help = true;             // Nobody can with a list, whose next node only the marker knows.
  double survival = 0;              // Of young objects, in a minor cycle.
  double dying = 0;                 // The share of garbage that has a destructor.
  bool is_chained = false;          // Garbage lies in deep chains behind unmanaged blocks.
  int64_t live_suspects = 0;        // The part of `live` that does.

  int unwinding_cycles = 0;
  int64_t old = 0;

  Outcome cycle() {
    const int64_t kept = heap_;
    for (pacer.review(readings(), object_size); !pacer.request(); pacer.review(readings(), object_size)) {
      heap_ = std::max(heap_ + object_size, pacer.orders().review_at - object_size);
    }
    const Request request = pacer.request().value_or(Request{});
    const bool minor = request.minor;
    const bool unwinds = pacer.unwinds(request);
    unwinding_cycles += unwinds ? 1 : 0;
    pacer.begin_cycle(request, readings());
    Outcome outcome{.plan = pacer.plan()};

    const int64_t start = heap_;
    const auto promoted = static_cast<int64_t>(survival * static_cast<double>(start - kept));
    if (is_chained) hidden_ += std::max<int64_t>(start - std::max(kept, live), 0);
    const int64_t behind = hidden_;
    const int64_t work = std::max<int64_t>(minor ? promoted : std::min(live, start) + behind, 64 << 10);
    const int64_t assisted = mark(work);
    const int64_t born = heap_ - start;
    outcome.peak = heap_;
    outcome.assist_share = static_cast<double>(assisted) / static_cast<double>(work);

    old = minor ? old + promoted : std::min(live, start) + behind;
    const int64_t roots = is_chained || live_suspects != 0 ? 1 : 0;
    const auto dead = static_cast<int64_t>(dying * static_cast<double>(start - kept)) + 64 * roots;
    heap_ = old + born + dead;
    pacer.end_cycle({.minor = minor,
                     .heap_start = start,
                     .allocated_during = born,
                     .marked = old + born,
                     .dying = dead,
                     .unwinds = unwinds,
                     .suspects = unwinds ? behind + live_suspects : 0,
                     .heap_work = work,
                     .duration = work - assisted + assisted / 3 + 1,
                     .assist_time = assisted,
                     .background_time = work - assisted,
                     .procs = 4},
                    readings());
    pacer.end_sweep(readings());
    pacer.settle(
        {.bytes = unwinds ? behind : 0, .roots_freed = roots, .roots_missed = unwinds && is_chained ? 0 : roots},
        readings());
    if (is_chained) hidden_ = (unwinds ? 0 : hidden_) + born;
    return outcome;
  }

  // The last outcome, with the highest peak.
  Outcome run(int cycles) {
    Outcome last;
    int64_t peak = 0;
    while (cycles-- > 0) peak = std::max(peak, (last = cycle()).peak);
    last.peak = peak;
    return last;
  }

 private:
  Readings readings() const { return {.heap = heap_, .managed_pages = heap_, .fixed = fixed}; }

  // Allocates until the work is done. Returns how much of it the allocations did.
  int64_t mark(int64_t work) {
    int64_t done = 0;
    int64_t assisted = 0;
    while (done < work) {
      const Duty duty = pacer.orders().duty_of({.bytes = object_size, .heap = heap_ + object_size, .work_done = done});
      if (duty.waits_for_cycle) return assisted + (can_help ? work - done : 0);
      heap_ += object_size;
      done += static_cast<int64_t>(static_cast<double>(object_size) / allocated_per_work);
      const int64_t help = can_help ? std::clamp<int64_t>(work - done, 0, duty.work) : 0;
      assisted += help;
      done += help;
    }
    return assisted;
  }

  int64_t heap_ = 0;
  int64_t hidden_ = 0;
};

}  // namespace tern::gc
