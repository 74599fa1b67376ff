#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <new>
#include <random>

#include "heap/malloc/support.h"

namespace tern::test {
namespace {

constexpr size_t kImpossible[] = {SIZE_MAX, SIZE_MAX - 15, SIZE_MAX / 2 + 1, size_t{1} << 46, size_t{1} << 44};
constexpr size_t kSizes[] = {1, 16, 100, 5000, 32 * kKiB, 32 * kKiB + 1, kMiB, 9 * kMiB};

template <typename Call>
int errno_of_failed(Call call) {
  errno = 0;
  return opaque(call()) == nullptr ? errno : -1;
}

TEST(Malloc, EveryFunctionAndOperatorAnswersWithTernsBlocks) {
  void* aligned = nullptr;
  ASSERT_EQ(posix_memalign(&aligned, 64, 10), 0);
  for (void* block :
       {malloc(10), calloc(2, 5), realloc(nullptr, 10), reallocarray(nullptr, 2, 5), aligned, aligned_alloc(64, 64),
        memalign(64, 10), valloc(10), pvalloc(10), static_cast<void*>(strdup("from inside libc"))}) {
    EXPECT_TRUE(is_terns(block));
    free(block);
  }

  // A block that was deleted is the next to come back.
  const auto check = [](auto allocate, auto release) {
    void* block = opaque(allocate());
    EXPECT_TRUE(is_terns(block));
    release(opaque(block));
    EXPECT_EQ(opaque(allocate()), block);
    release(block);
  };
  const auto check_forms = [&](auto... alignment) {
    const auto one = [=] { return operator new(10, alignment...); };
    const auto many = [=] { return operator new[](10, alignment...); };
    check(one, [=](void* block) { operator delete(block, alignment...); });
    check(many, [=](void* block) { operator delete[](block, alignment...); });
    check(one, [=](void* block) { operator delete(block, size_t{10}, alignment...); });
    check(many, [=](void* block) { operator delete[](block, size_t{10}, alignment...); });
    check([=] { return operator new(10, alignment..., std::nothrow); },
          [=](void* block) { operator delete(block, alignment..., std::nothrow); });
    check([=] { return operator new[](10, alignment..., std::nothrow); },
          [=](void* block) { operator delete[](block, alignment..., std::nothrow); });
  };
  check_forms();
  check_forms(std::align_val_t{256});
}

TEST(Malloc, ZeroSizesAndNullActAsInGlibc) {
  void* first = opaque(malloc(opaque(0)));
  void* second = opaque(calloc(opaque(0), 8));
  EXPECT_TRUE(is_terns(first));
  EXPECT_TRUE(is_terns(second));
  EXPECT_NE(first, second);
  EXPECT_EQ(errno_of_failed([&] { return realloc(opaque(first), 0); }), 0);
  EXPECT_EQ(opaque(malloc(1)), first) << "realloc to zero frees";
  free(opaque<void*>(nullptr));
  EXPECT_EQ(malloc_usable_size(nullptr), 0);
}

TEST(Malloc, ImpossibleSizesGiveEnomemAndLeaveTheOldBlock) {
  for (void* old : {filled(100, 7), filled(kMiB, 7)}) {
    for (const size_t size : kImpossible) {
      EXPECT_EQ(errno_of_failed([&] { return malloc(opaque(size)); }), ENOMEM);
      EXPECT_EQ(errno_of_failed([&] { return calloc(1, opaque(size)); }), ENOMEM);
      EXPECT_EQ(errno_of_failed([&] { return realloc(opaque(old), opaque(size)); }), ENOMEM);
      EXPECT_EQ(errno_of_failed([&] { return memalign(64, opaque(size)); }), ENOMEM);
      EXPECT_EQ(errno_of_failed([&] { return pvalloc(opaque(size)); }), ENOMEM);
      void* untouched = old;
      EXPECT_EQ(posix_memalign(&untouched, 64, size), ENOMEM);
      EXPECT_EQ(untouched, old);
    }
    const size_t wraps = opaque(size_t{1} << 32);
    EXPECT_EQ(errno_of_failed([&] { return calloc(wraps, wraps); }), ENOMEM);
    EXPECT_EQ(errno_of_failed([&] { return reallocarray(opaque(old), wraps, wraps); }), ENOMEM);
    EXPECT_TRUE(holds(old, 100, 7));
    free(old);
  }
}

TEST(Malloc, SuccessLeavesErrnoAlone) {
  errno = EDOM;
  for (const size_t size : kSizes) free_all(fill_memory(20 * kMiB, std::max<size_t>(size, 64)));
  malloc_trim(0);
  EXPECT_EQ(errno, EDOM);
}

#if __GLIBC_PREREQ(2, 33)
auto usage() { return mallinfo2(); }
#else
auto usage() { return mallinfo(); }
#endif

TEST(Malloc, MallinfoCountsTernsBlocks) {
  const size_t before = usage().uordblks;
  void* const block = opaque(malloc(64 * kMiB));
  const auto during = usage();
  free(block);
  EXPECT_NEAR(during.uordblks - before, 64 * kMiB, 9 * kMiB);  // A reused block may be an eighth longer.
  EXPECT_EQ(during.arena, during.uordblks + during.fordblks);
  EXPECT_LT(static_cast<size_t>(usage().uordblks), before + kMiB);
}

TEST(Malloc, BadAlignmentsActAsInGlibc) {
  void* block = nullptr;
  for (const size_t alignment : {0, 1, 4, 24, 100}) EXPECT_EQ(posix_memalign(&block, alignment, 8), EINVAL);
  EXPECT_EQ(errno_of_failed([] { return memalign(opaque(SIZE_MAX), 8); }), EINVAL);
  EXPECT_EQ(errno_of_failed([] { return memalign(opaque(size_t{1} << 63), 8); }), ENOMEM);
  EXPECT_TRUE(is_terns(memalign(opaque(0), 8)));
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(is_aligned(memalign(opaque(100), 8), 128));
}

TEST(Malloc, EveryAlignmentHoldsAtEverySize) {
  for (size_t alignment = 1; alignment <= 16 * kMiB; alignment *= 2) {
    for (size_t size = 0; size < 100 * kKiB; size += size / 8 + 1) {
      void* const blocks[] = {memalign(alignment, size), memalign(alignment, size), memalign(alignment, size)};
      for (void* block : blocks) {
        ASSERT_TRUE(is_aligned(block, std::max<size_t>(alignment, 16))) << size << " at " << alignment;
        ASSERT_GE(malloc_usable_size(block), size);
        free(block);
      }
    }
  }
  EXPECT_TRUE(is_aligned(valloc(1), 4096));
  for (size_t size = 0; size < 100 * kKiB; size += 1000) EXPECT_EQ(malloc_usable_size(pvalloc(size)) % 4096, 0);
}

TEST(Malloc, RoundingWastesAtMostAnEighth) {
  for (size_t size = 1; size <= 32 * kKiB; ++size) {
    void* block = malloc(size);
    ASSERT_GE(malloc_usable_size(block), size);
    ASSERT_LE(malloc_usable_size(block), size + std::max<size_t>(size / 8, 15));
    free(block);
  }
}

TEST(Malloc, CallocZeroesReusedMemoryAndLeavesFreshPagesUntouched) {
  for (const size_t size : kSizes) {
    free(filled(size));
    EXPECT_TRUE(holds(calloc(1, size), size, 0)) << size;
  }
  const size_t before = resident();
  EXPECT_TRUE(is_terns(calloc(1, 512 * kMiB)));
  EXPECT_LT(resident(), before + 4 * kMiB);
}

TEST(Malloc, ALargeBlockGrowsAndShrinksInPlace) {
  void* const block = filled(64 * kMiB, 3);
  for (size_t size = 65 * kMiB; size < 512 * kMiB; size += size / 3) ASSERT_EQ(realloc(opaque(block), size), block);
  EXPECT_TRUE(holds(block, 64 * kMiB, 3));
  EXPECT_EQ(realloc(opaque(block), kMiB), block);
  EXPECT_EQ(malloc_usable_size(block), kMiB);
}

TEST(Malloc, GrowthInSmallStepsCopiesLinearly) {
  void* blocks[2] = {};
  size_t copied = 0;
  for (size_t size = 8; size <= 4 * kMiB; size += 8) {
    for (void*& block : blocks) {
      void* const old = opaque(block);
      block = realloc(block, size);
      if (block != old) copied += size;
    }
  }
  EXPECT_LT(copied, 6 * 8 * kMiB);
}

TEST(Malloc, RandomCallsKeepBlocksApartAndIntact) {
  struct Live {
    size_t size;
    uint8_t byte;
  };
  std::mt19937_64 random(1);
  std::map<char*, Live> live;
  std::vector<char*> slots(2000);
  for (int step = 0; step < 100'000; ++step) {
    char*& block = slots[random() % slots.size()];
    const size_t size = 1 + random() % (size_t{2} << random() % (step % 50 == 0 ? 21 : 14));
    Live old{};
    if (block != nullptr) {
      old = live.extract(block).mapped();
      ASSERT_TRUE(holds(block, old.size, old.byte)) << "step " << step;
    }
    if (const size_t kind = random() % 4; kind == 0) {
      block = static_cast<char*>(realloc(block, size));
      ASSERT_TRUE(holds(block, std::min(size, old.size), old.byte)) << "step " << step;
    } else {
      free(block);
      block = static_cast<char*>(kind == 1   ? calloc(1, size)
                                 : kind == 2 ? malloc(size)
                                             : memalign(size_t{1} << random() % 17, size));
      ASSERT_TRUE(kind != 1 || holds(block, size, 0)) << "step " << step;
    }
    const Live fresh{malloc_usable_size(block), static_cast<uint8_t>(step)};
    ASSERT_GE(fresh.size, size);
    const auto next = live.lower_bound(block);
    ASSERT_TRUE(next == live.end() || block + fresh.size <= next->first);
    ASSERT_TRUE(next == live.begin() || std::prev(next)->first + std::prev(next)->second.size <= block);
    memset(block, fresh.byte, fresh.size);
    live.emplace(block, fresh);
    if (step % 20'000 == 0) malloc_trim(0);
  }
}

TEST(New, CallsTheHandlerUntilItGivesUp) {
  static int calls = 0;
  for (const size_t size : kImpossible) {
    calls = 0;
    std::set_new_handler([] {
      if (++calls == 3) std::set_new_handler(nullptr);
    });
    EXPECT_THROW(opaque(operator new(opaque(size))), std::bad_alloc);
    EXPECT_EQ(calls, 3);
    EXPECT_THROW(opaque(operator new[](opaque(size), std::align_val_t{64})), std::bad_alloc);
    EXPECT_EQ(opaque(operator new(opaque(size), std::nothrow)), nullptr);
    EXPECT_EQ(opaque(operator new[](opaque(size), std::align_val_t{64}, std::nothrow)), nullptr);
  }
  std::set_new_handler([] { throw 7; });
  EXPECT_THROW(opaque(operator new(opaque(kImpossible[0]))), int);
  std::set_new_handler(nullptr);
}

TEST(Misuse, AForeignPointerEndsTheProcess) {
  static int global = 0;
  int local = 0;
  void* mapped = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (void* address : std::initializer_list<void*>{&global, &local, mapped}) {
    EXPECT_EXIT(free(opaque(address)), testing::ExitedWithCode(2), "invalid pointer 0x.* did not come from Tern");
  }
  EXPECT_DEATH(opaque(realloc(opaque(mapped), 10)), "did not come from Tern");
}

TEST(Misuse, AnInteriorPointerEndsTheProcess) {
  for (const size_t size : {size_t{48}, size_t{5000}, kMiB}) {
    for (const size_t offset : {size_t{1}, size_t{16}, size / 2}) {
      EXPECT_DEATH(free(opaque(static_cast<char*>(malloc(size)) + offset)), "not the start of a block");
    }
  }
}

// Where the slot after a span's last would be. Spans are whole pages of 8 KiB, and those of these sizes have 32 KiB.
TEST(Misuse, APointerIntoTheTailOfASpanEndsTheProcess) {
  constexpr size_t kPage = 8 << 10, kSpan = 32 << 10, kBitmapOfSmallest = 256;
  for (const size_t size : {16, 48, 1152}) {
    const size_t used = size == 16 ? kSpan - kBitmapOfSmallest : kSpan / size * size;
    std::vector<char*> blocks(16 * kSpan / size);
    for (char*& block : blocks) block = static_cast<char*>(malloc(size));
    std::ranges::sort(blocks);
    const auto is_block = [&](char* address) { return std::ranges::binary_search(blocks, address); };
    const auto start = std::ranges::find_if(blocks, [&](char* block) {
      return reinterpret_cast<uintptr_t>(block) % kPage == 0 && is_block(block + used - size) &&
             !is_block(block + used);
    });
    ASSERT_NE(start, blocks.end()) << size;
    // The first free leaves room in the thread's cache.
    EXPECT_DEATH((free(*start), opaque(malloc(size)), free(opaque(*start + used))), "not the start of a block") << size;
    for (char* block : blocks) free(block);
  }
}

TEST(Misuse, AnImmediateDoubleFreeEndsTheProcess) {
  for (const size_t size : kSizes) {
    void* block = malloc(size);
    EXPECT_DEATH((free(opaque(block)), free(opaque(block))), "double free") << size;
  }
}

TEST(Misuse, ALaterDoubleFreeIsCaughtWhenTheCacheIsFlushed) {
  void* block = malloc(100);
  void* other = malloc(100);
  EXPECT_DEATH((free(opaque(block)), free(opaque(other)), free(opaque(block)), malloc_trim(0)), "double free");
}

TEST(Misuse, WritesToFreedBlocksCannotMisleadTheAllocator) {
  for (const size_t size : {16, 100, 5000}) {
    const std::vector<void*> blocks = fill_memory(5000 * size, size);
    for (size_t i = 0; i < blocks.size(); i += 2) free(opaque(blocks[i]));
    for (size_t i = 0; i < blocks.size(); i += 2) memset(blocks[i], 0x41, size);
    std::vector<void*> again = fill_memory(5000 * size, size);
    EXPECT_TRUE(std::ranges::all_of(again, is_terns));
    std::ranges::sort(again);
    EXPECT_EQ(std::ranges::adjacent_find(again), again.end());
  }
}

}  // namespace
}  // namespace tern::test
