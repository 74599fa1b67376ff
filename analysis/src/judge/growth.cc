#include "judge/growth.h"

#include <algorithm>
#include <cctype>

#include "tern/analysis/numbers.h"
#include "tern/support/display.h"

namespace tern::analysis {
namespace {

using support::show_bytes;
using v1::Finding;

// Goroutines are the cause of the growth around them if each would hold no more than this.
constexpr double kMostPerGoroutine = 1 << 20;
// To serve its watchers, the agent takes up to about 7 MiB of malloc's pages over its first minutes, and uses little of
// them. A smaller rise than this counts only if sampled blocks bear it out.
constexpr double kAgentsPages = 10 << 20;
// A site is named if it has this share of the growth.
constexpr double kLeastSiteShare = 0.1;
constexpr size_t kSitesShown = 3;

std::string show_seconds(double seconds) { return support::show_time(whole(seconds * kSecond)); }

std::string show_amount(Finding::Kind kind, double amount) {
  return kind == Finding::GROWING_GOROUTINES ? std::to_string(whole(std::round(amount))) : show_bytes(amount);
}

std::string subject_of(Finding::Kind kind) {
  switch (kind) {
    case Finding::GROWING_HEAP:
      return "live data";
    case Finding::GROWING_MALLOC:
      return "malloc memory";
    case Finding::GROWING_GOROUTINES:
      return "the number of goroutines";
    default:
      return "memory outside malloc and the heap";
  }
}

std::string capitalised(std::string text) {
  text[0] = static_cast<char>(std::toupper(text[0]));
  return text;
}

std::string next_step_for(Finding::Kind kind) {
  switch (kind) {
    case Finding::GROWING_HEAP:
      return "Find what should let them go: `tern why` shows what holds a type. A cache that is still filling looks "
             "the same until it is full.";
    case Finding::GROWING_MALLOC:
      return "Find what should free them: `tern profile TARGET heap --top` lists the sites, and `tern why` shows what "
             "holds the blocks. GOMEMLIMIT does not restrain malloc.";
    case Finding::GROWING_GOROUTINES:
      return "Give their wait a way out, or bound how many start. `tern goroutines` shows where they wait.";
    default:
      return "Look for calls of mmap, threads that are never joined, or an allocator of the program's own; `tern rss` "
             "shows the rows. For Python, PYTHONMALLOC=malloc lets Tern see the sites.";
  }
}

}  // namespace

Growth::Growth(const Gauges& gauges, const Suspects& suspects) : gauges_(gauges), suspects_(suspects) {
  const Trend live = find_trend(gauges.live);
  const Trend heap = find_trend(gauges.heap);
  const Trend malloc = find_trend(gauges.malloc);
  const Trend unmanaged = find_trend(gauges.unmanaged);
  const Trend goroutines = find_trend(gauges.goroutines);

  if (live.rise) {
    // A queue that happens to be lengthening holds only young objects.
    const std::optional<double> lasting = suspects.gained_since(live.rise->start, Memory::managed);
    const bool is_kept = !lasting || *lasting >= live.rise->amount / 4;
    growers_.push_back({Finding::GROWING_HEAP, *live.rise, is_kept && gauges.is_live(*live.rise)});
  } else if (heap.rise) {
    // Up to the last full cycle, the estimate of live data knows better.
    const double since = std::max(heap.rise->start, gauges.live.sure_until);
    const double gained = real(gauges.samples.back()->heap_alloc_bytes()) - real(gauges.at(since).heap_live_bytes());
    if (!gauges.is_usual_garbage(std::min(gained, heap.rise->amount), since))
      growers_.push_back({Finding::GROWING_HEAP, *heap.rise, false});
  }
  add_unmanaged(malloc.rise, unmanaged.rise, growers_);
  if (goroutines.rise) growers_.push_back({Finding::GROWING_GOROUTINES, *goroutines.rise, true});

  add_hidden(Finding::GROWING_HEAP, Memory::managed);
  add_hidden(Finding::GROWING_MALLOC, Memory::malloc);
  is_restless_ = live.rise || malloc.rise || unmanaged.rise || !growers_.empty();
  const bool is_garbage = gauges.is_usual_garbage(heap.jump, gauges.heap.points.back().time - kShortestLook);
  jump_ = std::max({is_garbage ? 0 : heap.jump, malloc.jump > kAgentsPages ? malloc.jump : 0, unmanaged.jump});

  // Each of these would show a leak of its kind of memory, so the steadiest counts.
  const double of_blocks = suspects.malloc_bound();
  bound_ = std::max(std::min(live.bound, heap.bound), std::min({malloc.bound, unmanaged.bound, of_blocks}));
  best_bound_ = std::max(std::min(live.best_bound, heap.best_bound),
                         std::min({malloc.best_bound, unmanaged.best_bound, of_blocks}));
}

bool Growth::is_the_programs(const Rise& of_malloc) const {
  if (of_malloc.amount > kAgentsPages) return true;
  const std::optional<double> gained = suspects_.gained_since(of_malloc.start, Memory::malloc);
  return !gained || *gained >= of_malloc.amount / 3;
}

void Growth::add_unmanaged(std::optional<Rise> of_malloc, const std::optional<Rise>& of_all,
                           std::vector<Grower>& growers) const {
  const auto add = [&](Finding::Kind kind, const Rise& rise) {
    growers.push_back({kind, rise, gauges_.has_outlived_a_cycle(rise)});
  };
  if (of_malloc && !is_the_programs(*of_malloc)) of_malloc.reset();
  if (of_malloc) add(Finding::GROWING_MALLOC, *of_malloc);
  if (!of_all) return;
  const v1::Ledger& before = gauges_.at(of_all->start).ledger();
  const v1::Ledger& now = gauges_.at(of_all->end + kFinestBin).ledger();
  const double mapped = real(now.unexplained_bytes()) + real(now.stack_bytes()) - real(before.unexplained_bytes()) -
                        real(before.stack_bytes());
  // If neither gained, the program is only touching a buffer that it has had all along.
  if (mapped >= of_all->amount / 2) {
    add(Finding::GROWING_MAPPINGS, *of_all);
  } else if (!(of_malloc && of_malloc->is_steady) && is_the_programs(*of_all) &&
             real(now.malloc_bytes()) - real(before.malloc_bytes()) >= of_all->amount / 2) {
    if (of_malloc) growers.pop_back();
    add(Finding::GROWING_MALLOC, *of_all);
  }
}

void Growth::add_hidden(Finding::Kind kind, Memory memory) {
  const auto known = std::ranges::find(growers_, kind, &Grower::kind);
  const bool is_known = known != growers_.end();
  if (is_known && known->rise.is_steady && known->is_proven) return;
  const std::optional<Rise> rise = suspects_.find_rise(memory);
  if (!rise || (is_known && !rise->is_steady)) return;
  const Grower grower{kind, *rise, memory == Memory::managed || gauges_.has_outlived_a_cycle(*rise)};
  (is_known ? *known : growers_.emplace_back()) = grower;
}

std::optional<Finding> Growth::leak() const {
  std::vector<Grower> leaks;
  std::ranges::copy_if(growers_, std::back_inserter(leaks),
                       [](const Grower& each) { return each.rise.is_steady && each.is_proven; });
  return leaks.empty() ? std::nullopt : std::optional(describe(std::move(leaks)));
}

std::optional<Finding> Growth::climb(double least) const {
  std::vector<Grower> growers;
  if (const auto rise = find_climb(gauges_.live); rise && gauges_.is_live(*rise))
    growers.push_back({Finding::GROWING_HEAP, *rise, true});
  add_unmanaged(find_climb(gauges_.malloc), find_climb(gauges_.unmanaged), growers);
  for (const Grower& longer : growers_) {
    if (longer.kind == Finding::GROWING_HEAP && !longer.is_proven) continue;
    std::erase_if(growers, [&](const Grower& each) { return each.kind == longer.kind; });
    growers.push_back(longer);
  }
  if (growers.empty()) return std::nullopt;
  Finding finding = describe(std::move(growers));
  return real(finding.bytes()) >= least ? std::optional(std::move(finding)) : std::nullopt;
}

// An object in one kind of memory mostly owns some of another, so all growth is taken for one cause.
Finding Growth::describe(std::vector<Grower> growers) const {
  double bytes = 0;
  double rate = 0;
  for (const Grower& each : growers) {
    if (each.kind == Finding::GROWING_GOROUTINES) continue;
    bytes += each.rise.amount;
    rate += each.rise.rate;
  }
  const auto has = [&](Finding::Kind kind) { return std::ranges::count(growers, kind, &Grower::kind) != 0; };
  std::ranges::sort(growers, std::greater(), [](const Grower& each) {
    return each.rise.rate * (each.kind == Finding::GROWING_GOROUTINES ? kMostPerGoroutine : 1);
  });
  const auto& [kind, rise, is_proven] = growers[0];

  Finding finding;
  finding.set_kind(kind);
  finding.set_severity(Finding::WARNING);
  finding.set_bytes(whole(bytes));
  finding.set_bytes_per_second(rate);
  finding.set_next_step(next_step_for(kind));
  for (const Grower& each : growers) {
    finding.add_evidence(subject_of(each.kind) + " rose by " + show_amount(each.kind, each.rise.amount) + " in " +
                         show_seconds(each.rise.seconds()));
  }
  if (rate > 0) finding.add_evidence("at this rate it takes " + show_bytes(rate * 86'400) + " a day");

  std::string culprit;
  if (has(Finding::GROWING_HEAP) || has(Finding::GROWING_MALLOC)) {
    const Memory memory = !has(Finding::GROWING_MALLOC) ? Memory::managed
                          : has(Finding::GROWING_HEAP)  ? Memory::both
                                                        : Memory::malloc;
    std::vector<Suspect> sites = suspects_.grown_since(rise.start, memory);
    std::erase_if(sites, [&](const Suspect& each) { return each.bytes < kLeastSiteShare * bytes; });
    sites.resize(std::min(sites.size(), kSitesShown));
    for (const Suspect& each : sites) finding.add_evidence("about " + show_bytes(each.bytes) + " is " + each.show());
    if (sites.empty()) {
      finding.add_evidence(suspects_.why_none(memory));
    } else if (kind == Finding::GROWING_HEAP || kind == Finding::GROWING_MALLOC) {
      finding.set_type(sites[0].type);
      finding.set_site(sites[0].site);
      culprit = ", in " + sites[0].show();
    }
  }
  if (const auto spawner = kind == Finding::GROWING_GOROUTINES ? suspects_.busiest_spawner() : std::nullopt) {
    finding.set_site(spawner->site);
    culprit = ", started by " + spawner->site;
  }
  finding.set_summary(capitalised(subject_of(kind)) + " keeps growing by " + show_amount(kind, rise.rate * 60) +
                      " a minute" + culprit + '.');
  return finding;
}

std::string Growth::unsettled() const {
  if (growers_.empty())
    return jump_ > 0 ? "Memory has just risen by " + show_bytes(jump_) + ", and it is too soon to say if it will stop."
                     : "";
  const auto [kind, rise, is_proven] =
      std::ranges::max(growers_, {}, [](const Grower& each) { return each.rise.rate; });
  const bool may_be_garbage = kind == Finding::GROWING_HEAP && !is_proven;
  return (may_be_garbage ? "The heap" : capitalised(subject_of(kind))) + " has risen by " +
         show_amount(kind, rise.amount) + " in " + show_seconds(rise.seconds()) +
         (rise.is_slowing ? ", and is levelling off."
          : !is_proven    ? ", and cycles have yet to show whether that is garbage."
                          : ", and it is too soon to tell warming up from a leak.");
}

bool Growth::may_leak() const {
  return jump_ > 0 || std::ranges::any_of(growers_, [](const Grower& each) { return !each.rise.is_slowing; });
}

double Growth::smallest_leak() const {
  // A rise must stand well above the noise that the bound allows for.
  constexpr double kMargin = 2;
  const Series& series = gauges_.malloc;
  const double seconds = series.points.back().time - series.points.front().time;
  return std::max(kMargin * bound_, series.least / seconds + series.drift);
}

void Growth::set_rates(v1::Diagnosis& diagnosis) const {
  for (const auto& [kind, rise, is_proven] : growers_) {
    if (!is_proven) continue;
    if (kind == Finding::GROWING_HEAP) diagnosis.set_live_bytes_per_second(rise.rate);
    if (kind == Finding::GROWING_MALLOC) diagnosis.set_malloc_bytes_per_second(rise.rate);
    if (kind == Finding::GROWING_GOROUTINES) diagnosis.set_goroutines_per_second(rise.rate);
  }
}

}  // namespace tern::analysis
