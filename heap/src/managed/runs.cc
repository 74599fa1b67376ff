#include "managed/runs.h"

#include <algorithm>
#include <utility>

#include "tern/heap/cards.h"

namespace tern::heap {
namespace {

// A hole of this size pays for a refill by itself, and is quicker to zero as a whole.
constexpr size_t kWideHole = 4096;
// Scattered slots are zeroed this many bytes at a time, which stay in the first-level cache until they are used.
constexpr size_t kMaxScatteredBytes = 16 << 10;
// A run's cards would be dirtied one by one anyway, each through the barrier's slow path. Unless it is short, or it has
// fewer slots than cards.
constexpr size_t kMinRunToDirty = 4 * kCardSize;

constexpr size_t kGroup = 64;

// A bit for each free one among the slots from `first` on. Marks may be read a vector past their end.
TERN_INLINE uint64_t free_slots_at(const uint8_t* marks, size_t first, size_t end) {
  const size_t count = std::min(end - first, kGroup);
  uint64_t free = 0;
  for (size_t i = 0; i < count; i += base::kByteVectorSize) {
    free |= uint64_t{base::true_lanes(base::load_bytes(marks + first + i) == int8_t{kFree})} << i;
  }
  return free & ~uint64_t{0} >> (kGroup - count);
}

// Calls `visit(index)` for the first `count` free slots from `first` on.
template <typename Visit>
TERN_INLINE void for_each_free(const uint8_t* marks, size_t first, size_t end, size_t count, Visit visit) {
  for (size_t group = first; count != 0; group += kGroup) {
    for (uint64_t free = free_slots_at(marks, group, end); free != 0 && count != 0; free &= free - 1, --count) {
      visit(group + std::countr_zero(free));
    }
  }
}

}  // namespace

size_t count_run(const Span& span, const Lane& lane, size_t first, size_t most) {
  const SpanLayout& layout = kSpanLayouts[lane.kind().size_class];
  const uint8_t* const marks = marks_of(span.first_page(), lane.kind().size_class);
  const size_t end = base::find_byte<false>(marks, first + 1, std::min<size_t>(first + most, layout.slots), kFree);
  size_t count = end - first;
  if (count * layout.size >= kWideHole) return count;
  most = std::min(most, std::max(count, layout.slot_at(kMaxScatteredBytes)));
  for (size_t group = end; group < layout.slots && count < most; group += kGroup) {
    count += base::count_bits(free_slots_at(marks, group, layout.slots));
  }
  return std::min(count, most);
}

// Each slot is zeroed before it is marked, or the collector could scan what a dead object left.
base::BumpRange cut_run(Span& span, const Lane& lane, size_t first, size_t count, Mark colour) {
  const Kind& kind = lane.kind();
  const size_t size = kSpanLayouts[kind.size_class].size;
  const size_t slots = kSpanLayouts[kind.size_class].slots;
  uint8_t* const marks = marks_of(span.first_page(), kind.size_class);
  LaneId* const lanes = span.managed.lanes;
  const bool zeroes = kind.zeroed && !span.zeroed;
  const bool has_life = !kind.zeroed && kind.destroy != nullptr;
  std::byte* const slot_zero = span.start();
  std::byte* const start = slot_zero + first * size;
  std::byte* last = start;

  const bool are_scattered = base::find_byte<false>(marks, first, first + count, kFree) != first + count;
  if (!are_scattered) {
    if (lanes != nullptr) std::fill_n(lanes + first, count, lane.id());
    if (zeroes) base::fill(start, count * size, 0);
    for (size_t i = 0; has_life && i < count; ++i) lane.life_of(start + i * size) = kUnconstructed;
    base::fill(marks + first, count, colour);
    last += (count - 1) * size;
  } else {
    const auto link = [&](auto size, auto is_plain) __attribute__((always_inline)) {
      const auto set_gap = [](std::byte* slot, size_t gap) {
        base::store_release(*reinterpret_cast<size_t*>(slot), gap);
      };
      const LaneId id = lane.id();
      // Zeroing a longer slot takes so many stores that the CPU does not get as far as the next one's miss.
      if (!is_plain && zeroes) {
        for_each_free(marks, first, slots, count, [&](size_t index) __attribute__((always_inline)) {
          for (size_t at = 0; at < size; at += base::kCacheLine) base::prefetch(slot_zero + index * size + at);
        });
      }
      for_each_free(marks, first, slots, count, [&](size_t index) __attribute__((always_inline)) {
        std::byte* const slot = slot_zero + index * size;
        set_gap(last, slot - last - size);
        last = slot;
        is_plain || zeroes ? base::fill(slot, size, 0) : set_gap(slot, 0);
        if (!is_plain && has_life) lane.life_of(slot) = kUnconstructed;
        if (!is_plain && lanes != nullptr) lanes[index] = id;
        base::store_release<uint8_t>(marks[index], colour);
      });
    };
    // The usual nodes get a loop each, with nothing left to decide in it.
    const auto link_plain = [&]<size_t... kSizes>(std::index_sequence<kSizes...>) {
      return ((size == kSizes && (link(std::integral_constant<size_t, kSizes>(), std::true_type()), true)) || ...);
    };
    if (!zeroes || lanes != nullptr || !link_plain(std::index_sequence<16, 24, 32, 48, 64>())) link(size, false);
  }
  const size_t reach = last + size - start;
  if (kind.scanned && count * size >= kMinRunToDirty && reach <= count * std::max(size, kCardSize)) {
    stamp_cards(start, reach);
  }
  base::order_stores();  // A plain store to a Ptr publishes a slot, and a marker that finds it must find its mark.
  return base::BumpRange::of(start, last + size, are_scattered);
}

}  // namespace tern::heap
