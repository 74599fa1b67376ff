#include "accounting/residency.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "arena_tables.h"
#include "loaded_files.h"
#include "malloc_link.h"
#include "tern/base/fault_safe.h"
#include "tern/base/internal/bits.h"
#include "tern/base/mappings.h"
#include "tern/base/process.h"

namespace tern::agent {
namespace {

// Each heap of a glibc arena but the first starts at a multiple of this.
constexpr uintptr_t kGlibcHeapSize = uintptr_t{64} << 20;
// A thread's stack lies just above an inaccessible mapping of at most this size.
constexpr uintptr_t kLargestGuard = uintptr_t{64} << 10;

using Account = int64_t Residency::*;

struct Range {
  uintptr_t start;
  uintptr_t end;
  Account account;
};

// What is known by its address.
std::vector<Range> known_ranges() {
  std::vector<base::OwnMapping> own(base::list_own_mappings({}));
  own.resize(std::min(base::list_own_mappings(own), own.size()));
  std::vector<Range> ranges;
  ranges.reserve(own.size());
  for (const auto& [start, size, holds_stacks] : own) {
    ranges.push_back({start, start + size, holds_stacks ? &Residency::stacks : &Residency::tables});
  }

  const auto add_pages = [&](uintptr_t start, size_t size, Account account) {
    ranges.push_back(
        {base::align_down(start, base::kOsPageSize), base::align_up(start + size, base::kOsPageSize), account});
  };
  const heap::Arena& arena = is_preloaded ? *malloc_link()->arena : heap::arena;
  if (const size_t size = base::load_relaxed(arena.size); size != 0) {
    add_pages(arena.base, size, &Residency::heap);
    for (const auto table : arena_tables(arena, size)) {
      add_pages(reinterpret_cast<uintptr_t>(table.data()), table.size(), &Residency::tables);
    }
  }
  for (const LoadedFile& file : loaded_files()) {
    for (const LoadedFile::Segment& segment : file.segments) {
      if (segment.is_writable) add_pages(segment.start, segment.end - segment.start, &Residency::globals);
    }
  }
  std::ranges::sort(ranges, {}, &Range::start);
  return ranges;
}

// How much glibc's malloc has mapped at `start`, going by the header that it would have written there. mallinfo2 is
// no help: it counts pages that were given back, and walks every free list with the arena locked.
size_t glibc_mapping_at(uintptr_t start) {
  constexpr uintptr_t kIsMapped = 2;
  std::array<uintptr_t, 4> words{};
  const std::span<const std::byte> header(reinterpret_cast<const std::byte*>(start), sizeof words);
  base::read_fault_safely({&header, 1}, reinterpret_cast<std::byte*>(words.data()));
  // One large block: no padding, then the size with its flag.
  if (words[0] == 0 && words[1] % base::kOsPageSize == kIsMapped) return words[1] - kIsMapped;
  // A heap: its arena, the heap before, the size in use, and the size that is writable.
  const bool is_heap = start % kGlibcHeapSize == 0 && words[0] != 0 && words[0] % kGlibcHeapSize < base::kOsPageSize &&
                       words[2] <= words[3] && words[3] <= kGlibcHeapSize && words[3] % base::kOsPageSize == 0;
  return is_heap ? words[3] : 0;
}

class Counter {
 public:
  Counter() {
    for (const Range& range : known_) add(range);
  }

  const Residency& total() const { return total_; }

  // In address order.
  void add(const base::KernelMapping& mapping) {
    const auto& [start, end, permissions, is_anonymous, name] = mapping;
    if (permissions == "---p" && end - start <= kLargestGuard) guard_end_ = end;
    if (permissions != "rw-p" || !is_anonymous) return;
    if (name == "[heap]") return add(Range{start, end, &Residency::glibc_malloc});
    add_unnamed(start, end, start == guard_end_ || name == "[stack]");
  }

 private:
  void add(const Range& range) {
    total_.*range.account += static_cast<int64_t>(base::resident_bytes_in(range.start, range.end - range.start));
  }

  // The kernel merges neighbours, so one of its mappings may hold several of ours and of glibc's.
  void add_unnamed(uintptr_t start, uintptr_t end, bool above_guard) {
    for (auto known = std::ranges::upper_bound(known_, start, {}, &Range::end); start < end; above_guard = false) {
      const uintptr_t gap_end = known == known_.end() ? end : std::clamp(known->start, start, end);
      if (start < gap_end) add_gap(start, gap_end, above_guard);
      start = known == known_.end() ? end : std::max(start, known++->end);
    }
  }

  void add_gap(uintptr_t start, uintptr_t end, bool above_guard) {
    if (above_guard) return add(Range{start, end, &Residency::stacks});
    // After a miss only a heap can be found, and only the next is tried: a sanitizer maps terabytes.
    for (bool missed = false; start < end;) {
      const size_t size = glibc_mapping_at(start);
      if (size != 0 && size <= end - start) {
        add(Range{start, start + size, &Residency::glibc_malloc});
        start += size;
        missed = false;
      } else if (std::exchange(missed, true)) {
        return;
      } else {
        start = base::align_up(start + 1, kGlibcHeapSize);
      }
    }
  }

  const std::vector<Range> known_ = known_ranges();
  Residency total_;
  uintptr_t guard_end_ = 0;
};

}  // namespace

Residency count_resident_pages() {
  Counter counter;
  base::for_each_mapping(
      [](const base::KernelMapping& mapping, void* self) { static_cast<Counter*>(self)->add(mapping); }, &counter);
  return counter.total();
}

}  // namespace tern::agent
