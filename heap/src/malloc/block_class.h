// How malloc lays out a span of each size class, and how many of its blocks a thread may keep.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "tern/base/internal/bits.h"
#include "tern/heap/internal/size_class.h"

namespace tern::heap {

inline constexpr size_t kMallocAlignment = 16;
inline constexpr size_t kSlotsPerWord = 64;

struct BlockClass {
  uint32_t size = 0;  // Zero for a class that malloc does not use.
  uint32_t reciprocal = 0;
  uint16_t pages = 0;
  uint16_t slots = 0;
  uint16_t cache_capacity = 0;
  uint16_t cache_end = 0;  // The index at which this class's stack ends, among all of a thread's stacks.

  // `offset` is a multiple of the size.
  constexpr size_t slot_at(size_t offset) const { return (offset * reciprocal) >> 32; }
  constexpr size_t bitmap_words() const { return (slots + kSlotsPerWord - 1) / kSlotsPerWord; }
  // The bitmap goes in the records of the span's later pages. Only the smallest class has too many slots for that.
  constexpr bool bitmap_in_span() const { return size == kMallocAlignment; }
};

constexpr BlockClass describe_block_class(size_t size) {
  // A span is large enough to spread the cost of getting it, and small enough to empty often.
  constexpr size_t kMinSpanPages = 4;
  constexpr size_t kMinSlots = 16;
  constexpr size_t kMaxWasteShare = 64;
  // What a thread may keep of one class. Beyond this, blocks are no longer warm in the CPU's caches.
  constexpr size_t kCachedBytes = size_t{32} << 10;
  constexpr size_t kMinCached = 4;
  constexpr size_t kMaxCached = 2048;

  size_t bytes = std::max(kMinSpanPages * kPageSize, base::align_up(size * kMinSlots, kPageSize));
  while (bytes % size > bytes / kMaxWasteShare) bytes += kPageSize;
  BlockClass result;
  result.size = size;
  result.reciprocal = (uint64_t{1} << 32) / size + 1;
  result.pages = bytes / kPageSize;
  result.slots = bytes / size;
  if (result.bitmap_in_span()) result.slots -= result.bitmap_words() * sizeof(uint64_t) / size;
  result.cache_capacity = std::clamp(kCachedBytes / size, kMinCached, kMaxCached);
  return result;
}

inline constexpr std::array<BlockClass, kSizeClassCount> kBlockClasses = [] {
  std::array<BlockClass, kSizeClassCount> classes{};
  size_t next_stack = 0;
  for (SizeClass size_class = 1; size_class < kSizeClassCount; ++size_class) {
    if (class_size(size_class) % kMallocAlignment != 0) continue;
    BlockClass& block_class = classes[size_class] = describe_block_class(class_size(size_class));
    block_class.cache_end = next_stack + block_class.cache_capacity;
    next_stack = block_class.cache_end + 1;  // A null follows each stack.
  }
  return classes;
}();

static_assert(std::ranges::all_of(kBlockClasses, [](const BlockClass& block_class) {
  return block_class.size == 0 || block_class.bitmap_in_span() ||
         block_class.bitmap_words() * sizeof(uint64_t) <= (block_class.pages - 1) * kSpanRecordSize;
}));

// `size` is at most kMaxSmallSize.
constexpr SizeClass block_class_of(size_t size) { return small_class_of(base::align_up(size, kMallocAlignment)); }

}  // namespace tern::heap
