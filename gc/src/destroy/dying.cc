#include "destroy/dying.h"

#include <bit>

#include "destroy/destructors.h"
#include "mark/phase.h"

namespace tern::gc {
namespace {

void find_dying_in_span(heap::PageEntry page, DestructorBatch& batch) {
  const heap::SpanLayout& layout = heap::kSpanLayouts[page.size_class];
  const uint8_t* marks = heap::marks_of(page.first_page, page.size_class);
  const heap::Lane& lane = heap::Lane::at(page.lane());
  std::byte* const start = heap::arena.spans[page.first_page].start();
  const heap::Mark marked = current_mark();
  for (size_t first = 0; first < layout.slots; first += base::kByteVectorSize) {
    const base::ByteVector vector = base::load_bytes(marks + first);
    uint32_t unmarked = base::true_lanes((vector & static_cast<int8_t>(marked ^ heap::kYoung)) != 0);
    for (; unmarked != 0; unmarked &= unmarked - 1) {
      std::byte* const slot = start + (first + std::countr_zero(unmarked)) * layout.size;
      heap::Life& life = lane.life_of(slot);
      if (life != heap::kAlive) continue;
      life = heap::kDue;
      batch.add(slot);
    }
  }
}

}  // namespace

int64_t find_dying_objects(Marker& marker, uint64_t cycle) {
  if (!heap::Lane::any_has_destructors()) return 0;
  DestructorBatch batch(cycle);
  for (size_t index = 0, end = heap::arena.size >> heap::kPageShift; index < end; ++index) {
    const heap::PageEntry page = heap::page_entry(index);
    if ((page.flags & heap::kDestructors) != 0 && page.first_page == index) find_dying_in_span(page, batch);
  }
  batch.enqueue();

  int64_t dying = 0;
  marker.keep_work_private(true);
  for_each_queued([&](std::span<std::byte* const> slots) {
    for (const std::byte* slot : slots) marker.add(reinterpret_cast<uintptr_t>(slot));
    dying += marker.drain_dying();
  });
  marker.keep_work_private(false);
  return dying;
}

}  // namespace tern::gc
