// When to let sockets' events gather, as a network card does with its interrupts.
//
// Waking a thread for one reply costs more than curl spends on it, and so does waiting for a large epoll set, which the
// kernel walks each time. So with many transfers waiting, the watcher pauses until about one in a hundred is ready. By
// Little's law that lengthens the average wait by less than a hundredth.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

#include "tern/sched/time.h"

namespace tern::curl {

class Batching {
 public:
  // How long to sleep before the next look, given what the last one found. Empty means: wait for the next event.
  std::optional<Duration> pause_after(size_t events, size_t waiters) {
    const size_t wanted = waiters / kWaitersPerEvent;
    empty_looks_ = events == 0 ? empty_looks_ + 1 : 0;
    if (wanted < 2 || empty_looks_ > kMaxEmptyLooks) return std::nullopt;
    pause_ = std::clamp(events > wanted ? pause_ * 3 / 4 : pause_ * 5 / 4, kShortestPause, kLongestPause);
    return pause_;
  }

 private:
  static constexpr size_t kWaitersPerEvent = 100;
  // Bounds the delay of a quick transfer among slow ones.
  static constexpr std::chrono::microseconds kLongestPause{1000};
  // About what it takes to sleep and be woken.
  static constexpr std::chrono::microseconds kShortestPause{20};
  // A guess: these cost as much as one wait for a large set.
  static constexpr size_t kMaxEmptyLooks = 8;

  std::chrono::microseconds pause_ = kShortestPause;
  size_t empty_looks_ = 0;
};

}  // namespace tern::curl
