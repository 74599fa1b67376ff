#include "roots/cards.h"

#include <algorithm>

#include "mark/phase.h"
#include "roots/unmanaged_roots.h"
#include "tern/heap/page_heap.h"

namespace tern::gc {
namespace {

using heap::arena;
using heap::kCardShift;

constexpr size_t kCardsPerPage = heap::kPageSize / heap::kCardSize;
static_assert(kCardsPerPage == base::kByteVectorSize);
constexpr size_t kBytesPerJob = size_t{1} << 20;

bool minor_cycle = false;
bool scans_blocks = true;
uint8_t last_stamp = 0;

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
    if (base::load_acquire(marks[slot]) != heap::kFree) marker.scan(span.start() + slot * layout.size, layout.size);
  }
}

// Scans the marked objects between two offsets in the arena, which lie in one span. The others are scanned if reached.
void scan_old_objects(Marker& marker, heap::PageEntry page, size_t from, size_t to) {
  const heap::SpanLayout& layout = heap::kSpanLayouts[page.size_class];
  const size_t span_offset = size_t{page.first_page} << heap::kPageShift;
  const size_t size = page.size_class != heap::kLarge ? layout.size : arena.spans[page.first_page].managed.object_size;
  const uint8_t* marks = heap::marks_of(page.first_page, page.size_class);
  const heap::Mark marked = current_mark();
  const size_t end = std::min<size_t>(layout.slot_at(to - 1 - span_offset) + 1, layout.slots);
  for (size_t slot = layout.slot_at(from - span_offset);
       (slot = base::find_byte<true>(marks, slot, end, marked)) < end;) {
    const size_t start = std::max(from, span_offset + slot * size);
    slot = base::find_byte<false>(marks, slot + 1, end, marked);
    const size_t stop = std::min(to, span_offset + slot * size);
    base::order_loads();  // The marks say that these slots have been zeroed.
    if (start < stop) marker.scan(arena.at(start), stop - start);
  }
}

// `stamped` has a bit for each card of the page.
void scan_stamped_page(Marker& marker, size_t index, uint32_t stamped) {
  const heap::PageEntry page = heap::page_entry(index);
  if ((page.flags & heap::kManaged) == 0) return;
  if ((page.flags & heap::kScanned) == 0) return start_scanning(marker, page);
  if (!minor_cycle || !arena.spans[page.first_page].managed.has_old) return;
  while (stamped != 0) {
    const int first = std::countr_zero(stamped);
    const int end = first + std::countr_one(stamped >> first);
    const size_t offset = index << heap::kPageShift;
    scan_old_objects(marker, page, offset + (first << kCardShift), offset + (end << kCardShift));
    stamped = stamped >> end << end;
  }
}

// Four at a time, and never the last one.
TERN_INLINE size_t skip_clean_pages(size_t card, size_t end) {
  static_assert(heap::kCardClean == 0);
  const auto page = [&](size_t number) { return base::load_bytes(arena.cards + card + number * kCardsPerPage); };
  if (card % (4 * kCardsPerPage) != 0) return card;
  while (card + 4 * kCardsPerPage < end && base::true_lanes((page(0) | page(1) | page(2) | page(3)) != 0) == 0) {
    card += 4 * kCardsPerPage;
  }
  return card;
}

}  // namespace

void begin_card_stamp(bool minor, bool with_blocks) {
  scans_blocks = with_blocks;
  minor_cycle = minor;
  last_stamp = heap::card_stamp;
  heap::card_stamp.store(last_stamp == heap::kLastStamp ? heap::kFirstStamp : last_stamp + 1);
  renew_barrier_state();
  base::fence_all_threads();  // It also shows the barrier to the signal handlers of threads that wait.
}

void scan_arena_cards(Marker& marker, size_t offset) {
  // What is stored in a span that this misses is shaded, and its card is left for the next cycle.
  offset = heap::skip_free_pages(offset);
  const size_t end = std::min(offset + kBytesPerJob, arena.size) >> kCardShift;
  if (end << kCardShift < arena.size) marker.add(Job::cards, end << kCardShift);
  const auto stamp = static_cast<int8_t>(heap::card_stamp.load());
  const auto stamp_before = static_cast<int8_t>(last_stamp);
  int64_t unmanaged = 0;
  for (size_t first = offset >> kCardShift; first < end; first += kCardsPerPage) {
    first = skip_clean_pages(first, end);
    const base::ByteVector cards = base::load_bytes(arena.cards + first);
    uint32_t roots = scans_blocks ? unmanaged_cards_among(cards) : 0;
    for (; roots != 0; roots &= roots - 1)
      unmanaged += scan_malloc_card(marker, first + std::countr_zero(roots), minor_cycle);
    const uint32_t stamped = base::true_lanes((cards == stamp) | (cards == stamp_before));
    if (stamped != 0) scan_stamped_page(marker, first / kCardsPerPage, stamped);
  }
  if (unmanaged != 0) mark_totals.unmanaged_scanned += unmanaged;
}

}  // namespace tern::gc
