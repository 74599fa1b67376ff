// The unit of time. The clocks are in os.h.
#pragma once

#include <cstdint>
#include <limits>

namespace tern::base {

// A duration, or a time on the monotonic clock (the clock of std::chrono::steady_clock).
using Nanos = int64_t;
inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;
inline constexpr Nanos kForever = std::numeric_limits<Nanos>::max();

}  // namespace tern::base
