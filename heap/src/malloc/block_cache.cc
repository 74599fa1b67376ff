#include "malloc/block_cache.h"

#include <algorithm>
#include <utility>

#include "malloc/shard.h"
#include "tern/base/fatal.h"

TERN_DEFINE_THREAD_LOCAL(tern::heap::MallocThread, tern_malloc_thread)

namespace tern::heap {
namespace {

// A stack starts this shallow, and doubles each time that it runs empty or full.
constexpr size_t kFirstDepthShare = 16;
// A raid interrupts every running thread, which less than this is not worth.
constexpr size_t kMinRaidBytes = size_t{256} << 10;
constexpr size_t kCacheBytes = sizeof(BlockCache) + (kBlockClasses.back().cache_end + 1) * sizeof(void*);

template <typename Visit>
void for_each_class(Visit visit) {
  for (SizeClass size_class = 0; size_class < kSizeClassCount; ++size_class) {
    if (kBlockClasses[size_class].size != 0) visit(size_class);
  }
}

}  // namespace

constinit const BinOffsets kBinOffsets = [] {
  BinOffsets offsets{};
  for (size_t i = 0; i < std::size(offsets.by_size); ++i) {
    offsets.by_size[i] = block_class_of(i * kMallocAlignment) * kBinSize;
  }
  return offsets;
}();

constinit BlockCache BlockCache::closed;
constinit base::Lock BlockCache::registry_lock;
constinit BlockCache* BlockCache::registry = nullptr;
constinit BlockCache* BlockCache::next_to_check = nullptr;

void** BlockCache::stack_end(SizeClass size_class) {
  return reinterpret_cast<void**>(this + 1) + kBlockClasses[size_class].cache_end;
}

BlockCache* BlockCache::create() {
  // Each new cache may become an orphan, so orphans stay a small share of all.
  constexpr size_t kChecksPerCache = 4;
  destroy_orphans(kChecksPerCache);
  const Span* span = allocate_span(base::align_up(kCacheBytes, kPageSize) / kPageSize, Use::malloc, Source::fresh);
  if (span == nullptr) return nullptr;
  auto* cache = new (span->start()) BlockCache;
  for_each_class([&](SizeClass size_class) {
    void** const end = cache->stack_end(size_class);
    if (!span->zeroed) *end = nullptr;  // Fresh pages stay untouched until their classes are used.
    Bin& bin = cache->bins_[size_class];
    bin.top = end;
    bin.full = Bin::low_half(end - std::max<size_t>(kBlockClasses[size_class].cache_capacity / kFirstDepthShare, 1));
    bin.divisor = ~uint64_t{0} / kBlockClasses[size_class].size + 2;  // Not 1, or a power of two would have no step.
  });
  cache->open();
  cache->lifeline_.hold();
  const base::LockGuard guard(registry_lock);
  cache->shard_ = &Shard::join();
  cache->next_ = std::exchange(registry, cache);
  if (cache->next_ != nullptr) cache->next_->previous_ = cache;
  return cache;
}

void BlockCache::destroy() {
  {
    const base::LockGuard guard(registry_lock);
    unlist();
  }
  lifeline_.let_go();
  discard();
}

void BlockCache::destroy_orphans(size_t count) {
  // Under the lock throughout, as a raid is, so that a fork finds no cache half gone.
  const base::LockGuard guard(registry_lock);
  if (next_to_check == nullptr || count == SIZE_MAX) next_to_check = registry;
  for (; count > 0 && next_to_check != nullptr; --count) {
    BlockCache* const cache = std::exchange(next_to_check, next_to_check->next_);
    if (!cache->lifeline_.has_ended()) continue;
    cache->unlist();
    cache->discard();
  }
}

bool BlockCache::any_exists() {
  const base::LockGuard guard(registry_lock);
  return registry != nullptr;
}

void BlockCache::unlist() {
  if (next_to_check == this) next_to_check = next_;
  (previous_ != nullptr ? previous_->next_ : registry) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
  shard_->leave();
}

void BlockCache::discard() {
  flush();
  free_span(&arena.spans[arena.offset_of(this) >> kPageShift]);
}

size_t BlockCache::deepen(SizeClass size_class) {
  Bin& bin = bins_[size_class];
  const size_t before = (Bin::low_half(stack_end(size_class)) - bin.full) / sizeof(void*);
  const size_t depth = std::min<size_t>(2 * before, kBlockClasses[size_class].cache_capacity);
  bin.full = Bin::low_half(stack_end(size_class) - depth);
  return depth;
}

// A stack that has run empty or full is left half full, ready for either. One that keeps going one way is left ready
// for more of that.
bool BlockCache::keeps_going(SizeClass size_class, int direction) {
  constexpr int kStreak = 3;  // A guess: two in a row are often chance.
  const int streak = std::clamp(streaks_[size_class] * direction + 1, 1, kStreak);
  streaks_[size_class] = static_cast<int8_t>(streak * direction);
  return streak == kStreak;
}

void* BlockCache::allocate(SizeClass size_class) {
  const Claim claim(*this);
  if (!claim) [[unlikely]] {
    return shard_->take_block(size_class);
  }
  Bin& bin = bins_[size_class];
  void** const end = stack_end(size_class);
  if (bin.top == end) {
    const size_t depth = deepen(size_class);
    bin.top -= shard_->take_blocks(size_class, {end - (keeps_going(size_class, 1) ? depth : depth / 2), end});
    TERN_ASSERT(stack_is_valid(size_class));
    if (bin.top == end) return nullptr;
  }
  return *bin.top++;
}

void BlockCache::free(SizeClass size_class, void* block) {
  const Claim claim(*this);
  if (!claim) [[unlikely]] {
    return shard_->free_blocks(size_class, {&block, 1});
  }
  Bin& bin = bins_[size_class];
  void** const end = stack_end(size_class);
  if (*bin.top == block) report_double_free(block);
  if (bin.is_full_at(bin.top) && deepen(size_class) == static_cast<size_t>(end - bin.top)) {
    // The older blocks go.
    const size_t kept = keeps_going(size_class, -1) ? 0 : (end - bin.top) / 2;
    shard_->free_blocks(size_class, {bin.top + kept, end});
    bin.top = std::copy_backward(bin.top, bin.top + kept, end);
    // A block that the program freed twice would fail the assertion. Its bit is set, or its span has gone.
    TERN_ASSERT(stack_is_valid(size_class) && "perhaps a double free");
  }
  *--bin.top = block;
}

void BlockCache::flush_large() {
  const Claim claim(*this);
  if (claim && kept_ != nullptr) shard_->free_large(*take_kept());
}

void BlockCache::flush() {
  flush_large();
  const Claim claim(*this);
  if (!claim) return;
  for_each_class([&](SizeClass size_class) {
    void** const end = stack_end(size_class);
    if (bins_[size_class].top != end) shard_->free_blocks(size_class, {std::exchange(bins_[size_class].top, end), end});
  });
}

void BlockCache::open() {
  for_each_class([&](SizeClass size_class) {
    Bin& bin = bins_[size_class];
    bin.empty = stack_end(size_class);
    bin.bound = static_cast<uint32_t>(bin.divisor * kBlockClasses[size_class].size * kBlockClasses[size_class].slots);
    if (const size_t taken = std::exchange(taken_[size_class], 0)) {
      bin.top = std::copy_backward(bin.top, bin.empty - taken, bin.empty);
    }
  });
  state_.store(kOpen, std::memory_order_release);
}

void BlockCache::close() {
  state_.store(kRaiding, std::memory_order_relaxed);
  for (Bin& bin : bins_) {
    base::store_release<void**>(bin.empty, nullptr);
    base::store_release<uint32_t>(bin.bound, 0);
  }
}

bool BlockCache::has_been_idle() {
  const uint32_t calls = base::load_relaxed(slow_calls_);
  return std::exchange(slow_calls_seen_, calls) == calls;
}

// All but the top block.
std::span<void* const> BlockCache::raidable(SizeClass size_class) {
  void** const end = stack_end(size_class);
  return {std::min(base::load_relaxed(bins_[size_class].top) + 1, end), end};
}

void BlockCache::raid(Victims victims) {
  destroy_orphans(SIZE_MAX);
  const base::LockGuard guard(registry_lock);
  size_t bytes = 0;
  for (BlockCache* cache = registry; cache != nullptr; cache = cache->next_) {
    cache->chosen_ = (victims == Victims::all || cache->has_been_idle()) && cache != &own_block_cache() &&
                     cache->state_.load(std::memory_order_acquire) == kOpen;
    if (!cache->chosen_) continue;
    if (base::load_relaxed(cache->kept_) != nullptr) bytes += kMinRaidBytes;
    for_each_class([&](SizeClass size_class) { bytes += cache->raidable(size_class).size() * class_size(size_class); });
  }
  if (bytes < (victims == Victims::all ? 1 : kMinRaidBytes)) return;

  for (BlockCache* cache = registry; cache != nullptr; cache = cache->next_) {
    if (cache->chosen_) cache->close();
  }
  const bool fenced = base::try_fence_all_threads();
  for (BlockCache* cache = registry; cache != nullptr; cache = cache->next_) {
    if (!cache->chosen_) continue;
    if (fenced && !cache->busy_.load(std::memory_order_acquire)) {
      for_each_class([&](SizeClass size_class) {
        const std::span<void* const> blocks = cache->raidable(size_class);
        cache->taken_[size_class] = blocks.size();
        cache->shard_->free_blocks(size_class, blocks);
      });
      if (cache->kept_ != nullptr) cache->shard_->free_large(*cache->take_kept());
    }
    cache->state_.store(kRaided, std::memory_order_release);
  }
}

// Nothing else runs.
void BlockCache::for_each_cached(void (*visit)(const void*, void*), void* argument) TERN_UNCHECKED_LOCKING {
  for (BlockCache* cache = registry; cache != nullptr; cache = cache->next_) {
    for_each_class([&](SizeClass size_class) {
      void** const end = cache->stack_end(size_class) - cache->taken_[size_class];
      for (void** block = cache->bins_[size_class].top; block < end; ++block) visit(*block, argument);
    });
  }
}

// From here on, the lock is held across a fork.
void BlockCache::lock_registry() TERN_UNCHECKED_LOCKING { registry_lock.lock(); }
void BlockCache::unlock_registry() TERN_UNCHECKED_LOCKING { registry_lock.unlock(); }

void BlockCache::forget_all_but(BlockCache& own) TERN_UNCHECKED_LOCKING {
  for (BlockCache* cache = std::exchange(registry, nullptr); cache != nullptr; cache = cache->next_) {
    if (cache != &own) cache->shard_->leave();
  }
  next_to_check = nullptr;
  if (&own == &closed) return;
  own.lifeline_.forget();
  own.lifeline_.hold();
  own.next_ = own.previous_ = nullptr;
  registry = &own;
}

}  // namespace tern::heap
