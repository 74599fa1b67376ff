// The cache under test is not the thread's own, so this one thread can be both its owner and its raider.
#include "malloc/block_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "heap/damage.h"
#include "malloc/shard.h"

namespace tern::heap {
namespace {

using test::notices;
using Blocks = std::vector<void*>;

constexpr size_t kSize = 64;
constexpr SizeClass kClass = block_class_of(kSize);

// Of all caches.
Blocks cached_blocks() {
  Blocks blocks;
  BlockCache::for_each_cached(
      [](const void* block, void* list) { static_cast<Blocks*>(list)->push_back(const_cast<void*>(block)); }, &blocks);
  return blocks;
}

// Each test must free what it takes.
class BlockCacheTest : public testing::Test {
 protected:
  ~BlockCacheTest() override {
    EXPECT_TRUE(cache.is_valid());
    cache.destroy();
    Shard::tidy_all();
    EXPECT_EQ(page_stats().malloc, 0);
  }

  // As malloc and free do.
  void* allocate(size_t size = kSize) {
    void* block = nullptr;
    return cache.try_allocate(size, block) ? block : cache.allocate(block_class_of(size));
  }
  void release(void* block) {
    if (!cache.try_free(block, false)) cache.free(page_of(block).size_class, block);
  }

  Span& keep_large(size_t pages) {
    Span& span = *cache.shard().take_large(pages, kMallocAlignment, Source::sparse);
    slab_of(span).allocated = false;
    EXPECT_EQ(cache.keep_large(span), nullptr);
    return span;
  }

  // The bins begin the cache.
  Bin& bin() { return reinterpret_cast<Bin*>(&cache)[kClass]; }

  BlockCache& cache = *BlockCache::create();
};

TEST_F(BlockCacheTest, RandomCallsAndRaidsNeverHandOutABlockTwiceOrLoseOne) {
  constexpr std::array<size_t, 4> kSizes = {16, 48, 1000, kMaxSmallSize};
  std::mt19937 random(1);
  std::array<Blocks, kSizes.size()> held;
  std::set<void*> taken;
  for (int step = 0; step < 1500; ++step) {
    const size_t which = random() % kSizes.size();
    Blocks& blocks = held[which];
    const size_t count = 1 + random() % (2U * kBlockClasses[block_class_of(kSizes[which])].cache_capacity) / 4;
    if (random() % 2 == 0) {
      for (size_t i = 0; i < count; ++i) ASSERT_TRUE(taken.insert(blocks.emplace_back(allocate(kSizes[which]))).second);
    } else {
      for (size_t i = 0; i < count && !blocks.empty(); ++i, blocks.pop_back()) {
        std::swap(blocks[random() % blocks.size()], blocks.back());
        release(blocks.back());
        taken.erase(blocks.back());
      }
    }
    ASSERT_TRUE(cache.is_valid());
    if (random() % 20 == 0) BlockCache::raid(BlockCache::Victims::all);
    if (random() % 100 == 0) cache.flush();
  }
  for (void* block : taken) release(block);
}

TEST_F(BlockCacheTest, TheBlockFreedLastComesBackFirstAndTheCacheStaysBounded) {
  Blocks blocks(10'000);
  std::ranges::generate(blocks, [&] { return allocate(); });
  size_t most = 0;
  for (void* block : blocks) {
    release(block);
    ASSERT_EQ(allocate(), block);
    release(block);
    most = std::max<size_t>(most, bin().empty - bin().top);
  }
  EXPECT_EQ(most, kBlockClasses[kClass].cache_capacity);
}

TEST_F(BlockCacheTest, TheInlinePathFreesOnlyTheStartOfASlot) {
  for (const size_t size : {16, 48, 64, 5120}) {
    auto* const block = static_cast<std::byte*>(allocate(size));
    const BlockClass& block_class = kBlockClasses[block_class_of(size)];
    const Span& span = arena.spans[page_of(block).first_page];
    const Bin& own = reinterpret_cast<Bin*>(&cache)[block_class_of(size)];
    for (size_t offset = 0; offset < span.bytes(); ++offset) {
      ASSERT_EQ(own.starts_slot(offset), offset % size == 0 && offset / size < block_class.slots) << offset;
    }
    EXPECT_FALSE(cache.try_free(block + 8, false));
    EXPECT_TRUE(cache.try_free(block, false));
    EXPECT_FALSE(cache.try_free(block, false));
  }
}

TEST_F(BlockCacheTest, ARaidLeavesTheTopBlockAndClosesTheBinsUntilASlowCall) {
  void* const held = allocate();
  const Blocks before = cached_blocks();
  ASSERT_GT(before.size(), 1);
  BlockCache::raid(BlockCache::Victims::all);
  EXPECT_EQ(cached_blocks(), Blocks{before[0]});
  EXPECT_FALSE(is_taken_slot(before[1], kClass));
  void* block = nullptr;
  EXPECT_FALSE(cache.try_allocate(kSize, block));
  EXPECT_FALSE(cache.try_free(held, false));
  EXPECT_EQ(cache.allocate(kClass), before[0]);
  EXPECT_TRUE(cache.try_free(held, false));
  release(before[0]);
}

TEST_F(BlockCacheTest, ARaidOfIdleCachesSparesOneThatHasHadASlowCall) {
  Span& span = keep_large(20);
  cache.chores_due();
  BlockCache::raid(BlockCache::Victims::idle);
  EXPECT_EQ(cache.reuse_large(40), nullptr);
  EXPECT_EQ(cache.reuse_large(10), nullptr);
  ASSERT_EQ(cache.reuse_large(20), span.start());
  mark_large_free(span);
  cache.keep_large(span);
  BlockCache::raid(BlockCache::Victims::idle);
  EXPECT_EQ(cache.reuse_large(20), nullptr);
}

TEST_F(BlockCacheTest, TheCacheOfAThreadThatHasEndedIsDestroyed) {
  release(allocate());
  const Blocks own = cached_blocks();
  std::thread([] {
    BlockCache& orphan = *BlockCache::create();
    orphan.free(kClass, orphan.allocate(kClass));
  }).join();
  EXPECT_GT(cached_blocks().size(), own.size());
  BlockCache::destroy_orphans(SIZE_MAX);
  EXPECT_EQ(cached_blocks(), own);
}

TEST_F(BlockCacheTest, TheInvariantNoticesDamage) {
  void* const larger = allocate(2 * kSize);
  release(allocate());
  Span& kept = keep_large(20);
  void** const end = bin().empty;
  auto* const last = static_cast<std::byte*>(end[-1]);
  const auto is_valid = [&] { return cache.is_valid(); };
  EXPECT_TRUE(notices(is_valid, end[-1], nullptr));
  EXPECT_TRUE(notices(is_valid, end[-1], last + 16));
  EXPECT_TRUE(notices(is_valid, end[-1], last + kSize)) << "the shard has it too";
  EXPECT_TRUE(notices(is_valid, end[-1], larger));
  EXPECT_TRUE(notices(is_valid, end[0], last));
  EXPECT_TRUE(notices(is_valid, bin().top, end + 1));
  EXPECT_TRUE(notices(is_valid, bin().empty, end - 1));
  EXPECT_TRUE(notices(is_valid, bin().full, Bin::low_half(bin().top + 1)));
  EXPECT_TRUE(notices(is_valid, bin().full, Bin::low_half(end - kBlockClasses[kClass].cache_capacity - 1)));
  EXPECT_TRUE(notices(is_valid, slab_of(kept).allocated, true));
  release(larger);
}

#ifdef TERN_CHECKED
using BlockCacheDeathTest = BlockCacheTest;

TEST_F(BlockCacheDeathTest, TheCheckedBuildStopsAtAStackThatHasLostItsEnd) {
  EXPECT_DEATH((*bin().empty = &cache, allocate()), "check failed: stack_is_valid");
}
#endif

}  // namespace
}  // namespace tern::heap
