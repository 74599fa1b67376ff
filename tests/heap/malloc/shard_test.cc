#include "malloc/shard.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "heap/damage.h"

namespace tern::heap {
namespace {

using test::entry_of;
using test::notices;
using Blocks = std::vector<void*>;

constexpr SizeClass kClass = block_class_of(64);
constexpr size_t kSlots = kBlockClasses[kClass].slots;
// The first has its bitmap in the span, and the second ends within a word of its own.
constexpr std::array kClasses = {block_class_of(16), block_class_of(48), kClass, block_class_of(5000)};

Span& span_of(const void* block) { return arena.spans[page_of(block).first_page]; }

Blocks take(Shard& shard, size_t count, SizeClass size_class = kClass) {
  Blocks blocks(count);
  for (size_t left = count; left > 0;) left -= shard.take_blocks(size_class, {blocks.data(), left});
  return blocks;
}

// As free() does.
void free_large(Shard& shard, Span& span) {
  slab_of(span).allocated = false;
  shard.free_large(span);
}

// Each test must free what it takes.
class ShardTest : public testing::Test {
 protected:
  ~ShardTest() override {
    for (Shard* shard : {&own, &other}) {
      EXPECT_TRUE(shard->is_valid());
      shard->leave();
    }
    Shard::tidy_all();
    EXPECT_EQ(page_stats().malloc, 0);
  }

  Shard& own = Shard::join();
  Shard& other = Shard::join();
};

TEST_F(ShardTest, RandomCallsNeverHandOutABlockTwiceOrLoseOne) {
  std::mt19937 random(1);
  std::array<Blocks, kClasses.size()> held;
  std::set<void*> taken;
  for (int step = 0; step < 3000; ++step) {
    Shard& shard = random() % 2 == 0 ? own : other;
    const size_t which = random() % kClasses.size();
    Blocks& blocks = held[which];
    const size_t count = 1 + random() % (1U << random() % 10);
    if (random() % 2 == 0) {
      for (void* block : take(shard, count, kClasses[which])) {
        ASSERT_TRUE(taken.insert(block).second);
        ASSERT_TRUE(is_taken_slot(block, kClasses[which]));
        blocks.push_back(block);
      }
    } else {
      if (random() % 8 == 0) std::ranges::shuffle(blocks, random);
      const std::span<void*> freed = std::span(blocks).last(std::min(count, blocks.size()));
      if (random() % 2 == 0) std::ranges::reverse(freed);
      shard.free_blocks(kClasses[which], freed);
      for (void* block : freed) {
        ASSERT_FALSE(is_taken_slot(block, kClasses[which]));
        taken.erase(block);
      }
      blocks.resize(blocks.size() - freed.size());
    }
    if (random() % 100 == 0) Shard::tidy_all();
    ASSERT_TRUE(own.is_valid() && other.is_valid());
  }
  for (size_t which = 0; which < kClasses.size(); ++which) own.free_blocks(kClasses[which], held[which]);
}

TEST_F(ShardTest, ThreadsThatFreeEachOthersBlocksKeepItValid) {
  std::array<std::atomic<void*>, 2000> slots{};
  const auto exchange = [&](Shard* shard, int seed) {
    std::mt19937 random(seed);
    for (int step = 0; step < 3000; ++step) {
      Blocks freed;
      for (void* block : take(*shard, 1 + random() % 100)) {
        *static_cast<void**>(block) = block;
        if (void* old = slots[random() % slots.size()].exchange(block)) freed.push_back(old);
      }
      for (void* block : freed) ASSERT_EQ(std::exchange(*static_cast<void**>(block), nullptr), block);
      shard->free_blocks(kClass, freed);
      ASSERT_TRUE(shard->is_valid());
    }
  };
  {
    const std::jthread threads[] = {std::jthread(exchange, &own, 1), std::jthread(exchange, &own, 2),
                                    std::jthread(exchange, &other, 3)};
  }
  for (void* block : slots) own.free_blocks(kClass, {&block, block != nullptr ? 1U : 0U});
  // A race can leave a stock with a span that was never used, and only freeing a slot retires one.
  Shard::tidy_all();
  for (Shard* shard : {&own, &other}) shard->free_blocks(kClass, take(*shard, 1));
}

TEST_F(ShardTest, AThreadJoinsTheShardWithTheFewest) {
  EXPECT_NE(&own, &other);
  other.leave();
  EXPECT_EQ(&Shard::join(), &other);
}

TEST_F(ShardTest, FillsTheEndOfTheRoomInAddressOrder) {
  Blocks out(kSlots + 10);
  ASSERT_EQ(own.take_blocks(kClass, out), kSlots);
  EXPECT_EQ(out[9], nullptr);
  for (size_t slot = 0; slot < kSlots; ++slot) ASSERT_EQ(out[10 + slot], span_of(out[10]).start() + slot * 64);
  own.free_blocks(kClass, std::span(out).last(kSlots));
}

TEST_F(ShardTest, WhatAnotherShardFreesGoesBackToItsOwner) {
  const Blocks blocks = take(own, kSlots);
  other.free_blocks(kClass, {&blocks[70], 1});
  EXPECT_EQ(slab_of(span_of(blocks[70])).returned, 1);
  EXPECT_EQ(own.take_block(kClass), blocks[70]);
  own.free_blocks(kClass, blocks);
}

TEST_F(ShardTest, FreeingDoesNotWaitForABusyShard) {
  const Blocks blocks = take(own, 10);
  Shard::lock_all();
  own.free_blocks(kClass, blocks);
  Shard::unlock_all();
  EXPECT_EQ(slab_of(span_of(blocks[0])).returned, 10);
}

TEST_F(ShardTest, TheSenderEmptiesTheInboxOfAnIdleShard) {
  const Blocks blocks = take(own, (size_t{32} << 20) / 4096, block_class_of(4096));
  other.free_blocks(block_class_of(4096), blocks);
  EXPECT_LE(page_stats().malloc, size_t{16} << 20);
}

TEST_F(ShardTest, AnEmptySpanIsKeptForAnyClassUntilTheShardIsTidied) {
  const Blocks first = take(own, 1);
  Span& span = span_of(first[0]);
  own.free_blocks(kClass, first);
  EXPECT_EQ(page_stats().malloc, span.bytes());
  const Blocks second = take(own, 1, block_class_of(16));
  EXPECT_EQ(second, first);
  own.free_blocks(block_class_of(16), second);
  ASSERT_EQ(own.take_large(span.pages, kMallocAlignment, Source::dense), &span);
  EXPECT_TRUE(is_valid_slab(&span));
  free_large(own, span);
  EXPECT_TRUE(own.try_tidy());
  EXPECT_EQ(page_stats().malloc, 0);
  EXPECT_FALSE(own.try_tidy());
}

TEST_F(ShardTest, BorrowsOnlyASurplusBeforeTheHeapGrows) {
  for (const size_t spans : {2, 40}) {
    // With one block left in each, no span empties.
    Blocks kept, freed;
    for (void* block : take(other, spans * kSlots)) (block == span_of(block).start() ? kept : freed).push_back(block);
    other.free_blocks(kClass, freed);
    release_free_pages(arena.size);
    kept.push_back(own.take_block(kClass));
    EXPECT_EQ(std::ranges::count(freed, kept.back()), spans == 40 ? 1 : 0);
    own.free_blocks(kClass, kept);
    Shard::tidy_all();
  }
}

TEST_F(ShardTest, LargeBlocksAreAlignedAndAnyShardMayFreeThem) {
  std::mt19937 random(2);
  std::array<Span*, 20> held{};
  for (int step = 0; step < 1000; ++step) {
    Shard& shard = random() % 2 == 0 ? own : other;
    Span*& span = held[random() % held.size()];
    if (span != nullptr) free_large(shard, *span);
    const size_t pages = 1 + random() % 40;
    const size_t alignment = kMallocAlignment << random() % 14;
    span = shard.take_large(pages, alignment, Source::sparse);
    const std::byte* const block = span->start() + slab_of(*span).skipped_pages * kPageSize;
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block) % alignment, 0);
    ASSERT_GE(span->pages, slab_of(*span).skipped_pages + pages);
    ASSERT_EQ(&span_of(block), span);
    ASSERT_EQ(std::ranges::count(held, span), 1);
    ASSERT_TRUE(own.is_valid() && other.is_valid());
  }
  for (Span* span : held) free_large(own, *span);
}

TEST_F(ShardTest, TheSlabsInvariantNoticesABitmapThatDisagreesWithItsCounts) {
  constexpr SizeClass kRagged = block_class_of(48);
  const BlockClass& block_class = kBlockClasses[kRagged];
  const Blocks blocks = take(own, 3, kRagged);
  Span& span = span_of(blocks[0]);
  Slab& slab = slab_of(span);
  auto* const words = reinterpret_cast<uint64_t*>(bitmap_of(span, block_class));
  const auto is_valid = [&] { return is_valid_slab(&span); };
  EXPECT_TRUE(notices(is_valid, slab.available, slab.available + 1));
  EXPECT_TRUE(notices(is_valid, reinterpret_cast<uint32_t&>(slab.returned), 1));
  EXPECT_TRUE(notices(is_valid, words[1], words[1] - 1));
  EXPECT_TRUE(notices(is_valid, words[block_class.bitmap_words() - 1], ~uint64_t{0})) << "slots that do not exist";
  EXPECT_TRUE(notices(is_valid, slab.size_class, kClass));
  EXPECT_TRUE(notices(is_valid, span.use, Use::managed));
  EXPECT_TRUE(notices(is_valid, entry_of(span, span.pages - 1), {}));
  own.free_blocks(kRagged, blocks);
}

TEST_F(ShardTest, TheInvariantNoticesDamageToAStock) {
  Blocks blocks = take(own, 2 * kSlots);
  Span& head = span_of(blocks.front());
  Span& tail = span_of(blocks.back());
  own.free_blocks(kClass, std::span(blocks).first(2));
  own.free_blocks(kClass, std::span(blocks).last(2));
  const auto is_valid = [&] { return own.is_valid(); };
  EXPECT_TRUE(notices(is_valid, head.next, nullptr));
  EXPECT_TRUE(notices(is_valid, head.next, test::wild_span()));
  EXPECT_TRUE(notices(is_valid, tail.next, &head));
  EXPECT_TRUE(notices(is_valid, tail.previous, nullptr));
  EXPECT_TRUE(notices(is_valid, slab_of(tail).available, 1));
  EXPECT_TRUE(notices(is_valid, slab_of(tail).shard, slab_of(tail).shard + 1));
  own.free_blocks(kClass, std::span(blocks).subspan(2, blocks.size() - 4));
}

TEST_F(ShardTest, TheInvariantNoticesDamageToTheSparesAndTheInbox) {
  const Blocks blocks = take(own, 2 * kSlots);
  Span& spare = span_of(blocks.front());
  Span& sent = span_of(blocks.back());
  Span& large = *own.take_large(10, kMallocAlignment, Source::sparse);
  own.free_blocks(kClass, std::span(blocks).first(kSlots));
  other.free_blocks(kClass, std::span(blocks).last(kSlots));
  free_large(own, large);
  const auto is_valid = [&] { return own.is_valid(); };
  EXPECT_TRUE(notices(is_valid, spare.next, &spare));
  EXPECT_TRUE(notices(is_valid, spare.zeroed, true));
  EXPECT_TRUE(notices(is_valid, slab_of(spare).available, kSlots - 1));
  EXPECT_TRUE(notices(is_valid, large.pages, 9));
  EXPECT_TRUE(notices(is_valid, slab_of(large).allocated, true));
  EXPECT_TRUE(notices(is_valid, slab_of(sent).next_returned, &sent));
  EXPECT_TRUE(notices(is_valid, reinterpret_cast<uint32_t&>(slab_of(sent).returned), 0));
}

using ShardDeathTest = ShardTest;

TEST_F(ShardDeathTest, ABlockThatIsFreedTwiceEndsTheProcess) {
  const Blocks blocks = take(own, 2 * kSlotsPerWord);
  const std::span<void* const> word = std::span(blocks).first(kSlotsPerWord);
  EXPECT_DEATH(own.free_blocks(kClass, Blocks{blocks[1], blocks[2], blocks[1]}), "double free");
  EXPECT_DEATH((other.free_blocks(kClass, word.subspan(9, 1)), own.free_blocks(kClass, word)), "double free");
  // Its ends are those of a whole word.
  Blocks forged(word.begin(), word.end());
  forged[20] = forged[21];
  EXPECT_DEATH(own.free_blocks(kClass, forged), "double free");
  own.free_blocks(kClass, blocks);
}

#ifdef TERN_CHECKED
TEST_F(ShardDeathTest, TheCheckedBuildStopsAtASlabThatCountsSlotsItLacks) {
  const Blocks blocks = take(own, 1);
  EXPECT_DEATH((++slab_of(span_of(blocks[0])).available, own.take_block(kClass)), "check failed: owns");
  own.free_blocks(kClass, blocks);
}
#endif

}  // namespace
}  // namespace tern::heap
