// The record of what survives, fed by a simulated sampler whose truth is known.
#include "accounting/survival.h"

#include <gtest/gtest.h>

#include <cmath>
#include <memory>
#include <random>

#include "accounting/site_tracker.h"

namespace tern::agent {
namespace {

using base::kSecond;

constexpr size_t kSize = 256;
constexpr double kRate = kFinestSampleRate;

class Simulation {
 public:
  explicit Simulation(uint32_t seed) : random_(seed) {}
  ~Simulation() { stacks_->clear(); }

  // A line that allocates so many bytes a second, for as many callers, and keeps each block for `life`.
  struct Line {
    const char* type;
    double bytes_per_second;
    base::Nanos life = base::kForever;
    uintptr_t callers = 1;
  };

  void run(std::initializer_list<Line> lines, base::Nanos length, base::Nanos step) {
    for (const base::Nanos end = now_ + length; now_ < end;) {
      log.note_rate(now_, kFinestSampleRate);
      log.add(reading());
      now_ += step;
      for (const Line& line : lines) allocate(line, step);
      std::erase_if(live_, [&](const auto& block) { return now_ - block.first.born >= block.second; });
    }
    log.note_rate(now_, kFinestSampleRate);
  }

  v1::Survival report() const { return log.report(reading(), kStart); }

  SurvivalLog log;

 private:
  static constexpr base::Nanos kStart = kSecond;

  void allocate(const Line& line, base::Nanos step) {
    const double mean = line.bytes_per_second * static_cast<double>(step) / kSecond / kRate;
    for (int count = std::poisson_distribution(mean)(random_); count > 0; --count) {
      std::vector<uintptr_t> frames(20, 1);
      frames.back() = random_() % line.callers;
      const base::Nanos born = now_ - std::uniform_int_distribution<base::Nanos>(0, step - 1)(random_);
      live_.push_back({{&stacks_->intern(frames, line.type, kSize), kRate / kSize, born, born}, line.life});
    }
  }

  HeapReading reading() const {
    HeapReading reading{now_, {}};
    for (const auto& block : live_) reading.samples.push_back(block.first);
    return reading;
  }

  std::mt19937 random_;
  std::unique_ptr<base::StackTable> stacks_ = std::make_unique<base::StackTable>();
  std::vector<std::pair<heap::LiveSample, base::Nanos>> live_;
  base::Nanos now_ = kStart;
};

// Of all the sites of a type, from the time with that index to now.
struct Growth {
  Growth(const v1::Survival& survival, const std::string& type, int since) {
    for (const v1::Survival::Site& site : survival.sites()) {
      if (site.entry().type() != type) continue;
      bytes += static_cast<double>(site.entry().bytes()) - static_cast<double>(site.held_bytes(since));
      error = std::hypot(error, static_cast<double>(site.growth_error_bytes(since)));
      for (int i = since + 1; i < survival.times_ns_size(); ++i) born += static_cast<double>(site.born_bytes(i));
    }
    seconds = static_cast<double>(*survival.times_ns().rbegin() - survival.times_ns(since)) / kSecond;
  }

  double bytes = 0;
  double error = 0;
  double born = 0;
  double seconds;
};

TEST(Survival, TheErrorsAreAsLargeAsTheMistakes) {
  constexpr int kRuns = 300;
  double leak_squares = 0;
  double cache_squares = 0;
  for (int seed = 0; seed < kRuns; ++seed) {
    Simulation simulation(seed);
    simulation.run({{"Leak", 10e3}, {"Cache", 100e3, 100 * kSecond}}, 300 * kSecond, 10 * kSecond);
    const v1::Survival survival = simulation.report();
    const Growth leak(survival, "Leak", 15);
    const Growth cache(survival, "Cache", 25);  // Half of its blocks were there then.
    leak_squares += std::pow((leak.bytes - 10e3 * leak.seconds) / leak.error, 2);
    cache_squares += std::pow(cache.bytes / cache.error, 2);
    ASSERT_NEAR(leak.born, leak.bytes, 100);
  }
  EXPECT_NEAR(std::sqrt(leak_squares / kRuns), 1, 0.2);
  EXPECT_NEAR(std::sqrt(cache_squares / kRuns), 1, 0.2);
}

TEST(Survival, KeepsHoursInBoundedMemoryAndASteadyLineWithManyCallersDoesNotGrow) {
  Simulation simulation(1);
  simulation.run({{"Leak", 10e3}, {"Cache", 200e3, 600 * kSecond, 20'000}}, 6 * 3600 * kSecond, 60 * kSecond);
  const v1::Survival survival = simulation.report();
  ASSERT_EQ(survival.times_ns_size(), SurvivalLog::kMaxTimes);
  EXPECT_LT(simulation.log.kept_bytes(), 1 << 20);
  EXPECT_LT(survival.ByteSizeLong(), 200 << 10);
  EXPECT_EQ(survival.times_ns(0), 0);
  EXPECT_EQ(survival.sites(0).entry().type(), "Leak");
  for (int i = 1; i + 1 < survival.times_ns_size(); ++i) {
    const Growth leak(survival, "Leak", i);
    EXPECT_NEAR(leak.bytes, 10e3 * leak.seconds, 5 * leak.error) << i;
    EXPECT_LE(Growth(survival, "Leak", i - 1).seconds, 2 * leak.seconds) << i;
    EXPECT_NEAR(static_cast<double>(survival.sample_bytes(i)), kRate, 1);
    if (survival.times_ns(i) < 600 * kSecond) continue;
    const Growth cache(survival, "Cache", i);
    EXPECT_LT(std::abs(cache.bytes), 5 * cache.error) << i;
    EXPECT_LT(cache.error, 12e6) << i;  // A tenth of what it holds.
  }
}

TEST(Survival, KeepsTheTimeOfMallocsPeak) {
  Simulation simulation(1);
  simulation.run({}, 7 * kSecond, kSecond);
  simulation.run({{"", 50e6, kSecond}}, kSecond, kSecond);
  simulation.run({}, 1000 * kSecond, kSecond);
  const v1::Survival survival = simulation.report();
  ASSERT_EQ(survival.sites_size(), 1);
  EXPECT_GT(std::ranges::max(survival.sites(0).held_bytes()), 40e6);
}

TEST(Survival, AnObjectThatNoCycleHasJudgedIsKeptApart) {
  const auto stacks = std::make_unique<base::StackTable>();
  const v1::Survival survival =
      SurvivalLog().report({2 * kSecond, {{&stacks->intern({}, "Order", 100), 3, kSecond, 0}}}, 0);
  ASSERT_EQ(survival.sites_size(), 1);
  EXPECT_EQ(survival.sites(0).entry().bytes(), 0U);
  EXPECT_EQ(survival.sites(0).unjudged_bytes(), 300U);
  stacks->clear();
}

TEST(FineRate, FollowsABurstAtOnceAndComesBackSlowly) {
  EXPECT_EQ(next_fine_rate(kFinestSampleRate, 100, kSecond), kFinestSampleRate);
  EXPECT_EQ(next_fine_rate(kFinestSampleRate, 2000, kSecond), 4 * kFinestSampleRate);
  size_t rate = next_fine_rate(kFinestSampleRate, 30'000, kSecond);
  EXPECT_EQ(rate, heap::kDefaultSampleRate);
  int seconds = 0;
  for (; rate != kFinestSampleRate; ++seconds) rate = next_fine_rate(rate, 0, kSecond);
  EXPECT_EQ(seconds, 10);
}

}  // namespace
}  // namespace tern::agent
