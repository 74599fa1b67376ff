#include "judge/growth.h"

#include <algorithm>
#include <cctype>
#include <tuple>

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
// Of those, it writes to less than this.
constexpr double kAgentsResident = 2 << 20;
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
  const Trend mapped = find_trend(gauges.mapped);
  const Trend unmanaged = find_trend(gauges.unmanaged);
  const Trend goroutines = find_trend(gauges.goroutines);

  if (live.rise) {
    // A queue that happens to be lengthening holds only young objects.
    const auto lasting = suspects.gained_since(live.rise->lately, Memory::managed);
    const bool is_kept = !lasting || lasting->most >= live.rise->late_amount() / 4;
    const Doubt doubt = !is_kept || !gauges.is_live(*live.rise) ? Doubt::garbage
                        : live.rise->may_be_chance && !lasting  ? Doubt::chance
                                                                : Doubt::none;
    growers_.push_back({Finding::GROWING_HEAP, *live.rise, doubt});
  } else if (heap.rise) {
    // Up to the last full cycle, the estimate of live data knows better.
    const double since = std::max(heap.rise->start, gauges.live.sure_until);
    const double gained = real(gauges.samples.back()->heap_alloc_bytes()) - real(gauges.at(since).heap_live_bytes());
    if (!gauges.is_usual_garbage(std::min(gained, heap.rise->amount), since))
      growers_.push_back({Finding::GROWING_HEAP, *heap.rise, Doubt::garbage});
  }
  add_unmanaged(malloc.rise, mapped.rise, unmanaged.rise, growers_);
  if (goroutines.rise)
    growers_.push_back(
        {Finding::GROWING_GOROUTINES, *goroutines.rise, goroutines.rise->may_be_chance ? Doubt::chance : Doubt::none});

  add_hidden(Finding::GROWING_HEAP, Memory::managed);
  add_hidden(Finding::GROWING_MALLOC, Memory::malloc);
  is_restless_ = live.rise || malloc.rise || mapped.rise || unmanaged.rise || !growers_.empty();
  const bool is_garbage = gauges.is_usual_garbage(heap.jump, gauges.heap.points.back().time - kShortestLook);
  jump_ =
      std::max({is_garbage ? 0 : heap.jump, malloc.jump > kAgentsPages ? malloc.jump : 0, mapped.jump, unmanaged.jump});
  if (const double drop = std::max({live.drop, malloc.drop, mapped.drop}); drop > 0) {
    upheaval_ = "memory has just fallen by " + show_bytes(drop);
  } else if (goroutines.drop > 0) {
    upheaval_ = show_amount(Finding::GROWING_GOROUTINES, goroutines.drop) + " goroutines have just ended";
  }

  // Each of these would show a leak of its kind of memory, so the steadiest counts.
  const double of_blocks = suspects.malloc_bound();
  const auto worst = [&](double Trend::* bound) {
    return std::max({std::min(live.*bound, heap.*bound), std::min({malloc.*bound, unmanaged.*bound, of_blocks}),
                     std::min(mapped.*bound, unmanaged.*bound)});
  };
  bound_ = worst(&Trend::bound);
  best_bound_ = worst(&Trend::best_bound);
}

// The blocks that garbage owns pile up between full cycles, and with a slow drift beneath them that passes for a rise.
// So only what a full cycle has left counts.
bool Growth::is_cleared_by_cycles(const Rise& of_malloc) const {
  const std::optional<double> cycle = gauges_.last_clearing(of_malloc.lately);
  if (!cycle) return false;
  const double since = std::min(of_malloc.lately, *cycle - kLeakSeconds);
  const auto clearing = suspects_.malloc_clearing(since, *cycle);
  const double enough = of_malloc.rate * (*cycle - since) / 3;
  return clearing && clearing->fall >= enough && clearing->kept < enough;
}

Growth::Grower Growth::of_unmanaged(Finding::Kind kind, const Rise& rise, bool is_borne_out) const {
  if (!gauges_.has_outlived_a_cycle(rise)) return {kind, rise, Doubt::garbage};
  return {kind, rise, rise.may_be_chance && !is_borne_out ? Doubt::chance : Doubt::none};
}

// For a rise that sampled blocks bear out, or that is not sampled.
Growth::Grower Growth::of_blocks(const Rise& rise, bool is_borne_out) const {
  if (is_cleared_by_cycles(rise)) return {Finding::GROWING_MALLOC, rise, Doubt::garbage};
  return of_unmanaged(Finding::GROWING_MALLOC, rise, is_borne_out);
}

// Nothing if the pages are the agent's.
std::optional<Growth::Grower> Growth::of_malloc(const Rise& rise) const {
  const double amount = rise.late_amount();
  const auto gained = suspects_.gained_since(rise.lately, Memory::malloc);
  const bool is_borne_out = gained && gained->least >= amount / 3;
  if (!gained || is_borne_out) return of_blocks(rise, is_borne_out);
  if (amount > kAgentsPages) {
    // Threads' caches take some minutes to fill.
    if (rise.seconds() < 2 * kLeakSeconds) return Grower{Finding::GROWING_MALLOC, rise, Doubt::chance};
    return of_unmanaged(Finding::GROWING_MALLOC, rise);
  }
  if (gained->most >= amount / 3 || suspects_.could_have_missed(amount, rise.lately))
    return Grower{Finding::GROWING_MALLOC, rise, Doubt::agent};
  return std::nullopt;
}

std::optional<Growth::Grower> Growth::of_largest_part(const Rise& of_all) const {
  // A block that came as the rise began is only being filled. One that doubles has done so since.
  const double since = std::max(of_all.lately, of_all.start + of_all.seconds() / 4);
  const auto is_most = [&](double (*part)(const v1::Sample&)) {
    return part(gauges_.at(of_all.end + kFinestBin)) - part(gauges_.at(since)) >=
           of_all.rate * (of_all.end - since) / 2;
  };
  if (is_most(mapped_of)) return of_unmanaged(Finding::GROWING_MAPPINGS, of_all);
  if (is_most(malloc_of)) {
    Rise rise = of_all;
    rise.lately = since;
    if (std::optional<Grower> grower = of_malloc(rise); grower || rise.late_amount() <= kAgentsResident) return grower;
    return Grower{Finding::GROWING_MALLOC, of_all, Doubt::buffer};
  }
  if (is_most(touched_of)) return Grower{Finding::GROWING_MALLOC, of_all, Doubt::buffer};
  return std::nullopt;
}

// The swings of one part hide another's rise in the sum. But only the sum is exact, and rises inside a block.
void Growth::add_unmanaged(const std::optional<Rise>& malloc, const std::optional<Rise>& mapped,
                           const std::optional<Rise>& all, std::vector<Grower>& growers) const {
  if (malloc) add(of_malloc(*malloc), growers);
  if (mapped) add(of_unmanaged(Finding::GROWING_MAPPINGS, *mapped), growers);
  if (all) add(of_largest_part(*all), growers);
}

// One of each kind is kept: the first, unless a later one says more.
void Growth::add(const std::optional<Grower>& grower, std::vector<Grower>& growers) {
  if (!grower) return;
  const auto rank = [](const Grower& each) {
    return std::tuple(each.is_leak(), !each.rise.is_slowing, each.rise.is_steady);
  };
  const auto known = std::ranges::find(growers, grower->kind, &Grower::kind);
  if (known == growers.end()) {
    growers.push_back(*grower);
  } else if (rank(*grower) > rank(*known)) {
    *known = *grower;
  }
}

void Growth::add_hidden(Finding::Kind kind, Memory memory) {
  const std::optional<Rise> rise = suspects_.find_rise(memory, gauges_.until);
  if (!rise) return;
  if (memory == Memory::malloc) return add(of_blocks(*rise, false), growers_);
  // Cycles count live data exactly, and only swings of about its size can hide a rise from them. A sampled object that
  // a stale word keeps counts for many.
  if (gauges_.live_range(rise->start) >= rise->amount / 4) add(Grower{kind, *rise}, growers_);
}

std::optional<Finding> Growth::leak() const {
  std::vector<Grower> leaks;
  std::ranges::copy_if(growers_, std::back_inserter(leaks), &Grower::is_leak);
  return leaks.empty() ? std::nullopt : std::optional(describe(std::move(leaks)));
}

std::optional<Finding> Growth::climb(double least) const {
  std::vector<Grower> growers;
  if (const auto rise = find_climb(gauges_.live); rise && gauges_.is_live(*rise))
    growers.push_back({Finding::GROWING_HEAP, *rise});
  add_unmanaged(find_climb(gauges_.malloc), find_climb(gauges_.mapped), find_climb(gauges_.unmanaged), growers);
  for (const Grower& longer : growers_) {
    if (longer.kind == Finding::GROWING_HEAP && !longer.is_proven()) continue;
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
  const auto& [kind, rise, doubt] = growers[0];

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
  const auto [kind, rise, doubt] = std::ranges::max(growers_, {}, [](const Grower& each) { return each.rise.rate; });
  const bool is_heap = kind == Finding::GROWING_HEAP && doubt == Doubt::garbage;
  return (is_heap                  ? "The heap"
          : doubt == Doubt::buffer ? "Resident memory"
                                   : capitalised(subject_of(kind))) +
         " has risen by " + show_amount(kind, rise.amount) + " in " + show_seconds(rise.seconds()) +
         (rise.is_slowing           ? ", and is levelling off."
          : doubt == Doubt::garbage ? ", and cycles have yet to show whether that is garbage."
          : doubt == Doubt::agent   ? ", and too few blocks have been sampled to show whose that is."
          : doubt == Doubt::buffer  ? ", as the program fills a block that it had allocated before."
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
  for (const auto& [kind, rise, doubt] : growers_) {
    if (doubt != Doubt::none) continue;
    if (kind == Finding::GROWING_HEAP) diagnosis.set_live_bytes_per_second(rise.rate);
    if (kind == Finding::GROWING_MALLOC) diagnosis.set_malloc_bytes_per_second(rise.rate);
    if (kind == Finding::GROWING_GOROUTINES) diagnosis.set_goroutines_per_second(rise.rate);
  }
}

}  // namespace tern::analysis
