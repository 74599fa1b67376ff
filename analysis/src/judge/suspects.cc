#include "judge/suspects.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "spelling.h"
#include "tern/analysis/numbers.h"

namespace tern::analysis {
namespace {

using Site = v1::Survival::Site;

// Naming a stack reads debug information. One line may have many stacks, as in an interpreter.
constexpr size_t kMostNamed = 64;
// More than an agent sends. A made-up file must not cost minutes.
constexpr int kMostTimes = 64;

// In standard deviations. Hundreds of sites are tried.
constexpr double kSure = 3;
constexpr double kLikely = 2;

// What a site's own rise must show: a length, an amount, and in each half so many standard deviations.
struct Bar {
  double seconds;
  double bytes;
  double deviations;
  bool is_leak;
};
// Few samples need a longer time.
constexpr std::array kBars{Bar{kLeakSeconds, 2 * kMebibyte, 5, true}, Bar{2 * kLeakSeconds, kMebibyte, kSure, true},
                           Bar{kShortestLook, kMebibyte / 4, 2, false}};

// Of what it holds now, the part allocated after one time and up to another.
double born(const Site& site, int after, int until) {
  double bytes = 0;
  for (int i = after + 1; i <= until; ++i) bytes += real(site.born_bytes(i));
  return bytes;
}

}  // namespace

std::string Suspect::show() const { return (type.empty() ? "blocks" : type) + (site.empty() ? "" : " from " + site); }

double Suspects::time(int index) const { return real(survival_.times_ns(index)) / kSecond; }

int Suspects::index_at(double when) const {
  int index = 0;
  while (index < survival_.times_ns_size() - 1 && time(index) < when) ++index;
  return index;
}

bool Suspects::is_of(const Site& site, Memory memory) const {
  const int times = survival_.times_ns_size();
  return times > 0 && times <= kMostTimes && site.held_bytes_size() == times && site.born_bytes_size() == times &&
         site.growth_error_bytes_size() == times &&
         (memory == Memory::both || site.is_malloc() == (memory == Memory::malloc));
}

std::vector<Suspect> Suspects::merge(Scored scored) const {
  std::ranges::sort(scored, std::greater(), &Scored::value_type::first);
  scored.resize(std::min(scored.size(), kMostNamed));
  std::vector<Suspect> merged;
  for (const auto& [bytes, entry] : scored) {
    if (bytes <= 0) break;
    Suspect suspect{entry->type() == "malloc" ? "" : plain_type(entry->type()), namer_ ? namer_(survival_, *entry) : "",
                    bytes};
    if (suspect.type.empty() && suspect.site.empty()) continue;
    const auto same = std::ranges::find_if(
        merged, [&](const Suspect& other) { return other.type == suspect.type && other.site == suspect.site; });
    if (same == merged.end()) {
      merged.push_back(std::move(suspect));
    } else {
      same->bytes += bytes;
    }
  }
  std::ranges::sort(merged, std::greater(), &Suspect::bytes);
  return merged;
}

Suspects::Scored Suspects::score_growth(double when, Memory memory, double deviations) const {
  Scored scored;
  for (const Site& site : survival_.sites()) {
    if (!is_of(site, memory)) continue;
    const int last = survival_.times_ns_size() - 1;
    const int first = index_at(when);
    const int late = index_at(std::lerp(time(first), time(last), 2.0 / 3));
    const double grown = real(site.held_bytes(last)) - real(site.held_bytes(first));
    // A busy site that happens to be at a peak holds nothing old, and one that only turns over gains only its error.
    const double lasting = born(site, first, late) * share(time(last) - time(first), time(late) - time(first));
    const double turned_over = std::max(born(site, first, last) - grown, 0.0);
    const double doubt = real(site.growth_error_bytes(first)) * share(turned_over, turned_over + grown);
    // One block that is replaced by ever larger ones is always young, but never shrinks.
    const bool only_grows =
        std::is_sorted(site.held_bytes().begin() + first, site.held_bytes().end()) && site.held_bytes(late) > 0;
    scored.emplace_back(only_grows ? grown : std::min(grown - deviations * doubt, lasting), &site.entry());
  }
  return scored;
}

std::vector<Suspect> Suspects::grown_since(double when, Memory memory) const {
  return merge(score_growth(when, memory, kLikely));
}

bool Suspects::is_sampled(Memory memory) const {
  const auto& rates = survival_.sample_bytes();
  return (memory == Memory::managed || survival_.has_malloc()) && rates.size() >= 2 &&
         rates.size() == survival_.times_ns_size() && std::find(rates.begin() + 1, rates.end(), 0) == rates.end();
}

std::optional<Suspects::Gain> Suspects::gained_since(double when, Memory memory) const {
  if (!is_sampled(memory)) return std::nullopt;
  const auto total = [&](double deviations) {
    double bytes = 0;
    for (const auto& [gained, entry] : score_growth(when, memory, deviations)) bytes += std::max(gained, 0.0);
    return bytes;
  };
  return Gain{.least = total(kLikely), .most = total(-1)};
}

double Suspects::sample_bytes_after(int first) const {
  const auto& rates = survival_.sample_bytes();
  return real(*std::max_element(rates.begin() + std::min(first + 1, rates.size() - 1), rates.end()));
}

bool Suspects::could_have_missed(double bytes, double since) const {
  // Where twelve samples are due, fewer than four come once in 400 times.
  return bytes < 12 * sample_bytes_after(index_at(since));
}

Suspects::Change Suspects::total_change(int first, Memory memory) const {
  Change change;
  for (const Site& site : survival_.sites()) {
    if (!is_of(site, memory)) continue;
    change.bytes += real(*site.held_bytes().rbegin()) - real(site.held_bytes(first));
    change.error = std::hypot(change.error, real(site.growth_error_bytes(first)));
  }
  return change;
}

double Suspects::malloc_bound() const {
  if (!is_sampled(Memory::malloc)) return HUGE_VAL;
  const int last = survival_.times_ns_size() - 1;
  double bound = HUGE_VAL;
  for (int first = 0; time(last) - time(first) >= std::max(kShortestLook, (time(last) - time(0)) / 2); ++first) {
    const Change change = total_change(first, Memory::malloc);
    // A leak that should leave five samples leaves none once in 150 times.
    const double unseen = 5 * sample_bytes_after(first);
    // A thread draws the distance to its first sample before the agent starts, at the coarsest rate.
    const bool has_sampled = std::ranges::any_of(survival_.sites(), [&](const Site& site) {
      return is_of(site, Memory::malloc) && site.held_bytes(first) != 0;
    });
    const double blind = has_sampled ? 0 : kMebibyte;
    bound =
        std::min(bound, (std::abs(change.bytes) + kSure * change.error + unseen + blind) / (time(last) - time(first)));
  }
  return bound;
}

std::vector<Suspect> Suspects::largest(Memory memory) const {
  Scored scored;
  for (const Site& site : survival_.sites()) {
    if (is_of(site, memory)) scored.emplace_back(real(site.entry().bytes()), &site.entry());
  }
  return merge(std::move(scored));
}

std::string Suspects::why_none(Memory memory) const {
  if (survival_.times_ns().empty()) return "there is no record of allocation sites";
  if (memory == Memory::malloc && !survival_.has_malloc())
    return "sites are known only with Tern's malloc: link tern::tern";
  return "no one site stands out yet";
}

std::optional<Suspect> Suspects::busiest(const google::protobuf::RepeatedPtrField<v1::Census::Entry>& entries) const {
  Scored scored;
  for (const v1::Census::Entry& entry : entries) scored.emplace_back(real(entry.objects()), &entry);
  const std::vector<Suspect> merged = merge(std::move(scored));
  return merged.empty() ? std::nullopt : std::optional(merged[0]);
}

std::optional<Rise> Suspects::rise_of(const Site& site, double until) const {
  int last = survival_.times_ns_size() - 1;
  // Until a full cycle, a managed site also holds old objects that have died.
  if (!site.is_malloc()) last = index_at(real(survival_.fully_judged_ns()) / kSecond) - 1;
  while (last > 0 && time(last) > until) --last;
  // Of the change between two times. The table has that from each time to now.
  const auto error = [&](int from, int to) {
    const double before = real(site.growth_error_bytes(from));
    const double after = real(site.growth_error_bytes(to));
    return std::sqrt(std::abs(before * before - after * after));
  };
  const auto held = [&](int i) { return real(site.held_bytes(i)); };
  std::optional<Rise> found;
  double earlier_peak = 0;
  for (int first = 0; first < last - 1; ++first) {
    earlier_peak = std::max(earlier_peak, held(first));
    const double seconds = time(last) - time(first);
    // The first quarter of the run may be a warm-up, whose tail is still to come.
    if (time(first) < time(last) / 4) continue;
    const int middle = std::clamp(index_at(std::midpoint(time(first), time(last))), first + 1, last - 1);
    const double early = held(middle) - held(first);
    const double late = held(last) - held(middle);
    if (early <= 0 || late <= 0 || born(site, first, middle) < early / 2 || earlier_peak - held(first) > early / 2)
      continue;
    const double early_error = error(first, middle);
    // What an earlier table would have said. The errors of a site that turns over do not subtract like that.
    const bool only_grew = std::is_sorted(site.held_bytes().begin() + middle, site.held_bytes().end());
    const double late_error = only_grew ? error(middle, last) : real(site.growth_error_bytes(middle));
    const bool keeps_pace = share(late + 2 * late_error, time(last) - time(middle)) >=
                            kSteadyPace * share(early, time(middle) - time(first));
    const auto* const bar = std::ranges::find_if(kBars, [&](const Bar& each) {
      return seconds >= each.seconds && early + late >= each.bytes && early > each.deviations * early_error &&
             late > each.deviations * late_error;
    });
    if (bar == kBars.end() || !keeps_pace) continue;
    // It may be the tail of the site's own warm-up, if that is as recent as the rise is long.
    if (held(first) - held(index_at(time(first) - seconds)) > 2 * (early + late)) continue;
    // It may only be taking over from another site.
    const Change total = total_change(first, site.is_malloc() ? Memory::malloc : Memory::managed);
    if (std::abs(total.bytes) + kSure * total.error < (early + late) / 2) continue;
    if (found && !bar->is_leak) continue;
    found = Rise{.start = time(first),
                 .lately = time(first),
                 .end = time(last),
                 .amount = early + late,
                 .rate = (early + late) / seconds,
                 .is_steady = bar->is_leak};
    if (bar->is_leak) break;
  }
  return found;
}

std::optional<Rise> Suspects::find_rise(Memory memory, double until) const {
  std::optional<Rise> fastest;
  for (const Site& site : survival_.sites()) {
    if (!is_of(site, memory) || real(site.entry().bytes()) < kBars.back().bytes) continue;
    const std::optional<Rise> rise = rise_of(site, until);
    if (rise && (!fastest || std::pair(rise->is_steady, rise->rate) > std::pair(fastest->is_steady, fastest->rate)))
      fastest = rise;
  }
  return fastest;
}

std::optional<double> Suspects::malloc_in_use() const {
  if (!is_sampled(Memory::malloc)) return std::nullopt;
  double bytes = 0;
  double variance = 0;
  for (const Site& site : survival_.sites()) {
    if (!site.is_malloc()) continue;
    bytes += real(site.entry().bytes());
    variance += std::pow(real(site.error_bytes()), 2);
  }
  return bytes + kSure * std::sqrt(variance);
}

double Suspects::malloc_born_around(double when) const {
  double bytes = 0;
  for (const Site& site : survival_.sites()) {
    if (is_of(site, Memory::malloc)) bytes += born(site, index_at(when - kFinestBin) - 1, index_at(when + kFinestBin));
  }
  return bytes;
}

std::optional<Suspects::Clearing> Suspects::malloc_clearing(double since, double cycle) const {
  const int first = index_at(since);
  const int after = index_at(cycle);
  if (!is_sampled(Memory::malloc) || first >= after) return std::nullopt;
  Clearing clearing;
  for (const Site& site : survival_.sites()) {
    if (!is_of(site, Memory::malloc)) continue;
    const auto& held = site.held_bytes();
    const auto [low, peak] = std::minmax_element(held.begin() + first, held.begin() + after);
    const double left = real(*std::min_element(held.begin() + after, held.end()));
    const double fall = std::max(real(*peak) - left, 0.0);
    clearing.fall += fall;
    clearing.kept += std::max(left - real(*low) - (fall > 0 ? kLikely * real(site.growth_error_bytes(first)) : 0), 0.0);
  }
  return clearing;
}

double Suspects::malloc_peak() const {
  double bytes = 0;
  for (const Site& site : survival_.sites()) {
    if (is_of(site, Memory::malloc)) bytes += real(std::ranges::max(site.held_bytes()));
  }
  return bytes;
}

}  // namespace tern::analysis
