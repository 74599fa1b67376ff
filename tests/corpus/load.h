// The clock of a service of the corpus. Load follows the time and not the ticks, so a busy machine changes no rate.
#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <span>
#include <string_view>

// Each site is a function of its own, which the scorer looks for in the finding.
#define SITE [[gnu::noinline]]

namespace corpus {

class Load {
 public:
  static constexpr std::chrono::milliseconds kTick{200};

  // Its clock runs `speed` times as fast as the real one. The seed varies each run's rates and periods by a fifth.
  Load(uint64_t seed, double speed) : random_(seed), speed_(speed), factor_(uniform(1, 1.2)) {}

  void tick() {
    before_ = now_;
    now_ = speed_ * std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  double now() const { return now_; }
  double speed() const { return speed_; }
  double vary(double value) const { return value * factor_; }

  // How many events of this rate fall in this tick.
  int due(double a_second) const {
    return static_cast<int>(std::floor(now_ * vary(a_second)) - std::floor(before_ * vary(a_second)));
  }
  bool every(double seconds) const { return due(1 / seconds) != 0; }
  bool passes(double time) const { return before_ <= time && time < now_; }
  // From 0 to 1, over each period.
  double phase(double seconds) const { return std::fmod(now_ / vary(seconds), 1); }

  double uniform(double low, double high) { return std::uniform_real_distribution(low, high)(random_); }
  size_t below(size_t count) { return random_() % count; }

 private:
  std::mt19937_64 random_;
  double speed_;
  double factor_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double before_ = 0;
  double now_ = 0;
};

struct Service {
  std::string_view name;
  void (*step)(Load& load);
};

// The arguments are NAME SEED SPEED. `rest` waits for a tick.
template <typename Rest>
int serve(std::span<const Service> services, int argc, char** argv, Rest rest) {
  for (const Service& service : services) {
    if (argc != 4 || service.name != argv[1]) continue;
    // It ends by itself if the scorer is gone.
    constexpr double kLongest = 3600;
    for (Load load(std::strtoull(argv[2], nullptr, 10), std::strtod(argv[3], nullptr)); load.now() < kLongest;
         rest(load)) {
      load.tick();
      service.step(load);
    }
    return 0;
  }
  std::fprintf(stderr, "usage: %s SERVICE SEED SPEED\n", argv[0]);
  return 2;
}

}  // namespace corpus
