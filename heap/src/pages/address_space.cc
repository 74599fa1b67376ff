#include "pages/address_space.h"

#include <algorithm>

#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"
#include "tern/heap/span.h"

namespace tern::heap {

// Until it is reserved, the arena lies where no address does.
constinit Arena arena{.base = base::kFarFromAnyAddress};
RunTag* run_tags = nullptr;
uint8_t* pages_used_in_chunk = nullptr;

namespace {

constexpr size_t kGiB = size_t{1} << 30;
constexpr size_t kGrowthStep = size_t{8} << 20;

// The heap itself, or one of the tables that grow with it.
struct Table {
  size_t granule;
  size_t entry_size;
  std::byte* start = nullptr;

  size_t used_by(size_t heap_bytes) const { return heap_bytes / granule * entry_size; }
  // With a page for vector reads past the end.
  size_t mapped_for(size_t heap_bytes) const {
    return base::align_up(used_by(heap_bytes), base::kOsPageSize) + base::kOsPageSize;
  }
};
enum TableName : uint8_t { kHeap, kCards, kPageEntries, kSpanRecords, kRunTags, kChunks };
constinit Table tables[] = {{1, 1},
                            {kCardSize, 1},
                            {kPageSize, sizeof(PageEntry)},
                            {kPageSize, sizeof(Span)},
                            {kPageSize, sizeof(RunTag)},
                            {kChunkPages * kPageSize, 1}};

size_t reserved = 0;
size_t largest_block = 0;

// Conservative tracing takes any word in the range for a pointer. Here no small integer looks like one, and no UTF-8
// text either, because the fifth byte is above 0xf7 for the first tens of gigabytes.
const void* choose_address() {
  static_assert(base::kAddressBits >= 47);
  const uint64_t random = base::random_seed();
  const uintptr_t high_bytes = (0x20 + (random >> 32) % 0x30) << 40 | uintptr_t{0xf8} << 32;
  return reinterpret_cast<const void*>(high_bytes | base::align_down(random % kGiB, kGrowthStep));
}

bool reserve_arena() {
  largest_block = base::physical_memory_bytes();
  // Several times the memory, since objects never move and holes take address space. Under `ulimit -v`, half.
  const size_t wanted = std::clamp(8 * largest_block, 64 * kGiB, 4096 * kGiB);
  size_t size = base::align_down(std::min(wanted, base::address_space_limit() / 2), kGrowthStep);
  for (; size > 0; size = base::align_down(size / 2, kGrowthStep)) {
    size_t total = 0;
    for (const Table& table : tables) total += table.mapped_for(size);
    std::byte* cursor = base::reserve(total, base::kHugePageSize, choose_address());
    if (cursor == nullptr) continue;
    // The page heap asks for huge pages where they pay. Left to itself, the kernel would refill released ranges.
    base::allow_huge_pages(cursor, total, false);
    for (Table& table : tables) {
      table.start = cursor;
      cursor += table.mapped_for(size);
    }
    arena.cards = reinterpret_cast<uint8_t*>(tables[kCards].start);
    arena.pages = reinterpret_cast<PageEntry*>(tables[kPageEntries].start);
    arena.spans = reinterpret_cast<Span*>(tables[kSpanRecords].start);
    run_tags = reinterpret_cast<RunTag*>(tables[kRunTags].start);
    pages_used_in_chunk = reinterpret_cast<uint8_t*>(tables[kChunks].start);
    base::store_release(arena.base, reinterpret_cast<uintptr_t>(tables[kHeap].start));
    reserved = size;
    return true;
  }
  return false;
}

}  // namespace

void discard_tables(size_t first_page, size_t pages) {
  for (const TableName name : {kCards, kPageEntries, kSpanRecords}) {
    const Table& table = tables[name];
    const size_t from = base::align_up(table.used_by(first_page << kPageShift), base::kOsPageSize);
    const size_t to = base::align_down(table.used_by((first_page + pages) << kPageShift), base::kOsPageSize);
    if (from < to) base::discard(table.start + from, to - from);
  }
}

bool grow_arena(size_t bytes) {
  if (reserved == 0 && !reserve_arena()) return false;
  if (bytes > largest_block || bytes > reserved - arena.size) return false;
  const size_t size = base::align_up(arena.size + bytes, kGrowthStep);
  for (const Table& table : tables) {
    const size_t from = base::align_down(table.used_by(arena.size), base::kOsPageSize);
    if (!base::commit(table.start + from, table.mapped_for(size) - from)) return false;
  }
  base::store_release(arena.size, size);
  base::store_release(arena.words, size / sizeof(void*));
  return true;
}

}  // namespace tern::heap
