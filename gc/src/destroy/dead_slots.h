// Going through the objects that a cycle has found dead, before they are swept.
#pragma once

#include <bit>

#include "mark/phase.h"
#include "tern/heap/lane.h"
#include "tern/heap/page_heap.h"

namespace tern::gc {

// Calls `visit(lane, slot, size)` for each allocated slot that is neither marked nor recorded, in spans that have
// `flag`.
template <typename Visit>
void for_each_unreached(heap::PageFlags flag, Visit visit) {
  const heap::Mark marked = current_mark();
  heap::for_each_page_in_use([&](size_t index) {
    const heap::PageEntry page = heap::page_entry(index);
    if ((page.flags & flag) == 0 || page.first_page != index) return;
    const heap::SpanLayout& layout = heap::kSpanLayouts[page.size_class];
    const heap::Span& span = heap::arena.spans[index];
    const size_t size = page.size_class != heap::kLarge ? layout.size : span.managed.object_size;
    const uint8_t* marks = heap::marks_of(index, page.size_class);
    for (size_t first = 0; first < layout.slots; first += base::kByteVectorSize) {
      const base::ByteVector vector = base::load_bytes(marks + first);
      uint32_t unmarked = base::true_lanes((vector & static_cast<int8_t>(marked ^ heap::kYoung)) != 0);
      for (; unmarked != 0; unmarked &= unmarked - 1) {
        const size_t slot = first + std::countr_zero(unmarked);
        if (marks[slot] <= heap::kYoung)
          visit(heap::Lane::at(span.managed.lane_of(slot, page)), span.start() + slot * size, size);
      }
    }
  });
}

}  // namespace tern::gc
