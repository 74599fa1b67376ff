// A share of malloc's spans, with a lock of its own. Threads are spread over the shards, and a span stays with the
// shard that got it from the page heap until it is empty. No span belongs to a thread, so none is lost with one.
//
// A thread frees slots of another shard (or of its own, if that is busy) without any lock:
//
//     freeing thread                          holder of the shard's lock
//     set the slots' bits                     take the whole inbox
//     add their number to `returned`          for each span: read its link, then swap `returned` with 0
//     if that was 0, push it on the inbox     add that to `available`
//
// Slots are handed out and spans given up by `available` alone. So a span cannot go away while a thread is between
// those steps, and it is in the inbox at most once. Any thread may empty any inbox, which is how memory that is freed
// to an idle thread comes back into use.
//
// Setting a bit releases the block to whoever takes it. What is read relaxed without the lock is a hint.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "malloc/slab.h"
#include "pages/walk_budget.h"
#include "tern/base/lock.h"
#include "tern/heap/page_heap.h"

namespace tern::heap {

class alignas(base::kCacheLine) Shard {
 public:
  // Each live thread has a shard to itself, up to this many.
  static constexpr size_t kMaxShards = 64;

  // For threads that have no cache.
  static Shard& first();
  // The one with the fewest threads. Calls to join, leave and lock_all must exclude each other.
  static Shard& join();
  void leave() { --threads_; }
  static void lock_all();
  static void unlock_all();

  // Fills the end of `out` with blocks, in address order, and returns how many. Zero if memory has run out.
  size_t take_blocks(SizeClass size_class, std::span<void*> out);
  void* take_block(SizeClass size_class) {
    void* block = nullptr;
    take_blocks(size_class, {&block, 1});
    return block;
  }
  // The blocks may be of any shard. Never waits for a shard's lock.
  void free_blocks(SizeClass size_class, std::span<void* const> blocks);

  // A span of at least `pages`, whose block starts at a multiple of `alignment`. Null if memory has run out.
  Span* take_large(size_t pages, size_t alignment, Source source);
  void free_large(Span& span);

  // Empties the inbox of each shard that is not busy, and gives its empty spans to the page heap. True if any went.
  static bool tidy_all();
  // The same for this one.
  bool try_tidy();

  // Whether the stocks, the spares and the inbox agree with their spans. Takes the lock, and walks them all.
  bool is_valid();

 private:
  class Hold;

  // The spans of one class that have free slots, oldest first: the others get time to empty.
  struct Stock {
    Span* head = nullptr;
    Span* tail = nullptr;
    size_t available = 0;

    void append(Span& span);
    void remove(Span& span);
  };

  // For all shards together, except that each may have the minimum.
  static constexpr size_t kMaxSparePages = (size_t{8} << 20) / kPageSize;
  static constexpr size_t kMinSparePages = (size_t{1} << 20) / kPageSize;
  static constexpr size_t spare_list_of(size_t pages) { return small_class_of(pages * kMallocAlignment); }

  uint8_t index() const;
  void send(Span& span, size_t slots);
  size_t borrow(SizeClass size_class, std::span<void*> out, size_t min_surplus_bytes);

  // The rest need the lock.
  size_t take_from_stock(SizeClass size_class, std::span<void*> out);
  void add_span(Span& span, SizeClass size_class);
  void credit(Span& span, size_t slots);
  void collect_inbox();
  Span* take_spare(size_t min_pages, size_t max_pages);
  Span* take_resident(size_t min_pages, size_t max_pages);
  Span* take_from_page_heap(size_t pages, Source source);
  void retire(Span& span);
  void give_to_page_heap(Span& span);
  bool tidy();
  bool owns(Span* span) const;
  bool stock_is_valid(SizeClass size_class) const;
  bool spares_are_valid() const;
  bool inbox_is_valid() const;
  bool lists_are_valid() const;

  base::Lock lock_;
  uint32_t threads_ = 0;
  size_t traffic_pages_ = 0;  // To and from the page heap, since the scavenger last heard.
  size_t spare_pages_ = 0;
  Stock stocks_[kSizeClassCount];
  Span* spares_[kSizeClassCount] = {};  // Empty spans by length, kept to spare the page heap's lock.
  WalkBudget walk_budget_;

  alignas(base::kCacheLine) std::atomic<Span*> inbox_{nullptr};
  std::atomic<size_t> inbox_pages_{0};
};

}  // namespace tern::heap
