// The managed heap with no collector: the test sets the marks, and moves the colours on.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "heap/damage.h"
#include "tern/heap/lane.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::heap {

enum class Cycle : bool { full, minor };

inline void begin_cycle(Cycle cycle) {
  finish_sweeping();
  Colours now = colours;
  if (cycle == Cycle::full) now.marked = now.marked == kEven ? kOdd : kEven;
  now.black = true;
  now.after_minor = cycle == Cycle::minor;  // Nothing reads it until the epoch advances.
  colours = now;
}

inline void end_cycle() {
  Colours now = colours;
  ++now.epoch;
  now.black = false;
  colours = now;
}

inline Mark marked() { return colours.load().marked; }

inline Lane& new_lane(Kind kind) { return Lane::of(kind); }
inline Lane& new_lane(size_t size) { return new_lane({.size_class = size_class_of(size, 1)}); }

inline std::span<uint8_t> marks_in(const Span& span) {
  const SizeClass size_class = page_entry(span.first_page()).size_class;
  return {marks_of(span.first_page(), size_class), kSpanLayouts[size_class].slots};
}

inline void mark_all(const Span& span, Mark mark) { base::fill(marks_in(span).data(), marks_in(span).size(), mark); }

// Each test must leave its spans on their shelves or with the cache, where cycles that mark nothing find them all.
class ManagedHeapTest : public testing::Test {
 protected:
  ~ManagedHeapTest() override {
    cache.retire(false);
    // Fresh objects outlast the first.
    for (int cycles = 0; cycles < 2; ++cycles) begin_cycle(Cycle::full), end_cycle();
    finish_sweeping();
    EXPECT_EQ(page_stats().managed, 0);
  }

  const base::RuntimeScope scope;
  ThreadCache& cache = ThreadCache::of(scope.thread());
};

}  // namespace tern::heap
