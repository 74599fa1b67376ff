#include "judge/suspects.h"

#include <algorithm>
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

// A site's own rise is known at few times and with an error, so it must last longer than the total's.
constexpr double kSiteSeconds = 2 * kLeakSeconds;
constexpr double kSiteBytes = 1 << 20;
// In standard deviations, for each half of the rise. Hundreds of sites are tried.
constexpr double kSure = 3;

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
  std::ranges::stable_sort(scored, std::greater(), &Scored::value_type::first);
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
  std::ranges::stable_sort(merged, std::greater(), &Suspect::bytes);
  return merged;
}

std::vector<Suspect> Suspects::grown_since(double when, Memory memory) const {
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
    const bool only_grows = std::is_sorted(site.held_bytes().begin() + first, site.held_bytes().end()) &&
                            site.held_bytes(late) > site.held_bytes(first);
    scored.emplace_back(only_grows ? grown : std::min(grown - 2 * doubt, lasting), &site.entry());
  }
  return merge(std::move(scored));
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

std::optional<Rise> Suspects::rise_of(const Site& site) const {
  // Until a full cycle, a managed site also holds old objects that have died.
  const int last =
      site.is_malloc() ? survival_.times_ns_size() - 1 : index_at(real(survival_.fully_judged_ns()) / kSecond) - 1;
  const auto held = [&](int i) { return real(site.held_bytes(i)); };
  double earlier_peak = 0;
  for (int first = 0; first < last && time(last) - time(first) >= kSiteSeconds; ++first) {
    earlier_peak = std::max(earlier_peak, held(first));
    const int middle = std::min(index_at(std::midpoint(time(first), time(last))), last - 1);
    const double early = held(middle) - held(first);
    const double late = held(last) - held(middle);
    const double late_error = real(site.growth_error_bytes(middle));
    const double early_error =
        std::sqrt(std::abs(std::pow(real(site.growth_error_bytes(first)), 2) - std::pow(late_error, 2)));
    const double rate = share(late, time(last) - time(middle));
    const bool is_sure = early > kSure * early_error && late > kSure * late_error && early + late >= kSiteBytes;
    // The first quarter of the run may be a warm-up, whose tail is still to come.
    const bool is_steady = time(first) >= time(last) / 4 && rate >= share(early, time(middle) - time(first)) / 2;
    const bool is_kept = born(site, first, middle) >= early / 2 && earlier_peak - held(first) < early / 2;
    if (is_sure && is_steady && is_kept) {
      return Rise{.start = time(first),
                  .end = time(last),
                  .amount = early + late,
                  .rate = (early + late) / (time(last) - time(first)),
                  .is_steady = true};
    }
  }
  return std::nullopt;
}

std::optional<Rise> Suspects::find_rise(Memory memory) const {
  std::optional<Rise> fastest;
  for (const Site& site : survival_.sites()) {
    if (!is_of(site, memory) || real(site.entry().bytes()) < kSiteBytes) continue;
    const std::optional<Rise> rise = rise_of(site);
    if (rise && (!fastest || rise->rate > fastest->rate)) fastest = rise;
  }
  return fastest;
}

std::optional<double> Suspects::malloc_in_use() const {
  const auto& rates = survival_.sample_bytes();
  if (!survival_.has_malloc() || rates.size() < 2 || std::find(rates.begin() + 1, rates.end(), 0) != rates.end())
    return std::nullopt;
  double bytes = 0;
  double variance = 0;
  for (const Site& site : survival_.sites()) {
    if (!site.is_malloc()) continue;
    bytes += real(site.entry().bytes());
    variance += std::pow(real(site.error_bytes()), 2);
  }
  return bytes + kSure * std::sqrt(variance);
}

double Suspects::malloc_peak() const {
  double bytes = 0;
  for (const Site& site : survival_.sites()) {
    if (is_of(site, Memory::malloc)) bytes += real(std::ranges::max(site.held_bytes()));
  }
  return bytes;
}

}  // namespace tern::analysis
