#include "managed/sweep.h"

#include <algorithm>
#include <random>
#include <vector>

#include "heap/managed/support.h"
#include "managed/mark_rules.h"

namespace tern::heap {
namespace {

using test::notices;

using Sweep = ManagedHeapTest;

// A span that no shelf lists.
class LooseSpan {
 public:
  explicit LooseSpan(SizeClass size_class) {
    const Lane& lane = new_lane({.size_class = size_class});
    span_ = lane.shelf().new_span(size_class == kLarge ? 2 : kSpanLayouts[size_class].pages);
    lane.shelf().publish(*span_, lane.id());
  }
  ~LooseSpan() { free_span(span_); }
  LooseSpan(const LooseSpan&) = delete;
  LooseSpan& operator=(const LooseSpan&) = delete;

  Span& operator*() const { return *span_; }
  Span* operator->() const { return span_; }

 private:
  Span* span_;
};

bool is_legal(int mark) { return std::ranges::count(kMarkRules, mark, &MarkRule::mark) != 0; }

TEST_F(Sweep, KeepsWhatIsMarkedAndMakesFreshAndDyingObjectsYoung) {
  const LooseSpan span(size_class_of(64, 1));
  begin_cycle(Cycle::full);
  const std::vector<uint8_t> before = {marked(), static_cast<uint8_t>(marked() ^ kYoung), kYoung, kFresh, kDying};
  for (size_t slot = 0; slot < before.size(); ++slot) marks_in(*span)[slot] = before[slot];
  end_cycle();
  EXPECT_EQ(sweep(*span, size_class_of(64, 1)), Swept::has_room);
  const std::vector<uint8_t> expected = {marked(), kFree, kFree, kYoung, kYoung, kFree};
  for (size_t slot = 0; slot < expected.size(); ++slot) EXPECT_EQ(marks_in(*span)[slot], expected[slot]) << slot;
}

TEST_F(Sweep, FollowsTheRulesForEverySlotOfEveryClass) {
  std::mt19937 random(1);
  const auto any_rule = [&] { return kMarkRules[random() % std::size(kMarkRules)]; };
  for (SizeClass size_class = 0; size_class < kSizeClassCount; ++size_class) {
    const LooseSpan span(size_class);
    const std::span<uint8_t> marks = marks_in(*span);
    for (int round = 0; round < 100; ++round) {
      begin_cycle(Cycle::full), end_cycle();
      // The verdict turns on spans with one mark throughout, or with one exception.
      std::vector<MarkRule> rules(marks.size(), any_rule());
      if (round % 4 == 1) rules.back() = any_rule();
      if (round % 4 == 2) rules[random() % rules.size()] = any_rule();
      if (round % 4 == 3) std::ranges::generate(rules, any_rule);
      for (size_t slot = 0; slot < marks.size(); ++slot) marks[slot] = rules[slot].mark;

      const int64_t freed_before = objects_swept_away();
      const Swept verdict = sweep(*span, size_class);

      size_t old = 0, kept = 0, freed = 0;
      for (size_t slot = 0; slot < marks.size(); ++slot) {
        const Mark expected = rules[slot].after_sweep(marked());
        ASSERT_EQ(marks[slot], expected) << "class " << +size_class << ", slot " << slot << ", " << +rules[slot].mark;
        old += expected == marked() ? 1 : 0;
        kept += expected != kFree ? 1 : 0;
        freed += expected == kFree && rules[slot].mark != kFree ? 1 : 0;
      }
      ASSERT_EQ(objects_swept_away() - freed_before, freed);
      ASSERT_EQ(verdict == Swept::empty, kept == 0);
      ASSERT_EQ(verdict == Swept::has_room, kept != 0 && kept != marks.size());
      ASSERT_EQ(verdict == Swept::all_marked, old == marks.size());
      ASSERT_EQ(is_full(*span, size_class), kept == marks.size());
      ASSERT_TRUE(is_swept(*span, size_class));
    }
  }
}

TEST_F(Sweep, TheInvariantAllowsOnlyListedMarksAndNonePastTheLastSlot) {
  const SizeClass size_class = size_class_of(48, 1);
  const LooseSpan span(size_class);
  const std::span<uint8_t> marks = marks_in(*span);
  const auto is_valid = [&] { return has_legal_marks(*span, size_class); };
  for (int mark = 0; mark < 256; ++mark) EXPECT_NE(bool{notices(is_valid, marks.back(), mark)}, is_legal(mark)) << mark;
  EXPECT_TRUE(notices(is_valid, marks.data()[marks.size()], kYoung));
}

TEST_F(Sweep, TheInvariantNoticesWhatASweepShouldHaveChanged) {
  const SizeClass size_class = size_class_of(1024, 1);
  const LooseSpan span(size_class);
  sweep(*span, size_class);
  const auto is_valid = [&] { return is_swept(*span, size_class); };
  for (const int mark : {int{kFresh}, int{kDying}, marked() ^ kYoung}) {
    EXPECT_TRUE(notices(is_valid, marks_in(*span)[7], mark)) << mark;
  }
  EXPECT_TRUE(notices(is_valid, marks_in(*span)[7], marked())) << "a minor cycle would skip its cards";
  EXPECT_TRUE(notices(is_valid, span->managed.has_old, true));
  EXPECT_TRUE(notices(is_valid, span->managed.epoch, span->managed.epoch - 1));
  EXPECT_TRUE(notices(is_valid, span->zeroed, true));
}

#ifdef TERN_CHECKED
using SweepDeathTest = ManagedHeapTest;

TEST_F(SweepDeathTest, TheCheckedBuildStopsAtAnUnknownMark) {
  const LooseSpan span(kLarge);
  marks_in(*span)[0] = 0xff;
  EXPECT_DEATH(sweep(*span, kLarge), "check failed: has_legal_marks");
}
#endif

}  // namespace
}  // namespace tern::heap
