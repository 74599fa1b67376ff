// Cycles for the sake of unmanaged memory, in a simulated process.
#include "tern/gc/internal/pacer/malloc_growth.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "gc/pacer/simulation.h"

namespace tern::gc {
namespace {

// Its objects own a block each, and die at once.
struct Process {
  explicit Process(Malloc malloc) : now{.malloc = malloc, .has_owners = true} {}

  // Returns the number of cycles.
  int allocate(int objects, int64_t owned_by_each) {
    int cycles = 0;
    while (objects-- > 0) {
      now.time += base::kMillisecond;
      ++now.owners;
      in_use += owned_by_each;
      // Only Tern's malloc shrinks.
      now.malloc_bytes = std::max(now.malloc_bytes, in_use);
      peak = std::max(peak, in_use);
      pacer.review(now);
      if (const auto request = pacer.request()) {
        collect(*request);
        ++cycles;
      }
    }
    return cycles;
  }

  void collect(Request request) {
    pacer.begin_cycle(request, now);
    pacer.end_cycle({.background_time = base::kMillisecond / 2}, now);
    pacer.end_sweep(now);
    now.deaths = now.owners;
    if (now.malloc == Malloc::tern) {
      now.freed += in_use;
      now.malloc_bytes = 0;
    }
    in_use = 0;
    pacer.settle({}, now);
  }

  Readings now;
  Pacer pacer{{}, now};
  int64_t in_use = 0;
  int64_t peak = 0;
};

TEST(MallocGrowthPacing, GarbageThatOwnsBlocksStaysBoundedWhetherOrNotItsFreesAreSeen) {
  for (const Malloc malloc : {Malloc::tern, Malloc::other}) {
    Process process(malloc);
    EXPECT_LT(process.allocate(20'000, 100'000), 1000);
    EXPECT_LT(process.peak, 32 * kMiB);
  }
}

TEST(MallocGrowthPacing, TheLimitHoldsAlthoughNewGarbageTakesThePlaceOfOld) {
  constexpr int64_t kLimit = 200 * kMiB, kLive = 140 * kMiB, kEach = 2 * kMiB;
  for (const int gc_percent : {100, base::kGcOff}) {
    Readings now{.fixed = kLive, .malloc = Malloc::tern, .malloc_bytes = kLive, .has_owners = true};
    Pacer pacer({.gc_percent = gc_percent, .memory_limit = kLimit}, now);
    int64_t peak = 0;
    const auto allocate_until_held_up = [&] {
      for (;; ++now.owners) {
        pacer.review(now);
        if (pacer.orders().duty_of({.may_own_memory = true}).waits_for_cycle || peak > 2 * kLimit) return;
        peak = std::max(peak, now.malloc_bytes = now.fixed += kEach);
      }
    };
    allocate_until_held_up();
    for (int cycle = 0; cycle < 50; ++cycle) {
      pacer.begin_cycle(pacer.request().value_or(Request{}), now);
      pacer.end_cycle({}, now);
      pacer.end_sweep(now);
      now.freed += now.fixed - kLive;
      now.malloc_bytes = now.fixed = kLive;
      allocate_until_held_up();
      pacer.settle({}, now);
      allocate_until_held_up();
    }
    EXPECT_LE(peak, kLimit) << gc_percent;
    EXPECT_GE(now.owners, 50 * 10) << "each cycle lets a good share of the room be used";
  }
}

TEST(MallocGrowthPacing, AGuessEndsAfterItsCause) {
  Process process(Malloc::other);
  process.allocate(3000, 100'000);
  process.allocate(1'000'000, 0);
  EXPECT_LE(process.allocate(100'000, 0), 2);
}

TEST(MallocGrowthPacing, GrowthThatNoObjectCanOwnStartsNoCycle) {
  Process process(Malloc::tern);
  process.now.has_owners = false;
  EXPECT_EQ(process.allocate(1000, kMiB), 0);
}

}  // namespace
}  // namespace tern::gc
