#include "tern/heap/internal/size_class.h"

#include <gtest/gtest.h>

namespace tern::heap {
namespace {

TEST(SizeClass, IsTheSmallestThatFits) {
  for (size_t size = 1; size <= kMaxSmallSize; ++size) {
    const SizeClass size_class = small_class_of(size);
    ASSERT_GE(class_size(size_class), size);
    ASSERT_TRUE(size_class == 1 || class_size(size_class - 1) < size) << size;
    ASSERT_TRUE(size <= 128 || class_size(size_class) - size < size / 8 + 1) << size;
  }
  EXPECT_EQ(size_class_of(kMaxSmallSize + 1, 1), kLarge);
}

TEST(SizeClass, KeepsEveryAlignmentUpToAPage) {
  for (size_t alignment = 1; alignment <= kPageSize; alignment *= 2) {
    for (size_t size = 1; size <= kMaxSmallSize; size += 7) {
      ASSERT_EQ(class_size(size_class_of(size, alignment)) % alignment, 0U);
    }
  }
}

TEST(SpanLayout, FindsTheSlotOfEveryOffsetAndKeepsMarksClearOfObjects) {
  for (size_t size_class = 1; size_class < kSizeClassCount; ++size_class) {
    const SpanLayout& layout = kSpanLayouts[size_class];
    for (size_t offset = 0; offset < layout.pages * kPageSize; ++offset) {
      ASSERT_EQ(layout.slot_at(offset), offset / layout.size);
    }
    const size_t room = layout.marks_in_span ? layout.marks_offset : layout.pages * kPageSize;
    EXPECT_LE(size_t{layout.slots} * layout.size, room);
  }
}

}  // namespace
}  // namespace tern::heap
