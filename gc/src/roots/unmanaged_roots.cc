#include "roots/unmanaged_roots.h"

#include <algorithm>
#include <bit>

#include "tern/base/fault_safe.h"
#include "tern/base/loaded_files.h"
#include "tern/base/small_pages.h"
#include "tern/heap/page_heap.h"

namespace tern::gc {

constinit base::SparseTable<uint8_t, heap::kCardShift> outside_cards;
constinit base::SparseTable<uint64_t, heap::kCardShift> root_words;

namespace {

using heap::arena;
using heap::kCardClean;
using heap::kCardHeld;
using heap::kCardShift;
using heap::kCardSize;
using heap::kCardWritten;

// Outside the arena, a region is only searched once one of its cards has been dirtied.
constexpr int kRegionShift = 17;
constexpr size_t kRegionSize = size_t{1} << kRegionShift;
constexpr size_t kCardsPerRegion = kRegionSize / kCardSize;
enum Region : uint8_t { kUnused, kHoldsPtrs };

constinit base::SparseTable<uint8_t, kRegionShift> regions;
[[gnu::init_priority(101)]] const base::SmallPages small_pages(outside_cards, root_words, regions);

bool change_card(uint8_t& card, uint8_t from, uint8_t to) {
  return __atomic_compare_exchange_n(&card, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

// Says whether this cycle scans a card, and in what state it found it.
uint8_t claim_card(uint8_t& card, bool minor) {
  const uint8_t state = base::load_relaxed(card);
  if (state == kCardWritten || state == heap::kCardRecent) change_card(card, state, state + 1);
  return state == kCardHeld && minor ? uint8_t{kCardClean} : state;
}

// Calls `visit(slot, value)` for the roots of the card at `address`, whose bytes are at `memory` if it has any.
// Returns the bits of those that hold no heap pointer.
template <typename Visit>
uint64_t visit_roots(const std::byte* address, const std::byte* memory, Visit visit) {
  uint64_t empty = memory != nullptr ? base::load_relaxed(*root_words.find(address)) : 0;
  for (uint64_t left = empty; left != 0; left &= left - 1) {
    const size_t offset = std::countr_zero(left) * sizeof(void*);
    visit_pointer(base::racy_load(memory + offset), [&](const void* value) {
      empty &= ~word_bit(address + offset);
      visit(address + offset, value);
    });
  }
  return empty;
}

// Returns the work done. That raises the heap's goal, so a card whose blocks have been freed counts for nothing.
template <typename Visit>
int64_t scan_card(const std::byte* address, const std::byte* memory, uint8_t found, Visit visit) {
  const int64_t work = base::load_relaxed(*root_words.find(address)) != 0 ? kCardSize : 0;
  const uint64_t empty = visit_roots(address, memory, visit);
  if (found != kCardHeld) return work;
  uint64_t& bits = *root_words.find(address);
  uint8_t& card = *find_card(address);
  const uint64_t before = empty != 0 ? __atomic_fetch_and(&bits, ~empty, __ATOMIC_SEQ_CST) : base::load_relaxed(bits);
  const bool unwritten = (before & ~empty) == 0 ? change_card(card, kCardHeld, kCardClean)
                                                : __atomic_load_n(&card, __ATOMIC_SEQ_CST) == kCardHeld;
  if (!unwritten) __atomic_fetch_or(&bits, before & empty, __ATOMIC_SEQ_CST);
  return work;
}

template <typename Visit>
int64_t scan_arena_card(size_t card, bool minor, Visit visit) {
  const std::byte* const address = arena.at(card << kCardShift);
  const uint8_t found = claim_card(arena.cards[card], minor);
  // A stamp is that of a managed span which has taken the page since.
  return found == kCardClean || found >= heap::kFirstStamp ? 0 : scan_card(address, address, found, visit);
}

auto add_to(Marker& marker) {
  return [&marker](const void* /*word*/, const void* value) { marker.add(reinterpret_cast<Work>(value)); };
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
    // Its blocks were freed, and may be what was unmapped. A root that is added meanwhile is shaded by its barrier.
    if (base::load_relaxed(*root_words.find(address)) == 0) return visit_(address, nullptr, found);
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

// Reads each card outside the arena for which `choose(address, card)` gives a state other than clean.
template <typename Choose>
void read_outside_cards(Choose choose, CardReader::Visit visit) {
  CardReader reader(visit);
  for_each_region([&](const std::byte* address, uint8_t* cards) {
    for (size_t i = 0; (i = base::find_byte<false>(cards, i, kCardsPerRegion, kCardClean)) < kCardsPerRegion; ++i) {
      if (const uint8_t found = choose(address + i * kCardSize, cards[i]); found != kCardClean)
        reader.add(address + i * kCardSize, found);
    }
  });
  reader.flush();
}

// Those that `is_wanted(address)` says yes to. Returns the work done.
template <typename Wanted, typename Visit>
int64_t scan_outside_cards(bool minor, Wanted is_wanted, Visit visit) {
  int64_t scanned = 0;
  read_outside_cards([&](const std::byte* address,
                         uint8_t& card) { return is_wanted(address) ? claim_card(card, minor) : uint8_t{kCardClean}; },
                     [&](const std::byte* address, const std::byte* copy, uint8_t found) {
                       scanned += scan_card(address, copy, found, visit);
                     });
  return scanned;
}

}  // namespace

void remember_root(const void* slot) {
  if (!arena.contains(slot)) {
    uint8_t& region = regions.touch(slot);
    if (region == kUnused) change_card(region, kUnused, kHoldsPtrs);
  }
  uint64_t& bits = root_words.touch(slot);  // First, so that whoever sees the card finds its bits.
  uint8_t& card = arena.contains(slot) ? *find_card(slot) : outside_cards.touch(slot);
  if (__atomic_load_n(&card, __ATOMIC_ACQUIRE) != kCardWritten) __atomic_store_n(&card, kCardWritten, __ATOMIC_SEQ_CST);
  if ((__atomic_load_n(&bits, __ATOMIC_SEQ_CST) & word_bit(slot)) == 0) {
    __atomic_fetch_or(&bits, word_bit(slot), __ATOMIC_SEQ_CST);
  }
}

void forget_roots(const std::byte* start, size_t size, FunctionRef<void(RootWords)> visit) {
  for (const std::byte* const end = start + size; start < end;) {
    // By the cards, which are denser. The bits of a clean one are clear.
    const std::byte* const region_end =
        std::min<const std::byte*>(base::align_up(const_cast<std::byte*>(start) + 1, kRegionSize), end);
    const std::byte* const first = base::align_down(const_cast<std::byte*>(start), kCardSize);
    const uint8_t* cards = find_card(start);
    const size_t count = cards != nullptr ? (region_end - 1 - first) / kCardSize + 1 : 0;
    for (size_t i = 0; (i = base::find_byte<false>(cards, i, count, kCardClean)) < count; ++i) {
      const std::byte* const from = std::max(start, first + i * kCardSize);
      const std::byte* const to = std::min(end, first + (i + 1) * kCardSize);
      uint64_t& bits = *root_words.find(from);
      const uint64_t inside = base::load_relaxed(bits) & ((word_bit(to - 1) << 1) - word_bit(from));
      if (inside == 0) continue;
      __atomic_fetch_and(&bits, ~inside, __ATOMIC_RELAXED);
      visit({first + i * kCardSize, inside});
    }
    start = region_end;
  }
}

int64_t scan_malloc_card(Marker& marker, size_t card, bool minor) {
  return scan_arena_card(card, minor, add_to(marker));
}

void scan_roots_outside_arena(Marker& marker, bool minor, bool with_blocks) {
  const auto is_wanted = [&](const std::byte* card) { return with_blocks || base::is_in_loaded_file(card); };
  mark_totals.unmanaged_scanned += scan_outside_cards(minor, is_wanted, add_to(marker));
}

void scan_roots_in_blocks(bool minor, FunctionRef<void(const void*, const void*)> visit) {
  const auto is_wanted = [](const std::byte* card) { return !base::is_in_loaded_file(card); };
  int64_t scanned = scan_outside_cards(minor, is_wanted, visit);
  heap::for_each_page_in_use([&](size_t page) {
    const size_t first = page << (heap::kPageShift - kCardShift);
    for (uint32_t left = unmanaged_cards_among(base::load_bytes(arena.cards + first)); left != 0; left &= left - 1) {
      scanned += scan_arena_card(first + std::countr_zero(left), minor, visit);
    }
  });
  mark_totals.unmanaged_scanned += scanned;
}

void for_each_unmanaged_root(FunctionRef<void(const void*, const void*, bool)> visit) {
  const auto visit_card = [&](const std::byte* address, const std::byte* copy, uint8_t found) {
    visit_roots(address, copy, [&](const void* slot, const void* value) { visit(slot, value, found == kCardHeld); });
  };
  read_outside_cards([](const std::byte* /*address*/, uint8_t card) { return card; }, visit_card);
  const size_t end = arena.size >> kCardShift;
  for (size_t card = 0; (card = base::find_byte<false>(arena.cards, card, end, kCardClean)) < end; ++card) {
    if (arena.cards[card] >= heap::kFirstStamp) continue;
    visit_card(arena.at(card << kCardShift), arena.at(card << kCardShift), arena.cards[card]);
  }
}

}  // namespace tern::gc
