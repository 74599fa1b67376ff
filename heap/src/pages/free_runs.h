// A set of free runs of pages that merges neighbours and finds a close fit, both in constant time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "pages/address_space.h"
#include "tern/base/fatal.h"
#include "tern/heap/span.h"

namespace tern::heap {

class FreeRuns {
 public:
  // `id` tells this set's runs from those of others, with which they do not merge.
  explicit constexpr FreeRuns(uint8_t id) : id_(id) {}

  size_t pages() const { return base::load_relaxed(pages_); }

  // The length of this set's run that starts (or ends) at `page`, or zero. `page` borders on a page that is not in it.
  size_t run_at(size_t page) const { return run_tags[page].set == id_ ? run_tags[page].pages : 0; }

  void insert(size_t first, size_t count) {
    TERN_ASSERT(run_tags[first].pages == 0 && run_tags[first + count - 1].pages == 0);
    if (const size_t after = run_at(first + count)) {
      unlink(arena.spans[first + count]);
      count += after;
    }
    if (const size_t before = run_at(first - 1)) {
      first -= before;
      count += before;
      unlink(arena.spans[first]);
    }
    link(first, count);
    TERN_ASSERT(is_valid_run(&arena.spans[first]));
  }

  // Removes `count` pages from `first` on, which lie within `run`.
  void remove(Span& run, size_t first, size_t count) {
    const size_t run_first = run.first_page();
    const size_t run_end = run_first + run.pages;
    unlink(run);
    if (first > run_first) link(run_first, first - run_first);
    if (first + count < run_end) link(first + count, run_end - first - count);
  }

  // A run of at least `count` pages, from the smallest bin that has one. Null if there is none.
  Span* find(size_t count) const {
    size_t bin = bin_of(count);
    int tries = kTriesInOwnBin;
    for (Span* run = bins_[bin]; run != nullptr && tries-- > 0; run = run->next) {
      if (run->pages >= count) return run;
    }
    for (++bin; bin < kBins; bin = base::align_up(bin + 1, 64)) {
      if (const uint64_t filled = filled_[bin / 64] >> (bin % 64)) return bins_[bin + std::countr_zero(filled)];
    }
    return nullptr;
  }

  Span* largest() const {
    for (size_t word = kBins / 64; word-- > 0;) {
      if (filled_[word] != 0) return bins_[word * 64 + std::bit_width(filled_[word]) - 1];
    }
    return nullptr;
  }

  // Whether the run is tagged, linked, and merged with its neighbours. In constant time.
  bool is_valid_run(const Span* run) const;
  // Walks every run, and the tags of the whole arena.
  bool is_valid() const;

 private:
  static constexpr size_t kExactBins = 128;
  static constexpr size_t kBins = 320;
  static constexpr int kTriesInOwnBin = 16;  // Bounds the search among runs that may be too short.

  // One bin for each length up to kExactBins, then eight to a doubling.
  static size_t bin_of(size_t count) {
    if (count < kExactBins) return count;
    const size_t step = std::bit_width(count) - 4;
    return kExactBins + 8 * (step - 4) + (count >> step) - 8;
  }

  void link(size_t first, size_t count) {
    Span& run = arena.spans[first];
    const size_t bin = bin_of(count);
    run.pages = count;
    run.previous = nullptr;
    run.next = bins_[bin];
    if (run.next != nullptr) run.next->previous = &run;
    bins_[bin] = &run;
    filled_[bin / 64] |= uint64_t{1} << (bin % 64);
    run_tags[first] = run_tags[first + count - 1] = {id_, static_cast<uint32_t>(count)};
    base::store_release(pages_, pages_ + count);
  }

  void unlink(Span& run) {
    TERN_ASSERT(is_valid_run(&run));
    const size_t bin = bin_of(run.pages);
    (run.previous != nullptr ? run.previous->next : bins_[bin]) = run.next;
    if (run.next != nullptr) run.next->previous = run.previous;
    if (bins_[bin] == nullptr) filled_[bin / 64] &= ~(uint64_t{1} << (bin % 64));
    run_tags[run.first_page()] = run_tags[run.first_page() + run.pages - 1] = {};
    base::store_release(pages_, pages_ - run.pages);
  }

  uint8_t id_;
  size_t pages_ = 0;
  uint64_t filled_[kBins / 64] = {};
  Span* bins_[kBins] = {};
};

}  // namespace tern::heap
