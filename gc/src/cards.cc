#include "cards.h"

#include <algorithm>

#include "phase.h"

namespace tern::gc {

constinit base::SparseTable<uint8_t, heap::kCardShift> outside_cards;

namespace {

using heap::arena;
using heap::kCardClean;
using heap::kCardDirty;
using heap::kCardHeld;
using heap::kCardShift;
using heap::kCardSize;

constexpr size_t kCardsPerPage = heap::kPageSize / kCardSize;
constexpr size_t kBytesPerJob = size_t{1} << 20;

// Outside the arena, a region is only searched once one of its cards has been dirtied.
constexpr int kRegionShift = 17;
constexpr size_t kRegionSize = size_t{1} << kRegionShift;
constexpr size_t kCardsPerRegion = kRegionSize / kCardSize;
enum Region : uint8_t { kUnused, kHoldsPtrs, kHoldsRawPointers };

constinit base::SparseTable<uint8_t, kRegionShift> regions;
bool minor_cycle = false;

Words words_near(const void* address) {
  const uint8_t* region = regions.find(address);
  return region != nullptr && *region == kHoldsRawPointers ? Words::raw : Words::ptrs;
}

bool change_card(uint8_t& card, uint8_t from, uint8_t to) {
  return __atomic_compare_exchange_n(&card, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

// Says whether this cycle scans an unmanaged card, and in what state it found it.
uint8_t claim_root_card(uint8_t& card) {
  const uint8_t state = base::load_relaxed(card);
  if (state == kCardDirty) change_card(card, kCardDirty, kCardHeld);
  return state == kCardHeld && minor_cycle ? uint8_t{kCardClean} : state;
}

void scan_root_card(Marker& marker, uint8_t& card, uint8_t found, const std::byte* memory, Words words) {
  bool holds_pointer = false;
  visit_pointers({memory, kCardSize}, words, [&](const void*, const void* value) {
    marker.add(reinterpret_cast<uintptr_t>(value));
    holds_pointer = true;
  });
  if (found == kCardHeld && !holds_pointer) change_card(card, kCardHeld, kCardClean);
}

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

// Calls `visit(address, cards)` for each region outside the arena that has had a dirty card.
template <typename Visit>
void for_each_region(Visit visit) {
  regions.for_each_leaf([&](const std::byte* first, std::span<uint8_t> leaf) {
    for (size_t i = 0; (i = base::find_byte<false>(leaf.data(), i, leaf.size(), kUnused)) < leaf.size(); ++i) {
      const std::byte* address = first + (i << kRegionShift);
      if (uint8_t* cards = outside_cards.find(address)) visit(address, cards);
    }
  });
}

// Reads cards of memory that may have been unmapped, many with one system call.
class CardReader {
 public:
  using Visit = FunctionRef<void(const std::byte* address, const std::byte* copy, uint8_t found)>;

  explicit CardReader(Visit visit) : visit_(visit) {}

  void add(const std::byte* address, uint8_t found) {
    if (ranges_used_ > 0 && std::to_address(ranges_[ranges_used_ - 1].end()) == address) {
      ranges_[ranges_used_ - 1] = {ranges_[ranges_used_ - 1].data(), address + kCardSize};
    } else {
      ranges_[ranges_used_++] = {address, kCardSize};
    }
    cards_[cards_used_++] = {address, found};
    if (cards_used_ == kBatch) flush();
  }

  void flush() {
    base::read_fault_safely({ranges_, ranges_used_}, copy_);
    for (size_t i = 0; i < cards_used_; ++i) visit_(cards_[i].first, copy_ + i * kCardSize, cards_[i].second);
    ranges_used_ = cards_used_ = 0;
  }

 private:
  static constexpr size_t kBatch = 64;

  Visit visit_;
  size_t ranges_used_ = 0;
  size_t cards_used_ = 0;
  std::span<const std::byte> ranges_[kBatch];
  std::pair<const std::byte*, uint8_t> cards_[kBatch];
  alignas(void*) std::byte copy_[kBatch * kCardSize];
};

// Reads each card outside the arena for which `choose(card)` gives a state other than clean.
template <typename Choose>
void read_outside_cards(Choose choose, CardReader::Visit visit) {
  CardReader reader(visit);
  for_each_region([&](const std::byte* address, uint8_t* cards) {
    for (size_t i = 0; (i = base::find_byte<false>(cards, i, kCardsPerRegion, kCardClean)) < kCardsPerRegion; ++i) {
      if (const uint8_t found = choose(cards[i]); found != kCardClean) reader.add(address + i * kCardSize, found);
    }
  });
  reader.flush();
}

}  // namespace

void dirty_card(const void* slot, Words words) {
  if (words == Words::raw || !arena.contains(slot)) {
    uint8_t& region = regions.touch(slot);
    if (words == Words::raw && region != kHoldsRawPointers) base::store_release<uint8_t>(region, kHoldsRawPointers);
    if (region == kUnused) change_card(region, kUnused, kHoldsPtrs);
  }
  uint8_t& card = arena.contains(slot) ? *find_card(slot) : outside_cards.touch(slot);
  if (base::load_relaxed(card) != kCardDirty) base::store_release<uint8_t>(card, kCardDirty);
}

void begin_card_scan(bool minor) { minor_cycle = minor; }

void scan_arena_cards(Marker& marker, size_t offset) {
  const size_t end = std::min(offset + kBytesPerJob, arena.size) >> kCardShift;
  if (end << kCardShift < arena.size) marker.add(Job::cards, end << kCardShift);
  uint8_t* const cards = arena.cards;
  int64_t unmanaged = 0;
  for (size_t card = offset >> kCardShift; (card = base::find_byte<false>(cards, card, end, kCardClean)) < end;) {
    const heap::PageEntry page = heap::page_entry(card / kCardsPerPage);
    if ((page.flags & heap::kManaged) == 0) {
      if (const uint8_t found = claim_root_card(cards[card]); found != kCardClean) {
        const std::byte* memory = arena.at(card << kCardShift);
        scan_root_card(marker, cards[card], found, memory, words_near(memory));
        unmanaged += kCardSize;
      }
      ++card;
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

void scan_cards_outside_arena(Marker& marker) {
  int64_t scanned = 0;
  read_outside_cards(claim_root_card, [&](const std::byte* address, const std::byte* copy, uint8_t found) {
    scan_root_card(marker, *find_card(address), found, copy, words_near(address));
    scanned += kCardSize;
  });
  mark_totals.unmanaged_scanned += scanned;
}

void for_each_root_card(FunctionRef<void(const std::byte*, std::span<const std::byte>, bool)> visit) {
  const auto visit_card = [&](const std::byte* address, const std::byte* copy, uint8_t found) {
    visit(address, {copy, kCardSize}, found == kCardHeld);
  };
  read_outside_cards([](uint8_t card) { return card; }, visit_card);
  const size_t end = arena.size >> kCardShift;
  for (size_t card = 0; (card = base::find_byte<false>(arena.cards, card, end, kCardClean)) < end; ++card) {
    if ((heap::page_entry(card / kCardsPerPage).flags & heap::kManaged) != 0) continue;
    visit_card(arena.at(card << kCardShift), arena.at(card << kCardShift), arena.cards[card]);
  }
}

size_t wipe_carded(std::byte* start, size_t size) {
  size_t wiped = 0;
  for (std::byte* const end = start + size; start < end;) {
    std::byte* const region_end = std::min(base::align_up(start + 1, kRegionSize), end);
    std::byte* const first = base::align_down(start, kCardSize);
    const uint8_t* cards = find_card(start);
    const size_t count = cards != nullptr ? (region_end - 1 - first) / kCardSize + 1 : 0;
    for (size_t i = 0; (i = base::find_byte<false>(cards, i, count, kCardClean)) < count; ++i) {
      const std::span<const std::byte> part(std::max(start, first + i * kCardSize),
                                            std::min(end, first + (i + 1) * kCardSize));
      visit_pointers(part, Words::ptrs, [&](const std::byte*, const void*) { ++wiped; });
      base::fill(const_cast<std::byte*>(part.data()), part.size(), 0);
    }
    start = region_end;
  }
  return wiped;
}

}  // namespace tern::gc
