// Threads that are not attached were not stopped for the copy, so a span may be half made. That can misjudge a few
// blocks, and must never lead outside the arena.
#include "tern/heap/block_index.h"

#include <algorithm>

#include "malloc/slab.h"
#include "tern/heap/sampling.h"

namespace tern::heap {
namespace {

template <typename T>
T* map_array(size_t count) {
  return static_cast<T*>(base::map_zeroed((count + 1) * sizeof(T)));
}

BlockIndex::Block large_malloc_block(Span& span) {
  const size_t skipped = size_t{slab_of(span).skipped_pages} << kPageShift;
  BlockIndex::Block block{.start = span.start() + skipped, .size = span.bytes() - skipped, .flags = kMalloc};
  if (slab_of(span).ticket != 0) {
    block.site = &site_of(slab_of(span).ticket);
    block.weight = weight_of(slab_of(span).ticket);
    block.size = std::clamp<size_t>(block.site->tag(), kMallocAlignment, block.size);
  }
  return block;
}

}  // namespace

BlockIndex::BlockIndex(const MallocLink* malloc)
    : starts_(map_array<uint64_t>(arena.size / kGranule / 64), arena.size / kGranule / 64),
      before_(map_array<uint32_t>(starts_.size())),
      large_owners_(map_array<uint32_t>(arena.size >> kPageShift)) {
  for (size_t index = 0; index < arena.size >> kPageShift; ++index) {
    const PageEntry page = page_entry(index);
    if ((page.flags & (kManaged | kMalloc)) == 0 || page.first_page != index) continue;
    if (arena.spans[index].pages > (arena.size >> kPageShift) - index) continue;
    page.flags == kMalloc ? add_malloc(index, page) : add_managed(index, page);
  }
  if (malloc != nullptr) {
    malloc->for_each_cached(
        [](const void* block, void* index) {
          if (page_of(block).flags == kMalloc) static_cast<BlockIndex*>(index)->set(block, false);
        },
        this);
  }
  discard_pages(0, arena.size, false);
  for (size_t word = 0; word < starts_.size(); ++word) {
    if (starts_[word] == 0) continue;
    before_[word] = static_cast<uint32_t>(size_);
    size_ += std::popcount(starts_[word]);
  }
}

void BlockIndex::set(const void* start, bool allocated) {
  const size_t granule = arena.offset_of(start) / kGranule;
  const uint64_t bit = uint64_t{1} << granule % 64;
  starts_[granule / 64] = allocated ? starts_[granule / 64] | bit : starts_[granule / 64] & ~bit;
}

void BlockIndex::add_managed(size_t first_page, PageEntry page) {
  const Span& span = arena.spans[first_page];
  if (page_entry(first_page + span.pages - 1).first_page != first_page) return;
  const SpanLayout& layout = kSpanLayouts[page.size_class];
  const uint8_t* const marks = marks_of(first_page, page.size_class);
  for (size_t slot = 0; slot < layout.slots; ++slot) {
    if (marks[slot] != kFree) set(span.start() + slot * layout.size, true);
  }
}

void BlockIndex::add_malloc(size_t first_page, PageEntry page) {
  Span& span = arena.spans[first_page];
  if (page.size_class == kLarge) {
    if (!slab_of(span).allocated || slab_of(span).skipped_pages >= span.pages) return;
    std::fill_n(large_owners_ + first_page, span.pages, first_page + 1);
    return set(large_malloc_block(span).start, true);
  }
  const BlockClass& block_class = kBlockClasses[page.size_class];
  if (span.pages < block_class.pages || page_entry(first_page + span.pages - 1).first_page != first_page) return;
  const std::atomic<uint64_t>* const free_bits = bitmap_of(span, block_class);
  for (size_t slot = 0; slot < block_class.slots; ++slot) {
    if ((free_bits[slot / kSlotsPerWord].load(std::memory_order_relaxed) >> slot % kSlotsPerWord & 1) == 0) {
      set(span.start() + slot * block_class.size, true);
    }
  }
}

BlockIndex::Block BlockIndex::find(const void* address) const {
  const size_t offset = arena.offset_of(address);
  if (offset >= arena.size) return {};
  const PageEntry page = page_entry(offset >> kPageShift);
  Block block;
  if (const Slot slot = find_slot(address)) {
    block = {.start = slot.start, .size = slot.size(), .lane = slot.lane(), .flags = page.flags};
  } else if (const uint32_t owner = large_owners_[offset >> kPageShift]) {
    block = large_malloc_block(arena.spans[owner - 1]);
  } else if (page.flags == kMalloc && page.size_class != kLarge) {
    const size_t size = kBlockClasses[page.size_class].size;
    const auto in_span = static_cast<uint32_t>(offset - (size_t{page.first_page} << kPageShift));
    block = {.start = arena.at(offset - in_span % size), .size = size, .flags = kMalloc};
  } else {
    return {};
  }
  const size_t granule = arena.offset_of(block.start) / kGranule;
  const bool allocated = (starts_[granule / 64] >> granule % 64 & 1) != 0;
  // A large object of a few bytes, which only its alignment made large, is found by its whole granule.
  return allocated && offset - arena.offset_of(block.start) < std::max(block.size, kGranule) ? block : Block{};
}

// malloc's pages stay: the dynamic linker and the unwinder may need them.
void BlockIndex::discard_pages(size_t from, size_t to, bool managed_too) const {
  const auto goes = [&](size_t page) {
    const uint8_t flags = page_entry(page).flags;
    return large_owners_[page] == 0 && (flags == 0 || (managed_too && (flags & kManaged) != 0));
  };
  for (size_t page = from >> kPageShift; page < to >> kPageShift; ++page) {
    const size_t first = page;
    while (page < to >> kPageShift && goes(page)) ++page;
    if (page != first) base::discard(arena.at(first << kPageShift), (page - first) << kPageShift);
  }
}

}  // namespace tern::heap
