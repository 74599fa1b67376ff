// Traces the heap, conservatively: every aligned word that points into an allocated slot marks it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mark/work_pool.h"
#include "tern/base/word_filter.h"
#include "tern/heap/span.h"

namespace tern::gc {

// What the markers of the current cycle have done.
struct alignas(base::kCacheLine) MarkTotals {
  std::atomic<int64_t> marked{0};
  std::atomic<int64_t> heap_scanned{0};
  std::atomic<int64_t> stacks_scanned{0};
  std::atomic<int64_t> unmanaged_scanned{0};
  std::atomic<int64_t> threads_scanned{0};
  std::atomic<base::Nanos> parked_time{0};  // Spent on the stacks of parked goroutines.

  // Claiming a thread and unwinding its stack take about as long as scanning a page.
  int64_t root_work() const {
    return stacks_scanned + unmanaged_scanned + threads_scanned * int64_t{base::kOsPageSize};
  }
  int64_t work() const { return heap_scanned + root_work(); }
};
inline constinit MarkTotals mark_totals;

// Long tasks are done a step at a time. Each step queues the next one first, where another marker may take it.
enum class Job : uint8_t {
  none,
  piece,   // Scan a large object from this address on.
  cards,   // Scan the arena's cards from this offset on.
  stacks,  // Scan the parked stacks from this index on.
};

// Used by one thread at a time.
class Marker {
 public:
  static Marker& create();

  // Lets the caller add work. Until finish(), marking cannot end.
  void join();
  // Gives all work back to the pool, and reports.
  void finish();

  // `address` is in the arena.
  TERN_INLINE void add(uintptr_t address) {
    make_room(1);
    stack_[size_++] = address;
  }
  void add(Job job, uintptr_t argument) { add(Work{static_cast<uint8_t>(job)} << kJobShift | argument); }
  // Adds the words of part of a managed object.
  void scan(const std::byte* start, size_t size);

  // Marks until about `budget` bytes are scanned or no work is left anywhere. Returns the bytes scanned, which is less
  // than the budget only if work ran out.
  int64_t drain(int64_t budget);

  // While finishing: drains all work, and shares nothing.
  void drain_privately();
  // Where work that overflows goes from now on: to the pool, or to a list of its own.
  void keep_work_private(bool keep) { private_ = keep; }

  Marker* next = nullptr;  // For a Recycler.

 private:
  static constexpr int kJobShift = 56;
  static_assert(kJobShift >= base::kAddressBits);
  // Objects are marked this many at a time, so that their cache misses overlap.
  static constexpr size_t kBatch = 128;
  // With no more than this many in hand, there are no misses to overlap.
  static constexpr size_t kFew = 3;
  // Larger objects are scanned as jobs.
  static constexpr size_t kMaxInlineScan = 1024;
  static constexpr size_t kPieceSize = 8192;
  static constexpr size_t kMaxReady = std::max(kBatch, kFew + kMaxInlineScan / sizeof(Work));
  static constexpr size_t kCapacity = 2 * kMaxReady * kMaxInlineScan / sizeof(Work);

  struct Target;

  TERN_INLINE void make_room(size_t items) {
    while (size_ + items > kCapacity) [[unlikely]] {
      give_away(WorkBlock::kCapacity);
    }
  }
  void give_away(size_t count);
  bool refill();
  void run_job(Work work);
  void report();
  void step(heap::Mark marked);
  void mark_batch(heap::Mark marked);
  void follow_chain(heap::Mark marked);
  void scan_pieces(std::span<const base::Piece> pieces, size_t bytes);
  void scan_ready();
  void add_big(base::Piece object);

  size_t size_ = 0;
  size_t ready_count_ = 0;
  int64_t marked_ = 0;
  int64_t scanned_ = 0;
  int64_t effort_ = 0;  // Bytes scanned, plus a charge for work that scans nothing.
  bool holds_work_ = false;
  bool private_ = false;
  WorkBlock* overflow_ = nullptr;
  size_t ready_bytes_ = 0;
  base::Piece ready_[kMaxReady + 1];  // Marked and prefetched, to be scanned in the next step.
  Work stack_[kCapacity + base::WordFilter::kSpareWords];
};

}  // namespace tern::gc
