#include "cards.h"

#include <algorithm>

#include "phase.h"
#include "unmanaged_roots.h"

namespace tern::gc {
namespace {

using heap::arena;
using heap::kCardClean;
using heap::kCardShift;

constexpr size_t kCardsPerPage = heap::kPageSize / heap::kCardSize;
constexpr size_t kBytesPerJob = size_t{1} << 20;

bool minor_cycle = false;

// A Ptr was constructed in what was taken for plain data, such as a byte buffer. A marker may have passed its object
// already, so the whole span counts as a root this once.
void start_scanning(Marker& marker, heap::PageEntry page) {
  const heap::Span& span = arena.spans[page.first_page];
  const heap::SpanLayout& layout = heap::kSpanLayouts[page.size_class];
  page.flags |= heap::kScanned;
  heap::set_page_entries(page.first_page, span.pages, page);
  if (page.size_class == heap::kLarge) return marker.add(Job::piece, reinterpret_cast<uintptr_t>(span.start()));
  const uint8_t* marks = heap::marks_of(page.first_page, page.size_class);
  for (size_t slot = 0; slot < layout.slots; ++slot) {
    if (base::load_relaxed(marks[slot]) != heap::kFree) marker.scan(span.start() + slot * layout.size, layout.size);
  }
}

// Scans the marked objects between two offsets in the arena, which lie in one span. The others are scanned if reached.
void scan_old_objects(Marker& marker, heap::PageEntry page, size_t from, size_t to) {
  const heap::SpanLayout& layout = heap::kSpanLayouts[page.size_class];
  const size_t span_offset = size_t{page.first_page} << heap::kPageShift;
  const size_t size = page.size_class != heap::kLarge ? layout.size : arena.spans[page.first_page].object_size;
  const uint8_t* marks = heap::marks_of(page.first_page, page.size_class);
  const heap::Mark marked = current_mark();
  const size_t end = std::min<size_t>(layout.slot_at(to - 1 - span_offset) + 1, layout.slots);
  for (size_t slot = layout.slot_at(from - span_offset);
       (slot = base::find_byte<true>(marks, slot, end, marked)) < end;) {
    const size_t start = std::max(from, span_offset + slot * size);
    slot = base::find_byte<false>(marks, slot + 1, end, marked);
    const size_t stop = std::min(to, span_offset + slot * size);
    if (start < stop) marker.scan(arena.at(start), stop - start);
  }
}

}  // namespace

void begin_card_scan(bool minor) { minor_cycle = minor; }

void scan_arena_cards(Marker& marker, size_t offset) {
  const size_t end = std::min(offset + kBytesPerJob, arena.size) >> kCardShift;
  if (end << kCardShift < arena.size) marker.add(Job::cards, end << kCardShift);
  uint8_t* const cards = arena.cards;
  int64_t unmanaged = 0;
  for (size_t card = offset >> kCardShift; (card = base::find_byte<false>(cards, card, end, kCardClean)) < end;) {
    const heap::PageEntry page = heap::page_entry(card / kCardsPerPage);
    if ((page.flags & heap::kManaged) == 0) {
      unmanaged += scan_malloc_card(marker, card++, minor_cycle);
      continue;
    }
    const size_t span_end = (size_t{page.first_page} + arena.spans[page.first_page].pages) * kCardsPerPage;
    const size_t run_end = base::find_byte<true>(cards, card + 1, std::min(end, span_end), kCardClean);
    // A store that this races with is shaded, and what is shaded becomes old.
    base::fill(cards + card, run_end - card, kCardClean);
    if ((page.flags & heap::kScanned) == 0) {
      start_scanning(marker, page);
    } else if (minor_cycle) {
      scan_old_objects(marker, page, card << kCardShift, run_end << kCardShift);
    }
    card = run_end;
  }
  if (unmanaged != 0) mark_totals.unmanaged_scanned += unmanaged;
}

}  // namespace tern::gc
