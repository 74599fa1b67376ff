// Durations, points in time and sleeping.
#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tern {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

// Any std::chrono::duration. One too long to count in nanoseconds, such as hours::max(), means for ever.
class Duration {
 public:
  template <typename Rep, typename Period>
  constexpr Duration(std::chrono::duration<Rep, Period> duration) {
    const double estimate = std::chrono::duration<double, std::nano>(duration).count();
    if (estimate >= kLongest) {
      nanos_ = std::numeric_limits<int64_t>::max();
    } else if (estimate > 0) {
      nanos_ = std::chrono::ceil<std::chrono::nanoseconds>(duration).count();
    }
  }

  template <typename Number>
    requires std::is_arithmetic_v<Number>
  __attribute__((unavailable("give the time a unit, as in 100ms or std::chrono::seconds(n)"))) Duration(Number count);

  // Zero for a negative duration.
  constexpr int64_t nanos() const { return nanos_; }

 private:
  static constexpr double kLongest = 9e18;

  int64_t nanos_ = 0;
};

// Pauses the calling goroutine or thread.
void sleep(Duration duration);
void sleep_until(Time time);

}  // namespace tern
