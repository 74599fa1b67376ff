#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <vector>

#include "heap/managed/support.h"

namespace tern::heap {
namespace {

using test::notices;

uint8_t& mark_of(const std::byte* object) { return *find_slot(object).mark; }
Span& span_of(const std::byte* object) { return arena.spans[find_slot(object).page.first_page]; }
size_t slots_taken(const Span& span) { return marks_in(span).size() - std::ranges::count(marks_in(span), kFree); }

void fill(std::byte* object, uint8_t value) { base::fill(object, find_slot(object).size(), value); }
bool holds(const std::byte* object, uint8_t value) {
  const size_t size = find_slot(object).size();
  return base::find_byte<false>(reinterpret_cast<const uint8_t*>(object), 0, size, value) == size;
}

class ThreadCacheTest : public ManagedHeapTest {
 protected:
  static constexpr size_t kSize = 32;

  // What the inline path takes from. The table ends the cache.
  base::BumpRange& run_of(const Lane& of) {
    std::byte* const table = reinterpret_cast<std::byte*>(&cache + 1) - base::kLaneTableSize;
    return *reinterpret_cast<base::BumpRange*>(table + static_cast<size_t>(of.id()) * ThreadCache::kEntrySize);
  }

  // An object with at least two more slots in its run. A sample may cut any run short.
  std::byte* allocate_within_a_run() {
    for (;;) {
      std::byte* const object = cache.allocate_small(lane);
      ++allocated;
      if (!run_of(lane).empty() && !run_of(lane).rest(kSize).empty()) return object;
    }
  }

  // Leaves a span in which only every third slot is free, and returns its objects.
  std::vector<std::byte*> scatter_holes() {
    std::vector<std::byte*> objects(kSpanLayouts[lane.kind().size_class].slots);
    for (std::byte*& object : objects) fill(object = cache.allocate_small(lane), 7);
    std::ranges::sort(objects);
    begin_cycle(Cycle::full);
    cache.retire(false);
    for (size_t i = 0; i < objects.size(); ++i) {
      if (i % 3 != 0) mark_of(objects[i]) = marked();
    }
    end_cycle();
    finish_sweeping();
    return objects;
  }

  Lane& lane = new_lane(kSize);
  size_t allocated = 0;
};

TEST_F(ThreadCacheTest, ThroughManyCyclesObjectsAreBornZeroedStayIntactKeepTheirLanesAndAreCounted) {
  std::mt19937 random(1);
  const std::vector<Lane*> lanes = {&lane,           &new_lane(16), &new_lane(kSize),         &new_lane(200),
                                    &new_lane(3000), &new_lane(16), &new_lane(kMaxSmallSize), &new_lane(3000),
                                    &new_lane(kSize)};
  Lane& large = new_lane({.size_class = kLarge});
  std::map<std::byte*, uint8_t> live;  // What each is filled with.
  std::map<std::byte*, LaneId> lane_of;
  const auto allocate_some = [&] {
    for (size_t count = random() % 200; count > 0; --count) {
      Lane& chosen = random() % 50 == 0 ? large : *lanes[random() % (1 + random() % lanes.size())];
      std::byte* const object = &chosen == &large
                                    ? cache.allocate_large(scope.thread(), large, 40'000 + random() % 40'000, true)
                                    : cache.allocate_small(chosen);
      lane_of[object] = chosen.id();
      ASSERT_EQ(find_slot(object).start, object);
      ASSERT_TRUE(holds(object, 0));
      ASSERT_TRUE(live.emplace(object, 1 + random() % 255).second);
      fill(object, live[object]);
      ASSERT_TRUE(cache.is_valid());
      if (random() % 100 == 0) cache.retire(false);
    }
  };
  const auto in_heap = [] { return total_allocated().objects - objects_swept_away(); };
  const int64_t before = in_heap();

  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    allocate_some();
    begin_cycle(random() % 2 == 0 ? Cycle::full : Cycle::minor);
    cache.retire(false);
    std::erase_if(live, [&](const auto& object) {
      if (survives(mark_of(object.first), marked())) return false;
      if (random() % 2 == 0) return true;
      mark_of(object.first) = marked();
      return false;
    });
    allocate_some();
    end_cycle();
    allocate_some();  // Before the last handshake, from spans that await their sweep.
    cache.retire(false);
    allocate_some();
    cache.retire(false);
    finish_sweeping();

    ASSERT_EQ(in_heap() - before, live.size());
    for (const auto& [object, value] : live) {
      ASSERT_TRUE(mark_of(object) != kFree && holds(object, value));
      ASSERT_EQ(find_slot(object).lane(), lane_of[object]);
    }
    for (Lane* each : lanes) ASSERT_TRUE(each->shelf().is_valid());
  }
}

TEST_F(ThreadCacheTest, ObjectsAreYoungExceptDuringACycleAndCountedByColour) {
  const Allocated before = total_allocated();
  EXPECT_EQ(mark_of(cache.allocate_small(lane)), kYoung);
  begin_cycle(Cycle::full);
  cache.retire(false);
  EXPECT_EQ(mark_of(cache.allocate_small(lane)), kFresh);
  EXPECT_EQ(mark_of(cache.allocate_small(lane)), kFresh);
  end_cycle();
  cache.retire(false);
  EXPECT_EQ(total_allocated().white - before.white, kSize);
  EXPECT_EQ(total_allocated().black - before.black, 2 * kSize);
}

TEST_F(ThreadCacheTest, RunsStartShortAndGrow) {
  const Span& span = span_of(cache.allocate_small(lane));
  EXPECT_LT(slots_taken(span), 20);
  int refills = 0;
  for (int i = 0; i < 1000; ++i) {
    refills += run_of(lane).empty() ? 1 : 0;
    cache.allocate_small(lane);
  }
  EXPECT_LT(refills, 30);
}

TEST_F(ThreadCacheTest, ItKeepsASpanOnlyOnceItHasUsedHalfOfOne) {
  const auto another_gets_the_span_of = [&](const std::byte* object) {
    Span* const taken = lane.shelf().take_span(lane.id());
    lane.shelf().put_span(*taken, true);
    return taken == &span_of(object);
  };
  const size_t slots = kSpanLayouts[lane.kind().size_class].slots;
  std::byte* last = nullptr;
  for (size_t i = 0; i < slots / 8; ++i) last = cache.allocate_small(lane);
  EXPECT_TRUE(another_gets_the_span_of(last));
  for (size_t i = 0; i < slots / 2; ++i) last = cache.allocate_small(lane);
  EXPECT_FALSE(another_gets_the_span_of(last));
}

TEST_F(ThreadCacheTest, RetiringFreesTheRestOfTheRun) {
  std::byte* const last = allocate_within_a_run();
  EXPECT_TRUE(cache.is_active());
  cache.retire(false);
  EXPECT_FALSE(cache.is_active());
  EXPECT_EQ(slots_taken(span_of(last)), allocated);
  EXPECT_EQ(cache.allocate_small(lane), last + kSize);
}

TEST_F(ThreadCacheTest, RetiringAnInterruptedThreadLeavesItTheSlotThatItMayBeTaking) {
  std::byte* const last = allocate_within_a_run();
  cache.retire(true);
  EXPECT_EQ(slots_taken(span_of(last)), allocated + 1);
  run_of(lane).next = last + 2 * kSize;  // The inline path goes on.
  EXPECT_TRUE(cache.is_valid());
  EXPECT_EQ(cache.allocate_small(lane), last + 2 * kSize);
}

TEST_F(ThreadCacheTest, OneRunServesManyScatteredHoles) {
  const std::vector<std::byte*> objects = scatter_holes();
  int refills = 0;
  for (size_t i = 0; i < objects.size(); i += 3) {
    refills += run_of(lane).empty() ? 1 : 0;
    ASSERT_EQ(cache.allocate_small(lane), objects[i]);
    ASSERT_TRUE(holds(objects[i], 0));
  }
  EXPECT_LT(refills, 15);
  for (size_t i = 0; i < objects.size(); ++i) ASSERT_TRUE(i % 3 == 0 || holds(objects[i], 7));
}

TEST_F(ThreadCacheTest, RetiringAScatteredRunFreesOnlyItsOwnSlots) {
  const std::vector<std::byte*> objects = scatter_holes();
  std::byte* const last = allocate_within_a_run();
  cache.retire(true);
  for (size_t i = 0; i < objects.size(); ++i) {
    ASSERT_EQ(mark_of(objects[i]) == kFree, i % 3 == 0 && objects[i] > last + 3 * kSize) << i;
  }
}

TEST_F(ThreadCacheTest, AReusedSlotThatIsNotZeroedStillReadsAsUnconstructed) {
  Lane& unzeroed = new_lane({.size_class = size_class_of(64, 1), .zeroed = false, .life_offset = 60, .destroy = free});
  std::byte* const first = cache.allocate_small(unzeroed);
  fill(first, kAlive);
  begin_cycle(Cycle::full), end_cycle();
  cache.retire(false);
  ASSERT_EQ(cache.allocate_small(unzeroed), first);
  EXPECT_EQ(unzeroed.life_of(first), kUnconstructed);
}

TEST_F(ThreadCacheTest, ALargeObjectIsAlignedAndAPointerJustPastItStaysInItsSpan) {
  for (const size_t alignment : {size_t{8}, 8 * kPageSize}) {
    Lane& large = new_lane({.size_class = kLarge, .alignment = alignment});
    for (const size_t size : {5 * kPageSize - 8, 5 * kPageSize, 200 * kPageSize}) {
      const std::byte* const object = cache.allocate_large(scope.thread(), large, size, true);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(object) % alignment, 0);
      EXPECT_EQ(find_slot(object + size).mark, &mark_of(object));
    }
  }
}

TEST_F(ThreadCacheTest, TheInvariantNoticesDamage) {
  std::byte* const last = allocate_within_a_run();
  base::BumpRange& run = run_of(lane);
  const auto is_valid = [&] { return cache.is_valid(); };
  EXPECT_TRUE(notices(is_valid, run.next, run.next + 8));
  EXPECT_TRUE(notices(is_valid, run.next, span_of(last).start() - kSize));
  EXPECT_TRUE(notices(is_valid, run.limit, run.limit + kSize));
  EXPECT_TRUE(notices(is_valid, mark_of(last + kSize), kFree));
  EXPECT_TRUE(notices(is_valid, mark_of(last + kSize), kFresh));
  EXPECT_TRUE(notices(is_valid, test::entry_of(span_of(last)).detail, 0));

  using Entry = std::array<std::byte, ThreadCache::kEntrySize>;
  EXPECT_TRUE(notices(is_valid, reinterpret_cast<Entry&>(run), {})) << "listed, but it does not say so";
  EXPECT_TRUE(notices(is_valid, run_of(new_lane(kSize)), run)) << "a run with no span";
}

#ifdef TERN_CHECKED
using ThreadCacheDeathTest = ThreadCacheTest;

TEST_F(ThreadCacheDeathTest, TheCheckedBuildStopsAtARunWithAFreeSlot) {
  const std::byte* const last = allocate_within_a_run();
  EXPECT_DEATH((mark_of(last + kSize) = kFree, cache.retire(false)), "check failed: .*is_valid");
}
#endif

}  // namespace
}  // namespace tern::heap
