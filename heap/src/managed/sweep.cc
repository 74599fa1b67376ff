#include "managed/sweep.h"

#include <algorithm>

#include "tern/base/fatal.h"
#include "tern/base/sanitizer.h"
#include "tern/base/settings.h"
#include "tern/heap/shelf.h"

namespace tern::heap {
namespace {

constexpr uint32_t kClobber = 0xdeadbeef;

alignas(base::kCacheLine) std::atomic<int64_t> objects_freed{0};

// For clobberfree and ASan.
void spoil_dead(const Span& span, const SpanLayout& layout, const uint8_t* marks, Mark marked) {
  const size_t size = layout.size != 0 ? layout.size : span.managed.object_size;
  for (size_t slot = 0; slot < layout.slots; ++slot) {
    if (marks[slot] == kFree || marks[slot] == marked || marks[slot] >= kDying) continue;
    base::poison(span.start() + slot * size, size);
    if (base::debug_settings().clobberfree == 0) continue;
    auto* words = reinterpret_cast<volatile uint32_t*>(span.start() + slot * size);
    for (size_t i = 0; i < size / sizeof kClobber; ++i) words[i] = kClobber;
  }
}

}  // namespace

int64_t objects_swept_away() { return objects_freed; }

Swept sweep(Span& span, SizeClass size_class) {
  TERN_ASSERT(has_legal_marks(span, size_class));
  const Colours now = colours.load();
  const SpanLayout& layout = kSpanLayouts[size_class];
  uint8_t* const marks = marks_of(span.first_page(), size_class);
  if (base::debug_settings().clobberfree != 0 || base::has_asan()) spoil_dead(span, layout, marks, now.marked);

  const size_t slots = layout.slots;
  base::ByteVector old_by_lane{};  // None overflows: a span has fewer than 128 vectors of marks.
  base::ByteVector spared_by_lane{};
  base::ByteVector used_by_lane{};
  for (size_t slot = 0; slot < slots; slot += base::kByteVectorSize) {
    const base::ByteVector before = base::load_bytes(marks + slot);
    const base::ByteVector old = before == static_cast<int8_t>(now.marked);
    const base::ByteVector spared = before >= static_cast<int8_t>(kDying);
    const base::ByteVector stays = old | (before == static_cast<int8_t>(kSuspect));
    base::store_bytes(marks + slot, (before & stays) | (spared & static_cast<int8_t>(kYoung)));
    old_by_lane -= old;
    spared_by_lane -= spared;
    used_by_lane -= before != static_cast<int8_t>(kFree);
  }
  span.managed.epoch = now.epoch;
  span.managed.next_slot = 0;
  span.managed.has_holes = false;
  span.zeroed = false;

  const size_t old = base::sum_lanes(old_by_lane);
  span.managed.has_old = old != 0;
  TERN_ASSERT(is_swept(span, size_class));
  const size_t kept = old + base::sum_lanes(spared_by_lane);
  span.managed.fullness = std::min(kept * Shelf::kGrades / slots, Shelf::kGrades - 1);
  base::store_release(span.managed.is_being_swept, false);
  if (const size_t freed = base::sum_lanes(used_by_lane) - kept) objects_freed += static_cast<int64_t>(freed);
  if (kept == 0) return Swept::empty;
  if (kept < slots) return Swept::has_room;
  return old == slots ? Swept::all_marked : Swept::full;
}

}  // namespace tern::heap
