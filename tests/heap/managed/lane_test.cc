#include <algorithm>
#include <vector>

#include "heap/managed/support.h"

namespace tern::heap {
namespace {

using test::entry_of;
using test::notices;

class LaneTest : public ManagedHeapTest {
 protected:
  // Full of young objects, and back with the lane.
  std::vector<Span*> add_full_spans(size_t count) {
    std::vector<Span*> spans(count);
    for (Span*& span : spans) {
      span = lane.take_span();
      mark_all(*span, kYoung);
      lane.put_span(*span, false);
    }
    return spans;
  }

  void run_cycle(Cycle cycle, const std::vector<Span*>& survivors) {
    begin_cycle(cycle);
    for (const Span* span : survivors) mark_all(*span, marked());
    end_cycle();
  }

  size_t sweep_all() {
    size_t count = 0;
    while (lane.sweep_one()) ++count;
    return count;
  }

  Lane& lane = new_lane(64);
};

TEST_F(LaneTest, AKindKeepsItsLaneAndItsPagesLeadThere) {
  Kind kind{.size_class = size_class_of(48, 1), .scanned = true, .destroy = free};
  Lane& own = Lane::of(kind);
  EXPECT_EQ(&Lane::of(kind), &own);
  EXPECT_NE(&own, &lane);
  Span& span = *own.take_span();
  for (size_t page = 0; page < span.pages; ++page) {
    EXPECT_EQ(entry_of(span, page).flags, kManaged | kScanned | kDestructors);
    EXPECT_EQ(&Lane::at(entry_of(span, page).lane()), &own);
  }
  EXPECT_EQ(std::ranges::count(marks_in(span), kFree), marks_in(span).size());
  own.put_span(span, true);
}

TEST_F(LaneTest, HandsOutASpanWithRoomAgainButNotAFullOne) {
  const Span* const full = add_full_spans(1)[0];
  Span* const span = lane.take_span();
  EXPECT_NE(span, full);
  lane.put_span(*span, true);
  EXPECT_EQ(lane.take_span(), span);
  lane.put_span(*span, true);
  EXPECT_FALSE(lane.sweep_one());
}

TEST_F(LaneTest, SweepsEachSpanOnceAfterACycleAndGivesBackTheEmptyOnes) {
  const std::vector<Span*> spans = add_full_spans(10);
  run_cycle(Cycle::full, {spans[2], spans[5], spans[6]});
  EXPECT_EQ(sweep_all(), 10);
  EXPECT_EQ(page_stats().managed, 3 * spans[2]->bytes());
}

TEST_F(LaneTest, AMinorCycleLeavesSpansOfOldObjectsUnswept) {
  const std::vector<Span*> spans = add_full_spans(5);
  begin_cycle(Cycle::full);
  for (const Span* span : spans) mark_all(*span, marked());
  marks_in(*spans[0])[0] = kFresh;
  marks_in(*spans[1])[0] = kYoung;
  end_cycle();
  EXPECT_EQ(sweep_all(), 5);
  run_cycle(Cycle::minor, {});
  EXPECT_EQ(sweep_all(), 2);
  run_cycle(Cycle::full, {});
  EXPECT_EQ(sweep_all(), 5);
}

TEST_F(LaneTest, ASpanThatComesBackAfterItsEpochIsSweptBeforeItIsUsed) {
  Span* const span = lane.take_span();
  marks_in(*span)[0] = kYoung;
  run_cycle(Cycle::full, {});
  lane.put_span(*span, true);
  EXPECT_EQ(lane.take_span(), span);
  EXPECT_EQ(marks_in(*span)[0], kFree);
  lane.put_span(*span, true);
}

TEST_F(LaneTest, OneRefillSweepsOnlySomeOfManyFullSpans) {
  const std::vector<Span*> spans = add_full_spans(300);
  run_cycle(Cycle::full, spans);
  Span* const span = lane.take_span();
  EXPECT_EQ(std::ranges::count(spans, span), 0);
  lane.put_span(*span, true);
  EXPECT_GT(sweep_all(), 100);
}

TEST_F(LaneTest, AnotherLanesGarbageIsSweptBeforeTheHeapGrows) {
  add_full_spans(4);
  run_cycle(Cycle::full, {});
  release_free_pages(arena.size);
  const size_t resident = page_stats().resident();
  Lane& other = new_lane(128);
  other.put_span(*other.take_span(), true);
  EXPECT_EQ(page_stats().resident(), resident);
}

TEST_F(LaneTest, TheInvariantNoticesDamageToEachList) {
  const auto is_valid = [&] { return lane.is_valid(); };
  const std::vector<Span*> spans = add_full_spans(2);
  Span& tail = *spans[0];
  Span& head = *spans[1];
  const uint32_t epoch = colours.load().epoch;
  EXPECT_TRUE(notices(is_valid, head.next, nullptr));
  EXPECT_TRUE(notices(is_valid, head.next, test::wild_span()));
  EXPECT_TRUE(notices(is_valid, tail.next, &head));
  EXPECT_TRUE(notices(is_valid, tail.use, Use::malloc));
  EXPECT_TRUE(notices(is_valid, tail.pages, 1));
  EXPECT_TRUE(notices(is_valid, entry_of(tail).detail, 0));
  EXPECT_TRUE(notices(is_valid, entry_of(tail, tail.pages - 1).first_page, head.first_page()));
  EXPECT_TRUE(notices(is_valid, tail.managed.epoch, epoch - 1)) << "full";

  run_cycle(Cycle::full, spans);
  ASSERT_TRUE(lane.sweep_one());
  EXPECT_TRUE(notices(is_valid, head.managed.has_old, false)) << "old";
  EXPECT_TRUE(notices(is_valid, tail.managed.epoch, epoch + 1)) << "unswept";

  Span& roomy = *lane.take_span();
  lane.put_span(roomy, true);
  EXPECT_TRUE(notices(is_valid, roomy.managed.epoch, epoch)) << "with room";
}

#ifdef TERN_CHECKED
using LaneDeathTest = LaneTest;

TEST_F(LaneDeathTest, TheCheckedBuildStopsAtASpanThatIsFiledWrongly) {
  Span& span = *lane.take_span();
  EXPECT_DEATH(new_lane(64).put_span(span, true), "check failed: owns");
  EXPECT_DEATH(lane.put_span(span, false), "check failed: .*is_full");
  lane.put_span(span, true);
}

TEST_F(LaneDeathTest, TheCheckedBuildSoonFindsDamageToASpanThatNothingTouches) {
  Span* const span = add_full_spans(1)[0];
  EXPECT_DEATH((--span->managed.epoch, add_full_spans(100)), "check failed: .*lists_are_valid");
}
#endif

}  // namespace
}  // namespace tern::heap
