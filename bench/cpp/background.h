// Goroutines that stand beside a measurement.
#pragma once

#include <tern/tern.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <vector>

#include "workload.h"

namespace bench {

// Goroutines that wait on a channel until this is destroyed.
class Parked {
 public:
  explicit Parked(int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      group_.go([this] {
        ++started_;
        release_.recv();
      });
    }
  }
  ~Parked() { release_.close(); }

  int64_t await_start(int64_t count) const {
    while (started_ < count) tern::sleep(std::chrono::milliseconds(1));
    return started_;
  }

 private:
  std::atomic<int64_t> started_ = 0;
  tern::Chan<int> release_{0};
  tern::WaitGroup group_;
};

// Goroutines that repeat `work` until this is destroyed. All have started when the constructor returns.
class Looping {
 public:
  template <typename Work>
  Looping(int64_t count, Work work) {
    started_.add(count);
    for (int64_t i = 0; i < count; ++i) {
      group_.go([this, work] {
        started_.done();
        while (!stop_.load(std::memory_order_relaxed)) work();
      });
    }
    started_.wait();
  }
  ~Looping() { stop_ = true; }

 private:
  std::atomic<bool> stop_ = false;
  tern::WaitGroup started_;
  tern::WaitGroup group_;
};

// Follows a 1 ms ticker, and reports by how much the gaps between ticks exceeded that.
inline uint64_t watch_ticker(int64_t ticks) {
  const Timed timed;
  tern::Ticker ticker(std::chrono::milliseconds(1));
  std::vector<double> lateness;
  lateness.reserve(ticks);
  for (double last = now(); std::ssize(lateness) < ticks;) {
    ticker.chan().recv();
    const double time = now();
    lateness.push_back(std::max(time - last - 1e-3, 0.0));
    last = time;
  }
  report("late_p99", percentile(lateness, 0.99));
  report("late_max", percentile(lateness, 1));
  return lateness.size();
}

}  // namespace bench
