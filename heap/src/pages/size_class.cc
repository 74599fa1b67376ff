#include "tern/heap/internal/size_class.h"

#include <algorithm>

#include "tern/base/internal/bits.h"

namespace tern::heap {
namespace {

// Large enough to spread the cost of a refill, small enough that each type on each thread can hold one.
constexpr size_t kMinSpanPages = 4;
constexpr size_t kMinSlots = 4;
constexpr size_t kMaxWasteShare = 32;
constexpr size_t kMaxSizeWithMarksInSpan = 256;  // The later pages' records hold the marks of larger sizes.

constexpr SpanLayout layout_of(SizeClass size_class) {
  if (size_class == kLarge) return {0, 0, 0, 1, kSpanRecordSize, base::kByteVectorSize, false};
  const size_t size = class_size(size_class);
  size_t pages = std::max(kMinSpanPages, base::align_up(size * kMinSlots, kPageSize) / kPageSize);
  while (pages * kPageSize % size > pages * kPageSize / kMaxWasteShare) ++pages;
  const size_t bytes = pages * kPageSize;
  const bool marks_in_span = size <= kMaxSizeWithMarksInSpan;
  const size_t marks_size = base::align_up((bytes - 1) / size + 1, base::kByteVectorSize);
  return {(uint64_t{1} << SpanLayout::kReciprocalShift) / size + 1,
          static_cast<uint32_t>(size),
          static_cast<uint32_t>(pages),
          static_cast<uint32_t>((marks_in_span ? bytes - marks_size : bytes) / size),
          static_cast<uint32_t>(marks_in_span ? bytes - marks_size : kSpanRecordSize),
          static_cast<uint32_t>(marks_size),
          marks_in_span};
}

constexpr std::array<SpanLayout, kSizeClassCount> all_layouts() {
  std::array<SpanLayout, kSizeClassCount> layouts{};
  for (size_t i = 0; i < kSizeClassCount; ++i) layouts[i] = layout_of(i);
  return layouts;
}

static_assert(std::ranges::all_of(all_layouts(), [](const SpanLayout& layout) {
  return layout.marks_in_span || layout.pages == 0 || layout.marks_size <= (layout.pages - 1) * kSpanRecordSize;
}));

}  // namespace

constinit const std::array<SpanLayout, kSizeClassCount> kSpanLayouts = all_layouts();

}  // namespace tern::heap
