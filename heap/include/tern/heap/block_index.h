// Numbers the allocated blocks of the arena, managed and malloc's, in address order.
// Only for a copy of the process, where nothing runs: it takes no lock, and discards pages. It costs 1/80 of the heap.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/stack_table.h"
#include "tern/heap/malloc_link.h"
#include "tern/heap/span.h"

namespace tern::heap {

class BlockIndex {
 public:
  struct Block {
    std::byte* start = nullptr;  // Null if there is none.
    size_t size = 0;
    LaneId lane = LaneId::none;               // None for malloc's.
    uint8_t flags = 0;                        // Of its pages.
    const base::StackRecord* site = nullptr;  // Of a sampled block of malloc's.
    double weight = 0;                        // How many that stands for.
  };

  // `malloc` is null under another allocator.
  explicit BlockIndex(const MallocLink* malloc);

  size_t size() const { return size_; }

  // The allocated block that holds `address`, which may be any word.
  Block find(const void* address) const;

  size_t number_of(const Block& block) const {
    const size_t granule = arena.offset_of(block.start) / kGranule;
    return before_[granule / 64] + std::popcount(starts_[granule / 64] & ((uint64_t{1} << granule % 64) - 1));
  }

  // In order. Managed pages are discarded as they are passed, so that the process need not copy them to write.
  template <typename Visit>
  void consume(Visit visit) const {
    size_t kept_from = 0;
    for (size_t word = 0; word < starts_.size(); ++word) {
      const size_t offset = word * 64 * kGranule;
      if (offset - kept_from == kDiscardStep) {
        discard_pages(kept_from, offset, true);
        kept_from = offset;
      }
      for (uint64_t left = starts_[word]; left != 0; left &= left - 1) {
        // The granule's last byte, since a block may start in the middle of it.
        visit(find(arena.at(offset + (std::countr_zero(left) + 1) * kGranule - 1)));
      }
    }
    discard_pages(kept_from, arena.size, true);
  }

 private:
  static constexpr size_t kGranule = 16;  // No two blocks start in one.
  static constexpr size_t kDiscardStep = base::kHugePageSize;

  void set(const void* start, bool allocated);
  void add_managed(size_t first_page, PageEntry page);
  void add_malloc(size_t first_page, PageEntry page);
  void discard_pages(size_t from, size_t to, bool managed_too) const;

  std::span<uint64_t> starts_;  // A bit for each granule.
  uint32_t* before_;            // For each word of those, the bits in the earlier ones.
  uint32_t* large_owners_;      // For each page of a large malloc block, which has no entries, its first page plus one.
  size_t size_ = 0;
};

}  // namespace tern::heap
