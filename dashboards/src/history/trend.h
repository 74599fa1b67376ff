// Whether a figure that is sampled each second has kept rising, or falling, over the last five minutes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>

namespace tern::dashboards {

class Trend {
 public:
  // A change of up to `noise` from one third of the time to the next does not count.
  explicit Trend(int64_t noise) : noise_(noise) {}

  void add(uint64_t value) {
    if (values_.size() == kMostSeconds) values_.pop_front();
    values_.push_back(static_cast<int64_t>(value));
  }
  void clear() { values_.clear(); }

  // By the low point of each third, since garbage and bursts of work come and go. Zero unless all three agree.
  int64_t per_minute() const {
    if (values_.size() < kLeastSeconds) return 0;
    const ptrdiff_t third = std::ssize(values_) / 3;
    std::array<int64_t, 3> lows{};
    for (ptrdiff_t i = 0; i < 3; ++i) {
      lows[i] = *std::min_element(values_.end() - (3 - i) * third, values_.end() - (2 - i) * third);
    }
    const int64_t noise = std::max(lows[0] / kNoiseShare, noise_);
    const auto [least, most] = std::minmax({lows[1] - lows[0], lows[2] - lows[1]});
    return least > noise || most < -noise ? (lows[2] - lows[0]) * 60 / (2 * third) : 0;
  }

 private:
  static constexpr size_t kLeastSeconds = 15;
  static constexpr size_t kMostSeconds = 300;
  static constexpr int64_t kNoiseShare = 50;  // Nor does a change of this share of the figure count.

  int64_t noise_;
  std::deque<int64_t> values_;
};

}  // namespace tern::dashboards
