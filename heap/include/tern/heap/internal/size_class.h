// The sizes that small blocks are rounded up to, and the layout of a span of each.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "tern/heap/internal/arena.h"

namespace tern::heap {

inline constexpr size_t kMaxSmallSize = size_t{32} << 10;  // As in Go. Above it, whole pages waste under a quarter.
inline constexpr size_t kSpanRecordSize = 64;

// Class 0 is a large block, alone in its span. Then come steps of 8 bytes from 16 to 64, steps of 16 to 128, and
// eight steps to each doubling, so rounding wastes under an eighth.
using SizeClass = uint8_t;
inline constexpr SizeClass kLarge = 0;
inline constexpr size_t kSizeClassCount = 76;

// `size` is at most kMaxSmallSize. If it is a multiple of 16, so is the class's size.
constexpr SizeClass small_class_of(size_t size) {
  if (size <= 64) return static_cast<SizeClass>(size <= 16 ? 1 : (size - 1) / 8);
  if (size <= 128) return static_cast<SizeClass>(4 + (size - 1) / 16);
  const size_t step = std::bit_width(size - 1) - 4;
  return static_cast<SizeClass>((step - 4) * 8 + 4 + ((size - 1) >> step));
}

constexpr size_t class_size(SizeClass size_class) {
  if (size_class <= 7) return (size_class + 1) * size_t{8};
  if (size_class <= 11) return (size_class - 3) * size_t{16};
  return size_t{(size_class - 12U) % 8 + 9} << ((size_class - 12) / 8 + 4);
}

// Spans start on a page, so a class whose size is a multiple of `alignment` is aligned throughout.
constexpr SizeClass size_class_of(size_t size, size_t alignment) {
  if (size > kMaxSmallSize || alignment > kPageSize) return kLarge;
  SizeClass size_class = small_class_of(size);
  while ((class_size(size_class) & (alignment - 1)) != 0) ++size_class;
  return size_class;
}

static_assert(class_size(kSizeClassCount - 1) == kMaxSmallSize);
static_assert(small_class_of(kMaxSmallSize) == kSizeClassCount - 1);

// A managed span has a mark byte for each slot. Few of them fit in the records of the span's later pages, which
// leaves power-of-two sizes no waste. Many go at the end of the span itself.
struct alignas(32) SpanLayout {
  static constexpr int kReciprocalShift = 40;  // Exact for every offset in a span.

  uint64_t reciprocal;  // Of the size: it turns an offset into a slot with one multiply.
  uint32_t size;
  uint32_t pages;
  uint32_t slots;  // In a managed span.
  uint32_t marks_offset;
  uint32_t marks_size;  // Whole vectors, with a mark for every offset in the span.
  bool marks_in_span;

  constexpr size_t slot_at(size_t offset) const { return (offset * reciprocal) >> kReciprocalShift; }
};

extern const std::array<SpanLayout, kSizeClassCount> kSpanLayouts;

}  // namespace tern::heap
