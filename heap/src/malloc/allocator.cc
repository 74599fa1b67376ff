#include "malloc/allocator.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "malloc/scavenger.h"
#include "malloc/shard.h"
#include "tern/base/fatal.h"
#include "tern/base/no_preempt.h"
#include "tern/heap/malloc_link.h"

constinit tern::heap::MallocLink tern_malloc_link{.page_stats = tern::heap::page_stats,
                                                  .for_each_cached = tern::heap::BlockCache::for_each_cached};

namespace tern::heap {
namespace {

constexpr size_t kMaxBlockSize = size_t{1} << (base::kAddressBits - 1);  // Sums of such sizes cannot overflow.
// Up to this size a block is taken to be filled, and may get huge pages. A larger one often is not.
constexpr size_t kMaxDenseSize = size_t{64} << 10;
// A block that grows gets this share of its size to spare, so that growth in small steps costs linear time.
// A small one can seldom grow where it lies, so it gets more.
constexpr size_t kHeadroomShare = 4;
constexpr size_t kSmallHeadroomShare = 2;
// From this size, realloc has the kernel move pages. Each such block takes up to two of vm.max_map_count's mappings.
constexpr size_t kMinSizeToMove = size_t{8} << 20;
// glibc frees a few blocks on a thread after its last destructor, which are not worth a cache.
constexpr uint32_t kFreesBeforeCache = 32;
// What a thread has left to count when a profiler starts.
constexpr int32_t kFirstSampleDistance = 512 << 10;

pthread_key_t exit_key;
std::atomic<bool> has_exit_key{false};

void lock_everything() {
  BlockCache::lock_registry();
  lock_scavenger();
  Shard::lock_all();
  lock_page_heap();
}

void unlock_everything() {
  unlock_page_heap();
  Shard::unlock_all();
  unlock_scavenger();
  BlockCache::unlock_registry();
}

void before_fork() {
  base::NoPreemptScope::enter();
  lock_everything();
  malloc_thread()->forking = true;
}

void after_fork() {
  malloc_thread()->forking = false;
  unlock_everything();
  base::NoPreemptScope::leave();
}

void after_fork_in_child() {
  BlockCache::forget_all_but(own_block_cache());
  forget_scavenger_thread();
  after_fork();
}

int32_t sample_distance() {
  const MallocSampler* sampler = tern_malloc_link.sampler.load(std::memory_order_acquire);
  return sampler != nullptr ? sampler->distance() : kFirstSampleDistance;
}

// Covers all that may take a lock. Fork handlers that were registered before malloc's run while it holds every lock,
// and may allocate, so the locks are let go for that time.
class SlowPath {
 public:
  TERN_INLINE SlowPath() : thread_(*malloc_thread().operator->()), forking_(thread_.forking) {
    if (forking_) [[unlikely]] {
      after_fork();
    }
  }
  SlowPath(const SlowPath&) = delete;
  SlowPath& operator=(const SlowPath&) = delete;
  TERN_INLINE ~SlowPath() {
    if (forking_) [[unlikely]] {
      before_fork();
    }
  }

  // Null if the thread has none.
  BlockCache* cache() const { return thread_.cache != &BlockCache::closed ? thread_.cache : nullptr; }
  Shard& shard() const { return cache() != nullptr ? cache()->shard() : Shard::first(); }

  TERN_INLINE void prepare_to_allocate() { cache() != nullptr ? count_call() : create_cache(); }
  TERN_INLINE void prepare_to_free() {
    if (cache() != nullptr) return count_call();
    if (++thread_.uncached_frees > kFreesBeforeCache) create_cache();
  }

  // After anything that may have taken pages.
  TERN_INLINE void finish_taking() const {
    if (scavenger_wants_thread.load(std::memory_order_relaxed) && !forking_) [[unlikely]] {
      start_scavenger_thread();
    }
  }

  void destroy_cache() {
    thread_.exited = true;
    if (cache() != nullptr) std::exchange(thread_.cache, &BlockCache::closed)->destroy();
  }

  // Moves all that is free to the page heap.
  void gather() const {
    if (cache() != nullptr) cache()->flush();
    BlockCache::raid(BlockCache::Victims::all);
    Shard::tidy_all();
  }

 private:
  [[gnu::noinline]] void create_cache() {
    if (thread_.exited) return;
    BlockCache* created = BlockCache::create();
    if (created == nullptr) return;
    thread_.cache = created;  // First, because the next calls may allocate.
    created->restart_count(sample_distance());
    start_malloc();
    if (has_exit_key) pthread_setspecific(exit_key, created);
  }

  TERN_INLINE void count_call() const {
    if (cache()->chores_due()) [[unlikely]] {
      do_malloc_chores();
    }
  }

  base::NoPreemptScope no_preempt_;
  MallocThread& thread_;
  bool forking_;
};

// A block that has been checked.
struct Block {
  SizeClass size_class;
  size_t size;
  Span& span;
};

TERN_INLINE Block find_block(const void* address) {
  const size_t offset = arena.offset_of(address);
  const PageEntry page = page_of(address);
  if (page.flags != kMalloc) report_invalid_block(address);
  Span& span = arena.spans[page.first_page];
  const size_t in_span = offset - (size_t{page.first_page} << kPageShift);
  if (page.size_class != kLarge) {
    const BlockClass& block_class = kBlockClasses[page.size_class];
    const size_t slot = block_class.slot_at(in_span);
    if (slot >= block_class.slots || slot * block_class.size != in_span) report_invalid_block(address);
    return {page.size_class, block_class.size, span};
  }
  const Slab& slab = slab_of(span);
  if (in_span != size_t{slab.skipped_pages} << kPageShift) report_invalid_block(address);
  if (!slab.allocated) report_double_free(address);
  return {kLarge, span.bytes() - in_span, span};
}

TERN_INLINE void forget_pointers_in(void* start, size_t size) {
  if (has_collector() && concerns_collector(arena.offset_of(start), size)) {
    free_observer.on_free(start, size);
  }
}

size_t pages_for(size_t size) { return base::align_up(std::max<size_t>(size, 1), kPageSize) >> kPageShift; }

struct Request {
  size_t size;
  size_t alignment;
};

[[gnu::noinline]] void* draw_large(const SlowPath& path, const Request& request) {
  if (path.cache() != nullptr) path.cache()->flush_large();
  const Source source = std::max(request.size, request.alignment) <= kMaxDenseSize ? Source::dense : Source::sparse;
  Span* span = path.shard().take_large(pages_for(request.size), request.alignment, source);
  if (has_collector()) free_observer.on_large_block(request.size);
  return span != nullptr ? span->start() + (size_t{slab_of(*span).skipped_pages} << kPageShift) : nullptr;
}

TERN_INLINE void* try_allocate(const SlowPath& path, SizeClass size_class, const Request& request) {
  BlockCache* const cache = path.cache();
  if (size_class != kLarge) return cache != nullptr ? cache->allocate(size_class) : path.shard().take_block(size_class);
  void* const block =
      cache != nullptr && request.alignment <= kPageSize ? cache->reuse_large(pages_for(request.size)) : nullptr;
  return block != nullptr ? block : draw_large(path, request);
}

[[gnu::cold, gnu::noinline]] void* gather_and_retry(const SlowPath& path, SizeClass size_class,
                                                    const Request& request) {
  path.gather();
  return try_allocate(path, size_class, request);
}

// The count has run out. Returns the profiler's ticket for the block, or zero.
[[gnu::noinline]] uint64_t draw_ticket(const MallocSampler& sampler, BlockCache& cache, SizeClass size_class,
                                       size_t size) {
  cache.suspend_count();
  const uint64_t ticket =
      sampler.allocated(size, size_class != kLarge ? class_size(size_class) : pages_for(size) << kPageShift);
  cache.restart_count(sampler.distance());
  return ticket;
}

TERN_INLINE uint64_t charge(const SlowPath& path, SizeClass size_class, size_t size) {
  const MallocSampler* sampler = tern_malloc_link.sampler.load(std::memory_order_acquire);
  if (sampler == nullptr || path.cache() == nullptr || !path.cache()->charge(size, *sampler)) return 0;
  return draw_ticket(*sampler, *path.cache(), size_class, size);
}

TERN_INLINE void return_ticket(uint64_t ticket) {
  if (ticket != 0) [[unlikely]] {
    tern_malloc_link.sampler.load(std::memory_order_acquire)->freed(ticket);
  }
}

// However small, the block gets a span to itself. The inline path then cannot free it, and needs no test for it.
[[gnu::noinline]] void* allocate_sampled(const SlowPath& path, const Request& request, SizeClass size_class,
                                         uint64_t ticket) {
  void* block = try_allocate(path, kLarge, request);
  if (block == nullptr) block = gather_and_retry(path, kLarge, request);
  if (block != nullptr) {
    Span& span = find_block(block).span;
    slab_of(span).ticket = ticket;
    slab_of(span).sampled_class = size_class;
  } else {
    return_ticket(ticket);
  }
  path.finish_taking();
  return block;
}

TERN_INLINE void* allocate(const Request& request) {
  if (request.size > kMaxBlockSize || request.alignment > kMaxBlockSize) return nullptr;
  const SizeClass size_class = size_class_of(base::align_up(request.size, kMallocAlignment), request.alignment);
  SlowPath path;
  path.prepare_to_allocate();
  if (const uint64_t ticket = charge(path, size_class, request.size)) [[unlikely]] {
    return allocate_sampled(path, request, size_class, ticket);
  }
  void* block = try_allocate(path, size_class, request);
  path.finish_taking();
  return block != nullptr ? block : gather_and_retry(path, size_class, request);
}

// A sampled block must look like any other. A program that trims blocks with room to spare would free just those.
TERN_INLINE size_t apparent_size(const Block& block) {
  const bool stands_in =
      block.size_class == kLarge && slab_of(block.span).ticket != 0 && slab_of(block.span).sampled_class != kLarge;
  return stands_in ? class_size(slab_of(block.span).sampled_class) : block.size;
}

// Gives a large block `size` bytes where it lies.
bool resize(void* address, const Block& block, size_t size) {
  const size_t pages = pages_for(size);
  if (const size_t kept = pages << kPageShift; kept < block.size) {
    forget_pointers_in(static_cast<std::byte*>(address) + kept, block.size - kept);
  }
  const SlowPath path;
  const auto try_resize = [&] { return resize_span(&block.span, slab_of(block.span).skipped_pages + pages); };
  if (!try_resize()) {
    // What is in the way may be an empty span that the cache or the shard has kept.
    if (path.cache() != nullptr) path.cache()->flush_large();
    if (!path.shard().try_tidy() || !try_resize()) return false;
  }
  note_malloc_pages_changed();
  path.finish_taking();
  return_ticket(std::exchange(slab_of(block.span).ticket, 0));
  slab_of(block.span).ticket = charge(path, kLarge, size);
  slab_of(block.span).sampled_class = kLarge;
  return true;
}

[[gnu::noinline]] void* change_size(void* address, size_t old_size, size_t size) {
  const Block block = find_block(address);
  if (size > kMaxBlockSize) return nullptr;
  const bool grows = size > old_size;
  const size_t headroom = old_size / (size <= kMaxSmallSize ? kSmallHeadroomShare : kHeadroomShare);
  const size_t roomy = grows ? std::max(size, old_size + headroom) : size;
  if (block.size_class == kLarge && size > kMaxSmallSize) {
    if (resize(address, block, roomy) || (roomy != size && resize(address, block, size))) return address;
  }

  void* moved;
  if (!own_block_cache().try_allocate(roomy, moved)) {
    moved = allocate_block(roomy);
    if (moved == nullptr && roomy != size) moved = allocate_block(size);
    if (moved == nullptr) return grows ? nullptr : address;
  }
  const size_t kept = std::min(size, old_size);
  const bool may_hold_ptrs = has_collector() && concerns_collector(arena.offset_of(address), kept);
  if (may_hold_ptrs) free_observer.on_move(address, moved, kept);
  // A cycle could scan the new place before pages move, and the old one after.
  if (kept >= kMinSizeToMove && !may_hold_ptrs) {
    block.span.is_moved = find_block(moved).span.is_moved = true;
    base::move_pages(static_cast<std::byte*>(address), static_cast<std::byte*>(moved), pages_for(kept) << kPageShift);
  } else {
    std::memcpy(moved, address, kept);
  }
  free_inline(address);
  return moved;
}

[[gnu::noinline]] void free_any_block(void* address) noexcept {
  if (address == nullptr) return;
  const Block block = find_block(address);
  forget_pointers_in(address, block.size);
  SlowPath path;
  path.prepare_to_free();
  if (block.size_class == kLarge) {
    return_ticket(std::exchange(slab_of(block.span).ticket, 0));
    mark_large_free(block.span);
    Span* const spare = path.cache() != nullptr ? path.cache()->keep_large(block.span) : &block.span;
    if (spare != nullptr) path.shard().free_large(*spare);
    return;
  }
  if (path.cache() != nullptr) return path.cache()->free(block.size_class, address);
  path.shard().free_blocks(block.size_class, {&address, 1});
}

}  // namespace

void report_double_free(const void* block) { base::fatal("double free of %p", block); }

void report_invalid_block(const void* block) {
  const char* cause = "it did not come from Tern's malloc";
  if (arena.contains(block)) cause = "it is not the start of a block, or this is a double free";
  if ((page_of(block).flags & kManaged) != 0) cause = "it is a managed object, which only the collector frees";
  base::fatal("invalid pointer %p given to free, delete or realloc: %s", block, cause);
}

void start_malloc() {
  static constinit std::atomic<bool> started{false};
  if (started.load(std::memory_order_relaxed) || started.exchange(true)) return;
  has_exit_key = pthread_key_create(&exit_key, [](void*) { SlowPath().destroy_cache(); }) == 0;
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

void* allocate_block(size_t size, size_t alignment) { return allocate({size, alignment}); }

void* allocate_zeroed_block(size_t size) {
  void* address = allocate({size, kMallocAlignment});
  if (address == nullptr || (size > kMaxSmallSize && find_block(address).span.zeroed)) return address;
  return std::memset(address, 0, size);
}

void* reallocate_block(void* address, size_t size) {
  const size_t old_size = apparent_size(find_block(address));
  return is_near_enough(size, old_size) ? address : change_size(address, old_size, size);
}

void free_block(void* address) noexcept {
  const PageEntry page = page_of(address);
  if (page.flags == kMalloc && page.size_class == kLarge && arena.offset_of(address) == page.first_page * kPageSize) {
    Span& span = arena.spans[page.first_page];
    if (slab_of(span).allocated && slab_of(span).ticket == 0 &&
        !(has_collector() && concerns_collector(arena.offset_of(address), span.bytes())) &&
        own_block_cache().try_free_large(span)) {
      return;
    }
  }
  free_any_block(address);
}

size_t block_size(const void* address) { return apparent_size(find_block(address)); }

bool trim_blocks() {
  const SlowPath path;
  path.gather();
  return release_free_pages(std::numeric_limits<size_t>::max()) != 0;
}

}  // namespace tern::heap
