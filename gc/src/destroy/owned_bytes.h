// What the objects of each type turn out to own, learnt from a series of them.
#pragma once

#include <algorithm>
#include <cstddef>

#include "tern/heap/lane.h"

namespace tern::gc {

class OwnedBytes {
 public:
  TERN_INLINE void add(heap::Lane& lane, size_t bytes) {
    Series& series = series_[static_cast<size_t>(lane.id()) % std::size(series_)];
    if (series.lane != &lane || series.objects == kSeries) [[unlikely]] {
      learn(series);
      series.lane = &lane;
    }
    ++series.objects;
    series.bytes += bytes;
  }
  void flush() { std::ranges::for_each(series_, learn); }

 private:
  static constexpr size_t kSeries = 128;
  static constexpr size_t kMemory = 8;  // The old estimate weighs as much as this many objects.

  struct Series {
    heap::Lane* lane = nullptr;
    size_t objects = 0;
    size_t bytes = 0;
  };

  static void learn(Series& series) {
    if (series.objects == 0) return;
    const size_t old = series.lane->owned_bytes.load(std::memory_order_relaxed);
    const size_t estimate =
        old == 0 ? series.bytes / series.objects : (old * kMemory + series.bytes) / (kMemory + series.objects);
    if (estimate != old) series.lane->owned_bytes.store(estimate, std::memory_order_relaxed);
    series = {};
  }

  Series series_[8];
};

}  // namespace tern::gc
