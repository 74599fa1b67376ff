#include <algorithm>
#include <vector>

#include "heap/managed/support.h"

namespace tern::heap {
namespace {

using test::entry_of;
using test::notices;

class ShelfTest : public ManagedHeapTest {
 protected:
  // Full of young objects, and back on the shelf.
  std::vector<Span*> add_full_spans(size_t count) {
    std::vector<Span*> spans(count);
    for (Span*& span : spans) {
      span = shelf.take_span(lane.id());
      mark_all(*span, kYoung);
      shelf.put_span(*span, false);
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
    while (shelf.sweep_one()) ++count;
    return count;
  }

  Lane& lane = new_lane(64);
  Shelf& shelf = lane.shelf();
};

TEST_F(ShelfTest, AKindKeepsItsLaneAndItsPagesLeadThere) {
  Kind kind{.size_class = size_class_of(48, 1), .scanned = true, .destroy = free};
  Lane& own = Lane::of(kind);
  EXPECT_EQ(&Lane::of(kind), &own);
  EXPECT_NE(&own, &lane);
  Span& span = *own.shelf().take_span(own.id());
  for (size_t page = 0; page < span.pages; ++page) {
    EXPECT_EQ(entry_of(span, page).flags, kManaged | kScanned | kDestructors);
    EXPECT_EQ(&Lane::at(entry_of(span, page).lane()), &own);
  }
  EXPECT_EQ(std::ranges::count(marks_in(span), kFree), marks_in(span).size());
  own.shelf().put_span(span, true);
}

TEST_F(ShelfTest, HandsOutASpanWithRoomAgainButNotAFullOne) {
  const Span* const full = add_full_spans(1)[0];
  Span* const span = shelf.take_span(lane.id());
  EXPECT_NE(span, full);
  shelf.put_span(*span, true);
  EXPECT_EQ(shelf.take_span(lane.id()), span);
  shelf.put_span(*span, true);
  EXPECT_FALSE(shelf.sweep_one());
}

TEST_F(ShelfTest, HandsOutTheFullestSpansFirstSoThatTheOthersCanEmpty) {
  const std::vector<Span*> spans = add_full_spans(4);
  constexpr size_t kFifthsAlive[] = {2, 4, 1, 3};
  begin_cycle(Cycle::full);
  for (size_t i = 0; i < spans.size(); ++i) {
    std::ranges::fill(marks_in(*spans[i]).first(marks_in(*spans[i]).size() * kFifthsAlive[i] / 5), marked());
  }
  end_cycle();
  sweep_all();
  for (const size_t next : {1, 3, 0, 2}) {
    Span* const span = shelf.take_span(lane.id());
    EXPECT_EQ(span, spans[next]);
    // One that has been begun is finished first.
    shelf.put_span(*span, true);
    ASSERT_EQ(shelf.take_span(lane.id()), span);
    mark_all(*span, kYoung);
    shelf.put_span(*span, false);
  }
}

TEST_F(ShelfTest, SweepsEachSpanOnceAfterACycleAndGivesBackTheEmptyOnes) {
  const std::vector<Span*> spans = add_full_spans(10);
  run_cycle(Cycle::full, {spans[2], spans[5], spans[6]});
  EXPECT_EQ(sweep_all(), 10);
  EXPECT_EQ(page_stats().managed, 3 * spans[2]->bytes());
}

TEST_F(ShelfTest, AMinorCycleLeavesSpansOfOldObjectsUnswept) {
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

TEST_F(ShelfTest, ASpanThatComesBackAfterItsEpochIsSweptBeforeItIsUsed) {
  Span* const span = shelf.take_span(lane.id());
  marks_in(*span)[0] = kYoung;
  run_cycle(Cycle::full, {});
  shelf.put_span(*span, true);
  EXPECT_EQ(shelf.take_span(lane.id()), span);
  EXPECT_EQ(marks_in(*span)[0], kFree);
  shelf.put_span(*span, true);
}

TEST_F(ShelfTest, OneRefillSweepsOnlySomeOfManyFullSpans) {
  const std::vector<Span*> spans = add_full_spans(300);
  run_cycle(Cycle::full, spans);
  Span* const span = shelf.take_span(lane.id());
  EXPECT_EQ(std::ranges::count(spans, span), 0);
  shelf.put_span(*span, true);
  EXPECT_GT(sweep_all(), 100);
}

TEST_F(ShelfTest, AnotherShelfsGarbageIsSweptBeforeTheHeapGrows) {
  add_full_spans(4);
  run_cycle(Cycle::full, {});
  release_free_pages(arena.size);
  const size_t resident = page_stats().resident();
  const Lane& other = new_lane(128);
  other.shelf().put_span(*other.shelf().take_span(other.id()), true);
  EXPECT_EQ(page_stats().resident(), resident);
}

TEST_F(ShelfTest, KindsShareOneOnlyIfTheirClassAndFlagsAgree) {
  EXPECT_EQ(&new_lane(64).shelf(), &shelf);
  EXPECT_NE(&new_lane(80).shelf(), &shelf);
  EXPECT_NE(&new_lane({.size_class = lane.kind().size_class, .scanned = true}).shelf(), &shelf);
}

TEST_F(ShelfTest, ASpanKeepsEachSlotsLaneOnlyWhileItHoldsSeveral) {
  const Lane& other = new_lane(64);
  Span* const span = shelf.take_span(lane.id());
  marks_in(*span)[0] = kYoung;
  shelf.put_span(*span, true);
  EXPECT_EQ(span->managed.lanes, nullptr);

  ASSERT_EQ(shelf.take_span(other.id()), span);
  EXPECT_NE(span->managed.lanes, nullptr);
  EXPECT_EQ(find_slot(span->start()).lane(), lane.id());
  shelf.put_span(*span, true);

  run_cycle(Cycle::full, {});
  ASSERT_EQ(shelf.take_span(other.id()), span);
  EXPECT_EQ(span->managed.lanes, nullptr);
  EXPECT_EQ(find_slot(span->start()).lane(), other.id());
  shelf.put_span(*span, true);
}

TEST_F(ShelfTest, TakesBackUnusedSlotsUnlessTheirSpanIsBeingSwept) {
  Span& span = *add_full_spans(1)[0];
  const size_t size = find_slot(span.start()).size();
  const auto run = base::BumpRange::of(span.start() + 3 * size, span.start() + 5 * size, false);
  span.managed.is_being_swept = true;
  EXPECT_FALSE(shelf.take_back(span, run));
  EXPECT_EQ(std::ranges::count(marks_in(span), kFree), 0);
  span.managed.is_being_swept = false;
  EXPECT_TRUE(shelf.take_back(span, run));
  EXPECT_EQ(std::ranges::count(marks_in(span), kFree), 2);
}

TEST_F(ShelfTest, TheInvariantNoticesDamageToEachList) {
  const auto is_valid = [&] { return shelf.is_valid(); };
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
  ASSERT_TRUE(shelf.sweep_one());
  EXPECT_TRUE(notices(is_valid, head.managed.has_old, false)) << "old";
  EXPECT_TRUE(notices(is_valid, tail.managed.epoch, epoch + 1)) << "unswept";

  Span& roomy = *shelf.take_span(lane.id());
  shelf.put_span(roomy, true);
  EXPECT_TRUE(notices(is_valid, roomy.managed.epoch, epoch)) << "with room";
}

#ifdef TERN_CHECKED
using ShelfDeathTest = ShelfTest;

TEST_F(ShelfDeathTest, TheCheckedBuildStopsAtASpanThatIsFiledWrongly) {
  Span& span = *shelf.take_span(lane.id());
  EXPECT_DEATH(new_lane(128).shelf().put_span(span, true), "check failed: owns");
  EXPECT_DEATH(shelf.put_span(span, false), "check failed: .*is_full");
  shelf.put_span(span, true);
}

TEST_F(ShelfDeathTest, TheCheckedBuildSoonFindsDamageToASpanThatNothingTouches) {
  Span* const span = add_full_spans(1)[0];
  EXPECT_DEATH((--span->managed.epoch, add_full_spans(100)), "check failed: .*lists_are_valid");
}
#endif

}  // namespace
}  // namespace tern::heap
