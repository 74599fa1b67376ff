// A thread's free blocks: a stack of pointers for each size class. malloc pops and free pushes, whichever thread
// allocated the block. Blocks move between a stack and the shards many at a time.
//
// Another thread may raid the cache of one that has gone idle, though the inline paths have no lock and no flag:
//
//     raider                                  owner, on a slow path
//     state = raiding; close every bin        busy = true
//     fence all threads                       if raiding, do without the cache
//     unless busy, take blocks                if raided, reopen the bins
//     state = raided                          busy = false
//
// A closed bin fails both inline paths. After the fence, the owner can be past that test in one inline call at most,
// which touches only the top block of one stack or the place above it. So the raider leaves each top block.
// An owner that was busy is not waited for, and keeps its blocks until a slow call has reopened its bins.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "malloc/slab.h"
#include "tern/base/internal/arch.h"
#include "tern/base/lifeline.h"
#include "tern/base/lock.h"
#include "tern/heap/malloc_link.h"

namespace tern::heap {

class Shard;

// A stack that grows down.
//
// One multiplication tells whether an offset in a span is that of a slot. `divisor` is a little over 2^64 / size, so
// slot k wraps round to k times a small step, and any offset within a slot to at least `divisor`. What is left at the
// end of a span comes after the last slot's step, which is where `bound` lies.
struct alignas(kBinSize) Bin {
  void** top = nullptr;
  void** empty = nullptr;  // Null while closed.
  uint64_t divisor = 0;
  uint32_t bound = 0;  // Zero while closed.
  uint32_t full = 0;   // The low half of that address, which is enough to compare: the bin has no room for more.

  TERN_INLINE static uint32_t low_half(void** place) {
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(place));
  }

  TERN_INLINE bool is_full_at(void** place) const { return low_half(place) == full; }
  TERN_INLINE bool starts_slot(uint32_t offset) const { return offset * divisor < bound; }
};
static_assert(sizeof(Bin) == kBinSize);

// Where the bin is for each multiple of the alignment. One table for all small sizes leaves no branch to mispredict.
struct BinOffsets {
  uint16_t by_size[kMaxSmallSize / kMallocAlignment + 1];
};
extern const BinOffsets kBinOffsets;

class BlockCache {
 public:
  // Has every bin closed for good.
  static BlockCache closed;

  // By the thread that it is for. Null if memory has run out.
  static BlockCache* create();
  void destroy();

  // A thread that gets its cache in its last round of key destructors never destroys it. This looks at the `count`
  // caches that have gone longest without a look, and destroys those whose threads have ended.
  static void destroy_orphans(size_t count);

  static bool any_exists();

  // Frees what other threads' caches hold: all of them, or those that have had no slow call since the last raid.
  enum class Victims : uint8_t { idle, all };
  static void raid(Victims victims);

  // See MallocLink.
  static void for_each_cached(void (*visit)(const void* block, void* argument), void* argument);

  // For fork.
  static void lock_registry();
  static void unlock_registry();
  // In a forked child, with the registry locked. The caches of the threads that it lacks may be in any state.
  static void forget_all_but(BlockCache& own);

  TERN_INLINE bool try_allocate(size_t size, void*& block) {
    if (size > kMaxSmallSize) [[unlikely]] {
      return false;
    }
    Bin& bin = bin_at(kBinOffsets.by_size[(size + kMallocAlignment - 1) / kMallocAlignment]);
    void** const top = bin.top;
    if (top >= bin.empty) [[unlikely]] {
      return false;
    }
    if (!try_count(size)) [[unlikely]] {
      return false;
    }
    block = *top;
    bin.top = top + 1;
    return true;
  }

  // Null for anything but the start of a small block, and while the bins are closed.
  TERN_INLINE const PageEntry* page_of_small(const void* block) {
    const size_t offset = arena.offset_of(block);
    if (offset >= arena.size) [[unlikely]] {
      return nullptr;
    }
    const PageEntry& page = arena.pages[offset >> kPageShift];
    if (page.flags != kMalloc) [[unlikely]] {
      return nullptr;
    }
    if (!bin_of(page).starts_slot(offset - (page.first_page << kPageShift))) [[unlikely]] {
      return nullptr;
    }
    return &page;
  }

  // False for anything but the start of a small block, and for the block that was freed last. With `has_collector`,
  // also for a block that concerns the collector.
  TERN_INLINE bool try_free(void* block, bool has_collector) {
    const PageEntry* const page = page_of_small(block);
    if (page == nullptr) [[unlikely]] {
      return false;
    }
    Bin& bin = bin_of(*page);
    void** const top = bin.top;
    if (bin.is_full_at(top)) [[unlikely]] {
      return false;
    }
    if (*top == block) [[unlikely]] {
      return false;
    }
    if (has_collector && concerns_collector(arena.offset_of(block), kBlockClasses[page->size_class].size))
        [[unlikely]] {
      return false;
    }
    top[-1] = block;
    bin.top = top - 1;
    return true;
  }

  // The cache also keeps the large block that was freed last, for a buffer that comes and goes. These two make no call.
  TERN_INLINE bool try_allocate_large(size_t size, void*& block) {
    if (size <= kMaxSmallSize || base::load_relaxed(kept_) == nullptr || !try_count_call()) return false;
    const Claim claim(*this, Claim::kOnlyIfOpen);
    if (!claim || !kept_suits(((size - 1) >> kPageShift) + 1) || !try_count(size)) return false;
    block = take_kept_block();
    return true;
  }
  // `span` holds a block that is allocated, and needs nothing else done when it is freed.
  TERN_INLINE bool try_free_large(Span& span) {
    if (this == &closed) return false;
    const Claim claim(*this, Claim::kOnlyIfOpen);
    if (!claim || kept_ != nullptr || !can_keep(span)) return false;
    mark_large_free(span);
    base::store_release(kept_, &span);
    return true;
  }

  // The rest is for the owner, and not for the closed cache.

  Shard& shard() const { return *shard_; }

  // Counts a slow call. True when it is time to look at the clock.
  TERN_INLINE bool chores_due() {
    base::store_release(slow_calls_, slow_calls_ + 1);
    return slow_calls_ % kSlowCallsPerChore == 0;
  }

  // Takes an allocation that the inline path refused off the count. True if that has run out.
  TERN_INLINE bool charge(size_t size, const MallocSampler& sampler) {
    if (const uint32_t changes = sampler.rate_changes; changes != rate_changes_ && until_sample_ <= INT32_MAX)
        [[unlikely]] {
      rate_changes_ = changes;
      until_sample_ = sampler.distance();
    }
    return (until_sample_ -= static_cast<int64_t>(size)) < 0;
  }
  void restart_count(int32_t bytes) { until_sample_ = bytes; }
  void suspend_count() { until_sample_ = INT64_MAX; }

  // Null if memory has run out.
  void* allocate(SizeClass size_class);
  void free(SizeClass size_class, void* block);
  void flush();

  // Null unless the kept block suits.
  TERN_INLINE void* reuse_large(size_t pages) {
    const Claim claim(*this);
    return claim && kept_suits(pages) ? take_kept_block() : nullptr;
  }
  // Returns the span that must go to a shard instead: the one before, this one, or null.
  TERN_INLINE Span* keep_large(Span& span) {
    const Claim claim(*this);
    if (!claim || !can_keep(span)) return &span;
    Span* const before = take_kept();
    base::store_release(kept_, &span);
    return before;
  }
  void flush_large();

  // Whether each stack is within its bounds, and lists only slots of its class that no shard has.
  bool is_valid();

 private:
  enum State : uint8_t { kOpen, kRaiding, kRaided };
  // Above this, filling a block costs far more than getting it.
  static constexpr size_t kMaxKeptPages = (size_t{4} << 20) / kPageSize;
  static constexpr size_t kMaxExcessShare = 8;        // What a size class may waste, too.
  static constexpr uint32_t kSlowCallsPerChore = 64;  // Reading the clock costs about as much as one of them.

  // The owner's side of the protocol. False while a raid is under way.
  class Claim {
   public:
    static constexpr bool kOnlyIfOpen = true;

    TERN_INLINE explicit Claim(BlockCache& cache, bool only_if_open = false) : cache_(cache) {
      cache_.busy_.store(true, std::memory_order_relaxed);
      base::compiler_fence();
      const State state = cache_.state_.load(std::memory_order_acquire);
      if (state == kRaided && !only_if_open) [[unlikely]] {
        cache_.open();
      }
      granted_ = only_if_open ? state == kOpen : state != kRaiding;
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    TERN_INLINE ~Claim() { cache_.busy_.store(false, std::memory_order_release); }

    explicit operator bool() const { return granted_; }

   private:
    BlockCache& cache_;
    bool granted_;
  };

  TERN_INLINE Bin& bin_at(size_t offset) {
    return *reinterpret_cast<Bin*>(reinterpret_cast<std::byte*>(bins_) + offset);
  }
  TERN_INLINE Bin& bin_of(const PageEntry& page) { return bin_at(static_cast<size_t>(page.bin())); }
  // Large blocks may be all that a program allocates, so they too must show that it is busy and lead to chores.
  TERN_INLINE bool try_count_call() { return (slow_calls_ + 1) % kSlowCallsPerChore != 0 && !chores_due(); }
  // False if the block is to be sampled.
  TERN_INLINE bool try_count(size_t size) {
    // Relaxed: only the slow path follows the pointer.
    if (tern_malloc_link.sampler.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
      if (until_sample_ < static_cast<int64_t>(size)) return false;
      until_sample_ -= static_cast<int64_t>(size);
    }
    return true;
  }
  TERN_INLINE static bool can_keep(Span& span) {
    return span.pages <= kMaxKeptPages && slab_of(span).skipped_pages == 0;
  }
  TERN_INLINE bool kept_suits(size_t pages) const {
    return kept_ != nullptr && kept_->pages - pages <= pages / kMaxExcessShare;
  }
  TERN_INLINE void* take_kept_block() {
    Span& span = *take_kept();
    slab_of(span).allocated = true;
    return span.start();
  }
  TERN_INLINE Span* take_kept() {
    Span* const span = kept_;
    base::store_release<Span*>(kept_, nullptr);
    return span;
  }
  void** stack_end(SizeClass size_class);
  size_t deepen(SizeClass size_class);
  bool keeps_going(SizeClass size_class, int direction);
  bool stack_is_valid(SizeClass size_class);
  void open();
  void close();
  void unlist() TERN_REQUIRES(registry_lock);
  void discard();
  bool has_been_idle() TERN_REQUIRES(registry_lock);
  std::span<void* const> raidable(SizeClass size_class);

  Bin bins_[kSizeClassCount];
  int64_t until_sample_ = 0;
  uint32_t rate_changes_ = 0;
  uint32_t slow_calls_ = 0;
  std::atomic<bool> busy_{false};
  std::atomic<State> state_{kOpen};
  Shard* shard_ = nullptr;
  Span* kept_ = nullptr;
  int8_t streaks_[kSizeClassCount] = {};  // Refills in a row, or minus the flushes.

  static base::Lock registry_lock;
  static BlockCache* registry TERN_GUARDED_BY(registry_lock);
  static BlockCache* next_to_check TERN_GUARDED_BY(registry_lock);
  base::Lifeline lifeline_;
  BlockCache* next_ TERN_GUARDED_BY(registry_lock) = nullptr;
  BlockCache* previous_ TERN_GUARDED_BY(registry_lock) = nullptr;
  uint32_t slow_calls_seen_ TERN_GUARDED_BY(registry_lock) = 0;
  bool chosen_ TERN_GUARDED_BY(registry_lock) = false;
  uint16_t taken_[kSizeClassCount] = {};  // From the bottom of each stack, by the last raid.

  // The stacks follow.
};

struct MallocThread {
  BlockCache* cache = &BlockCache::closed;
  uint32_t uncached_frees = 0;
  bool exited = false;
  bool forking = false;
};
TERN_THREAD_LOCAL(MallocThread, tern_malloc_thread, malloc_thread)

TERN_INLINE BlockCache& own_block_cache() {
  return *malloc_thread().load<BlockCache*, offsetof(MallocThread, cache)>();
}

}  // namespace tern::heap
