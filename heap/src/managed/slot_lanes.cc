// Tables are cut from pages of the heap, each of one size, so that their memory goes back as any other does.
#include "managed/slot_lanes.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tern/base/lock.h"
#include "tern/base/sanitizer.h"
#include "tern/heap/page_heap.h"

namespace tern::heap {
namespace {

// A page then has a bit of one word for each of its tables.
constexpr size_t kSmallestTable = kPageSize / 64;

constinit base::Lock lock;
Span* with_room[kPageShift + 1] TERN_GUARDED_BY(lock);  // By the logarithm of the size.

int size_shift_for(const Span& span) {
  const size_t slots = kSpanLayouts[page_entry(span.first_page()).size_class].slots;
  return std::bit_width(std::max(slots * sizeof(LaneId), kSmallestTable) - 1);
}

uint64_t all_tables(int shift) { return ~uint64_t{0} >> (64 - (kPageSize >> shift)); }

void link(Span& page, int shift) TERN_REQUIRES(lock) {
  page.previous = nullptr;
  page.next = std::exchange(with_room[shift], &page);
  if (page.next != nullptr) page.next->previous = &page;
}

void unlink(const Span& page, int shift) TERN_REQUIRES(lock) {
  (page.previous != nullptr ? page.previous->next : with_room[shift]) = page.next;
  if (page.next != nullptr) page.next->previous = page.previous;
}

LaneId* take_table(int shift) {
  const base::LockGuard guard(lock);
  if (with_room[shift] == nullptr) {
    Span* const fresh = allocate_span(1, Use::managed, Source::dense);
    if (fresh == nullptr) return nullptr;
    base::unpoison(fresh->start(), kPageSize);
    set_page_entries(fresh->first_page(), 1, {kSlotLanes, kLarge, 0, static_cast<uint32_t>(fresh->first_page())});
    fresh->free_tables = all_tables(shift);
    link(*fresh, shift);
  }
  Span& page = *with_room[shift];
  const size_t index = std::countr_zero(page.free_tables);
  page.free_tables &= page.free_tables - 1;
  if (page.free_tables == 0) unlink(page, shift);
  return reinterpret_cast<LaneId*>(page.start() + (index << shift));
}

void free_table(const LaneId* table, int shift) {
  const size_t offset = arena.offset_of(table);
  Span& page = arena.spans[offset >> kPageShift];
  const base::LockGuard guard(lock);
  if (page.free_tables == 0) link(page, shift);
  page.free_tables |= uint64_t{1} << (offset % kPageSize >> shift);
  if (page.free_tables != all_tables(shift)) return;
  unlink(page, shift);
  free_span(&page);
}

}  // namespace

bool keep_slot_lanes(Span& span) {
  if (span.managed.lanes != nullptr) return true;
  const int shift = size_shift_for(span);
  LaneId* const table = take_table(shift);
  if (table == nullptr) return false;
  std::fill_n(table, (size_t{1} << shift) / sizeof(LaneId), page_entry(span.first_page()).lane());
  base::store_release(span.managed.lanes, table);
  return true;
}

void drop_slot_lanes(Span& span) {
  if (const LaneId* table = std::exchange(span.managed.lanes, nullptr)) free_table(table, size_shift_for(span));
}

}  // namespace tern::heap
