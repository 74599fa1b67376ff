// A sample of size s and weight w adds s * w to an estimate, and s^2 * w * (w - 1) to its variance. Growth between two
// times is the samples that came less those that went, so its variance is that of both times without those in common.
#include "accounting/survival.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string_view>
#include <unordered_map>

#include "accounting/frame_places.h"
#include "tern/support/text.h"

namespace tern::agent {
namespace {

double bytes_of(const heap::LiveSample& sample) { return static_cast<double>(sample.stack->tag()) * sample.weight; }

double variance_of(const heap::LiveSample& sample) {
  return bytes_of(sample) * (bytes_of(sample) - static_cast<double>(sample.stack->tag()));
}

// Stacks that agree in their type and innermost `frames` are one site. What a tier has no room for goes on to the next,
// so a line with a thousand callers is still one site. The first seven frames or so are the allocator's own.
struct Tier {
  size_t frames;
  size_t room;
  bool by_type = true;
};
constexpr Tier kTiers[] = {{24, 80}, {16, 24}, {12, 16}, {10, 8}, {8, 8}, {0, 16}, {0, 2, false}};
constexpr std::string_view kOtherTypes = "other types";

}  // namespace

class SurvivalLog::Report {
 public:
  Report(const SurvivalLog& log, const HeapReading& now) : now_(log.summarise(now)) {
    for (const Checkpoint& checkpoint : log.checkpoints_) {
      if (checkpoint.time < now.time) times_.push_back(&checkpoint);
    }
    times_.push_back(&now_);
    for (const Checkpoint* checkpoint : times_) {
      for (const Holding& holding : checkpoint->holdings) places_.try_emplace(holding.stack, kUnplaced);
    }
    for (const heap::LiveSample& sample : now.samples) places_.try_emplace(sample.stack, kUnplaced);
    for (const Tier& tier : kTiers) choose_sites(tier);
    for (size_t i = 0; i + 1 < times_.size(); ++i) {
      for (const Holding& holding : times_[i]->holdings) {
        Column& column = sites_[places_[holding.stack]].columns[i];
        column.held += holding.bytes;
        column.variance += holding.variance;
      }
    }
    for (const heap::LiveSample& sample : now.samples) add_live(sample);
  }

  v1::Survival message(base::Nanos start) && {
    v1::Survival out;
    const Checkpoint* before = nullptr;
    for (const Checkpoint* at : times_) {
      out.add_times_ns(at->time - start);
      out.add_padding_bytes(at->padding);
      const double exposure = before != nullptr ? at->exposure - before->exposure : 0;
      const uint64_t last = out.sample_bytes().empty() ? 0 : *out.sample_bytes().rbegin();
      const base::Nanos span = before != nullptr ? at->exposed_until - before->exposed_until : 0;
      out.add_sample_bytes(span == 0 ? last : exposure > 0 ? std::llround(static_cast<double>(span) / exposure) : 0);
      before = at;
    }
    if (out.sample_bytes_size() > 1) out.set_sample_bytes(0, out.sample_bytes(1));
    std::ranges::sort(sites_, std::greater(), [&](const Site& site) { return site.columns[times_.size() - 1].held; });
    FramePlaces places(*out.mutable_modules());
    for (const Site& site : sites_) {
      v1::Survival::Site& filled = *out.add_sites();
      fill(site, filled);
      places.add(site.frames, *filled.mutable_entry());
    }
    return out;
  }

 private:
  static constexpr size_t kUnplaced = SIZE_MAX;

  struct Column {
    double held = 0;
    double variance = 0;
    double born = 0;
    uint32_t born_samples = 0;
    double common_variance = 0;  // Of the live samples that began to count just before this time.
  };
  struct Site {
    std::string_view type;
    std::span<const uintptr_t> frames;
    std::array<Column, kMaxTimes> columns{};
    double objects = 0;
    double unjudged = 0;
  };
  struct Candidate {
    std::string_view type;
    std::span<const uintptr_t> frames;
    double bytes = 0;
    double peak = 0;
    size_t place = kUnplaced;
  };

  // By the most that each ever held. Going by growth, or by what they hold now, would choose those of a steady line's
  // stacks that happen to have a sample now, and make the line seem to grow.
  void choose_sites(const Tier& tier) {
    std::map<std::pair<std::string_view, std::string_view>, Candidate> candidates;
    std::unordered_map<const base::StackRecord*, Candidate*> candidate_of;
    for (const auto& [stack, place] : places_) {
      if (place != kUnplaced) continue;
      const auto frames = stack->frames().first(std::min(stack->frames().size(), tier.frames));
      const std::string_view type = tier.by_type || stack->label().empty() ? stack->label() : kOtherTypes;
      const std::string_view code(reinterpret_cast<const char*>(frames.data()), frames.size_bytes());
      candidate_of[stack] = &candidates.try_emplace({type, code}, Candidate{type, frames}).first->second;
    }
    if (candidates.empty()) return;
    std::vector<Candidate*> ranked;
    for (const Checkpoint* checkpoint : times_) {
      for (const Holding& holding : checkpoint->holdings) {
        if (const auto found = candidate_of.find(holding.stack); found != candidate_of.end()) {
          ranked.emplace_back(found->second)->bytes += holding.bytes;
        }
      }
      for (Candidate* one : std::exchange(ranked, {})) one->peak = std::max(one->peak, std::exchange(one->bytes, 0));
    }
    for (auto& [key, candidate] : candidates) ranked.push_back(&candidate);
    std::ranges::sort(ranked, std::greater(), &Candidate::peak);
    for (Candidate* chosen : std::span(ranked).first(std::min(ranked.size(), tier.room))) {
      chosen->place = sites_.size();
      sites_.push_back({chosen->type, chosen->frames});
    }
    for (const auto& [stack, candidate] : candidate_of) places_[stack] = candidate->place;
  }

  size_t first_time_from(base::Nanos time) const {
    const auto found = std::ranges::lower_bound(times_, time, {}, &Checkpoint::time);
    return std::min<size_t>(found - times_.begin(), times_.size() - 1);
  }

  void add_live(const heap::LiveSample& sample) {
    Site& site = sites_[places_[sample.stack]];
    if (sample.counted == 0) {
      site.unjudged += bytes_of(sample);
      return;
    }
    site.objects += sample.weight;
    site.columns[times_.size() - 1].held += bytes_of(sample);
    site.columns[times_.size() - 1].variance += variance_of(sample);
    site.columns[first_time_from(sample.counted)].common_variance += variance_of(sample);
    Column& cohort = site.columns[first_time_from(sample.born)];
    cohort.born += bytes_of(sample);
    ++cohort.born_samples;
  }

  void fill(const Site& site, v1::Survival::Site& out) const {
    const Column& now = site.columns[times_.size() - 1];
    out.mutable_entry()->set_type(site.type.empty() ? "malloc" : support::valid_utf8(site.type));
    out.mutable_entry()->set_bytes(std::llround(now.held));
    out.mutable_entry()->set_objects(std::llround(site.objects));
    out.set_is_malloc(site.type.empty());
    out.set_error_bytes(std::llround(std::sqrt(now.variance)));
    out.set_unjudged_bytes(std::llround(site.unjudged));
    double common = 0;
    for (size_t i = 0; i < times_.size(); ++i) {
      const Column& then = site.columns[i];
      common += then.common_variance;
      const double variance = std::max(now.variance - common, 0.0) + std::max(then.variance - common, 0.0);
      // A site that lost the lot has left no variance behind.
      const double floor = &then != &now ? times_[i]->threshold : 0;
      out.add_held_bytes(std::llround(then.held));
      out.add_growth_error_bytes(&then != &now ? std::llround(std::max(std::sqrt(variance), floor)) : 0);
      out.add_born_bytes(std::llround(then.born));
      out.add_born_samples(then.born_samples);
    }
  }

  const Checkpoint now_;
  std::vector<const Checkpoint*> times_;
  std::unordered_map<const base::StackRecord*, size_t> places_;  // Indexes into sites_.
  std::vector<Site> sites_;
};

void SurvivalLog::note_rate(base::Nanos time, size_t bytes) {
  if (exposed_until_ != 0 && bytes != 0) {
    exposure_ += static_cast<double>(time - exposed_until_) / static_cast<double>(bytes);
  }
  exposed_until_ = time;
}

// Of too many stacks it keeps the large, and of the others one for each `threshold` of bytes, which then stands for
// them. Dropping the small ones would make their lines seem to have grown since.
SurvivalLog::Checkpoint SurvivalLog::summarise(const HeapReading& reading) const {
  std::unordered_map<const base::StackRecord*, std::pair<double, double>> sums;
  double total = 0;
  double of_malloc = 0;
  for (const heap::LiveSample& sample : reading.samples) {
    if (sample.counted == 0) continue;
    auto& [bytes, variance] = sums[sample.stack];
    bytes += bytes_of(sample);
    variance += variance_of(sample);
    total += bytes_of(sample);
    if (sample.stack->label().empty()) of_malloc += bytes_of(sample);
  }
  double threshold = 0;
  if (sums.size() > kMaxStacksPerTime) {
    std::vector<double> sizes;
    sizes.reserve(sums.size());
    for (const auto& [stack, sum] : sums) sizes.push_back(sum.first);
    std::ranges::sort(sizes, std::greater());
    size_t whole = 0;
    const auto share = [&] { return total / static_cast<double>(kMaxStacksPerTime - whole); };
    while (whole + 1 < kMaxStacksPerTime && sizes[whole] >= share()) total -= sizes[whole++];
    threshold = share();
  }
  Checkpoint checkpoint{
      reading.time, exposure_, exposed_until_, reading.padding, of_malloc, static_cast<float>(threshold), {}};
  checkpoint.holdings.reserve(std::min(sums.size(), kMaxStacksPerTime + 1));
  double carried = threshold / 2;
  for (const auto& [stack, sum] : sums) {
    auto [bytes, variance] = sum;
    if (bytes < threshold) {
      if ((carried += bytes) < threshold) continue;
      carried -= threshold;
      variance = variance * threshold / bytes + threshold * (threshold - bytes);
      bytes = threshold;
    }
    checkpoint.holdings.push_back({stack, static_cast<float>(bytes), static_cast<float>(variance)});
  }
  return checkpoint;
}

// The one to go leaves the smallest gap for its age, so the times come to be spaced evenly on a logarithmic scale.
// The time of malloc's peak stays, since it tells pages that a batch left behind from those that were never sampled.
void SurvivalLog::add(const HeapReading& reading) {
  checkpoints_.push_back(summarise(reading));
  if (checkpoints_.size() < kMaxTimes) return;
  const Checkpoint* const peak = &*std::ranges::max_element(checkpoints_, {}, &Checkpoint::malloc_bytes);
  const auto gap = [&](size_t i) {
    if (&checkpoints_[i] == peak) return HUGE_VAL;
    return static_cast<double>(checkpoints_[i + 1].time - checkpoints_[i - 1].time) /
           static_cast<double>(reading.time - checkpoints_[i - 1].time);
  };
  size_t closest = 1;
  for (size_t i = 2; i + 1 < checkpoints_.size(); ++i) closest = gap(i) < gap(closest) ? i : closest;
  checkpoints_.erase(checkpoints_.begin() + static_cast<ptrdiff_t>(closest));
}

v1::Survival SurvivalLog::report(const HeapReading& now, base::Nanos start) const {
  return Report(*this, now).message(start);
}

size_t SurvivalLog::kept_bytes() const {
  size_t bytes = checkpoints_.capacity() * sizeof(Checkpoint);
  for (const Checkpoint& checkpoint : checkpoints_) bytes += checkpoint.holdings.capacity() * sizeof(Holding);
  return bytes;
}

}  // namespace tern::agent
