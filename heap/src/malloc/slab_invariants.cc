// What holds of one of malloc's spans, while other threads free its slots.
#include <bit>

#include "malloc/slab.h"
#include "pages/span_invariants.h"

namespace tern::heap {
namespace {

bool leads_to(Span& span, size_t page) {
  const PageEntry expected = malloc_page_entry(span, slab_of(span).size_class);
  return std::bit_cast<uint64_t>(page_entry(span.first_page() + page)) == std::bit_cast<uint64_t>(expected);
}

}  // namespace

bool is_valid_slab(Span* span) {
  if (!is_span(span) || span->use != Use::malloc) return false;
  const Slab& slab = slab_of(*span);
  if (slab.size_class >= kSizeClassCount || !leads_to(*span, 0)) return false;
  if (slab.size_class == kLarge) {
    // `available` may be left over from small blocks.
    return slab.returned <= 1 && slab.skipped_pages < span->pages && leads_to(*span, slab.skipped_pages);
  }

  const BlockClass& block_class = kBlockClasses[slab.size_class];
  if (span->pages != block_class.pages || !leads_to(*span, span->pages - 1)) return false;
  // Before the bitmap: whoever frees a slot sets its bit first, so the bits may lead the counts but never lag them.
  const size_t counted = slab.available + slab.returned.load(std::memory_order_acquire);
  size_t set = 0;
  for (size_t word = 0; word < block_class.bitmap_words(); ++word) {
    const uint64_t bits = bitmap_of(*span, block_class)[word].load(std::memory_order_relaxed);
    if (word * kSlotsPerWord + std::bit_width(bits) > block_class.slots) return false;
    set += std::popcount(bits);
  }
  return counted <= set;
}

bool is_taken_slot(const void* block, SizeClass size_class) {
  const PageEntry page = page_of(block);
  if (page.flags != kMalloc || page.size_class != size_class) return false;
  const BlockClass& block_class = kBlockClasses[size_class];
  Span& span = arena.spans[page.first_page];
  const size_t offset = static_cast<const std::byte*>(block) - span.start();
  const size_t slot = block_class.slot_at(offset);
  if (slot >= block_class.slots || slot * block_class.size != offset) return false;
  const uint64_t bits = bitmap_of(span, block_class)[slot / kSlotsPerWord].load(std::memory_order_relaxed);
  return (bits >> (slot % kSlotsPerWord) & 1) == 0;
}

}  // namespace tern::heap
