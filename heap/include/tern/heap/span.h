// Spans (runs of pages), and the way from any address to its span, slot and mark.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "tern/base/internal/bits.h"
#include "tern/heap/internal/arena.h"
#include "tern/heap/internal/size_class.h"

namespace tern::heap {

enum PageFlags : uint8_t {
  kManaged = 1,
  kScanned = 2,      // Its objects may hold pointers.
  kOwnsText = 4,     // Its objects have Kind::free_text.
  kDestructors = 8,  // Its objects have destructors.
  kMalloc = 16,
  kClosures = 32,   // Its objects are closures, whose raw pointers count too.
  kSlotLanes = 64,  // It holds tables of ManagedSpan::lanes.
  kKindFlags = kScanned | kOwnsText | kDestructors | kClosures,
};

enum class LaneId : uint16_t { none };  // The kind of a managed object.
enum class BinOffset : uint16_t {};     // Where a thread's cache keeps the free blocks of a malloc page's class.

// What a page holds. All zero if it is free. Read and written as one word.
struct alignas(8) PageEntry {
  uint8_t flags;
  SizeClass size_class;
  uint16_t detail;      // One of the two below.
  uint32_t first_page;  // Of its span.

  LaneId lane() const { return static_cast<LaneId>(detail); }  // If kManaged: the first that its span was used for.
  BinOffset bin() const { return static_cast<BinOffset>(detail); }  // If kMalloc.
};

TERN_INLINE PageEntry page_entry(size_t page) {
  return std::bit_cast<PageEntry>(__atomic_load_n(reinterpret_cast<uint64_t*>(arena.pages) + page, __ATOMIC_ACQUIRE));
}

TERN_INLINE void set_page_entries(size_t first_page, size_t pages, PageEntry entry) {
  uint64_t* const entries = reinterpret_cast<uint64_t*>(arena.pages) + first_page;
  for (size_t page = 0; page < pages; ++page) base::store_release(entries[page], std::bit_cast<uint64_t>(entry));
}

enum class Use : uint8_t { managed, malloc };

// What the managed heap keeps about one of its spans.
struct ManagedSpan {
  size_t object_size;   // Of a large object.
  LaneId* lanes;        // Of each slot. Null while all objects are of the lane that its pages name.
  uint32_t epoch;       // The number of cycles that it has been swept for.
  uint16_t next_slot;   // A hint: where to look for a free one.
  uint8_t fullness;     // As its last sweep left it, in steps of 1 / Shelf::kGrades.
  bool has_old;         // Its last sweep left marked objects.
  bool has_holes;       // Unused slots have come back since.
  bool is_being_swept;  // Set under its shelf's lock.

  LaneId lane_of(size_t slot, PageEntry page) const {
    const LaneId* const table = __atomic_load_n(&lanes, __ATOMIC_ACQUIRE);
    return table != nullptr ? table[slot] : page.lane();
  }
};

// Every page has a record. A span is described by that of its first page, and may use the others as it likes.
struct alignas(kSpanRecordSize) Span {
  Span* next;
  Span* previous;
  uint32_t pages;
  Use use;
  bool zeroed;      // Known to hold only zeros when the page heap handed it out.
  bool huge_pages;  // Faults in it may take huge pages.
  bool is_moved;    // Its pages have come or gone behind the page heap's back, as by base::move_pages.

  // By `use`. Zero when the page heap hands it out.
  union {
    alignas(8) std::byte slab[40];  // malloc's Slab.
    ManagedSpan managed;
    uint64_t free_tables;  // Of a page with kSlotLanes, a bit for each.
  };

  size_t first_page() const { return this - arena.spans; }
  std::byte* start() const { return arena.at(first_page() << kPageShift); }
  size_t bytes() const { return size_t{pages} << kPageShift; }
};
static_assert(sizeof(Span) == kSpanRecordSize);

// A mark byte. Bytes rather than bits let markers run in parallel without atomic instructions: at worst, two scan
// the same object. A full cycle swaps the meaning of kEven and kOdd, which unmarks everything at no cost.
// Each value has a row in managed/mark_rules.h.
enum Mark : uint8_t {
  kFree = 0,
  kEven = 1,
  kOdd = 2,
  kYoung = kEven | kOdd,  // Allocated, and not marked since. It has both bits, so one test finds all that is unmarked.
  kFresh = 8,             // Born during this cycle, which neither frees nor traces it. Sweeping makes it young.
  // These two are unmarked as well, so a marker that reaches one marks it.
  kDying = 4 | kYoung,     // Unreachable, but a destructor may yet read it. Sweeping makes it young.
  kSuspect = 16 | kYoung,  // In the collector's graph of what may be dead. Sweeping leaves it for that to decide.
};

// Whether the cycle whose mark is `marked` has found the object alive.
constexpr bool survives(uint8_t mark, Mark marked) { return mark == marked || mark == kFresh; }

// A SpanLayout for the arena's real addresses, in the form that takes the marker the fewest instructions.
struct alignas(32) SlotLookup {
  uint64_t reciprocal;
  uint64_t size;
  uint64_t marks_stride;  // From one page to the next.
  uint8_t* marks;         // Of a span at page 0.

  TERN_INLINE size_t slot_at(size_t offset, size_t first_page) const {
    return ((offset - (first_page << kPageShift)) * reciprocal) >> SpanLayout::kReciprocalShift;
  }
};
extern constinit SlotLookup slot_lookups[kSizeClassCount];

TERN_INLINE uint8_t* marks_of(size_t first_page, SizeClass size_class) {
  return slot_lookups[size_class].marks + first_page * slot_lookups[size_class].marks_stride;
}

// A slot of a managed span, allocated or not. What is left at the end of a span reads as free slots.
struct Slot {
  uint8_t* mark = nullptr;  // Null if there is no such slot.
  std::byte* start = nullptr;
  uint32_t small_size = 0;  // Zero for a large object.
  PageEntry page{};

  explicit operator bool() const { return mark != nullptr; }
  size_t size() const { return small_size != 0 ? small_size : arena.spans[page.first_page].managed.object_size; }
  LaneId lane() const {
    return arena.spans[page.first_page].managed.lane_of(mark - marks_of(page.first_page, page.size_class), page);
  }
};

// The slot that holds `address`, which may be any word. Only sweeping frees a managed span, so the result holds
// while marking, or while the slot is reachable.
TERN_INLINE Slot find_slot(const void* address) {
  const size_t offset = arena.offset_of(address);
  if (offset >= arena.size) return {};
  const PageEntry page = page_entry(offset >> kPageShift);
  if ((page.flags & kManaged) == 0) return {};
  const SlotLookup& lookup = slot_lookups[page.size_class];
  const size_t index = lookup.slot_at(offset, page.first_page);
  return {marks_of(page.first_page, page.size_class) + index,
          arena.at((size_t{page.first_page} << kPageShift) + index * lookup.size), static_cast<uint32_t>(lookup.size),
          page};
}

}  // namespace tern::heap
