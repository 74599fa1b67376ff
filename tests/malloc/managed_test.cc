// malloc beside the rest of the runtime.
#include <gtest/gtest.h>

#include <atomic>
#include <map>
#include <memory>
#include <thread>

#include "malloc/support.h"
#include "tern/base/thread.h"
#include "tern/heap/malloc_link.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

TEST(Managed, FreeWipesThePtrsInABlockOfAnySize) {
  const Ptr<int> object = make<int>(1);
  for (const size_t size : {size_t{16}, size_t{400}, size_t{5000}, 32 * kKiB, kMiB}) {
    for (const size_t offset : {size_t{0}, size / 2, size - 8}) {
      for (void* block : fill_memory(4 * size, size)) {
        char* const slot = opaque(static_cast<char*>(block) + offset);
        new (slot) Ptr<int>(object);
        ASSERT_FALSE(holds(slot, 8, 0));
        free(block);
        ASSERT_TRUE(holds(slot, 8, 0)) << offset << " of " << size;
      }
    }
  }
}

TEST(Managed, AStdContainerKeepsItsObjectsOnlyWhileItLives) {
  constexpr int kCount = 1000;
  std::vector<Weak<int>> watched;
  auto owner = std::make_unique<std::map<int, Ptr<int>>>();
  std::thread([&] {
    for (int i = 0; i < kCount; ++i) watched.emplace_back((*owner)[i] = make<int>(i));
  }).join();
  const auto alive = [&] {
    collect();
    ptrdiff_t count = 0;
    std::thread([&] { count = std::ranges::count_if(watched, [](const Weak<int>& w) { return !!w.lock(); }); }).join();
    return count;
  };
  EXPECT_EQ(alive(), kCount);
  owner.reset();
  EXPECT_LT(alive(), kCount / 100);
}

TEST(Managed, FreeingAManagedObjectEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(free(opaque(make<int>(1).get())), "it is a managed object");
}

TEST(Managed, MemStatsCountsMallocAndTheHeapReusesItsPages) {
  const MemStats before = mem_stats();
  const std::vector<void*> blocks = fill_memory(40 * kMiB, 256);
  const MemStats full = mem_stats();
  EXPECT_NEAR(static_cast<double>(full.malloc_bytes - before.malloc_bytes), 41 * kMiB, 2 * kMiB);
  EXPECT_GE(full.limit_used, full.malloc_bytes);
  free_all(blocks);
  EXPECT_LT(mem_stats().malloc_bytes, before.malloc_bytes + 12 * kMiB);

  const size_t resident_before = resident();
  Vector<Slice<char>> arrays;
  for (int i = 0; i < 2000; ++i) memset(arrays.emplace_back(10'000).data(), 1, 10'000);
  EXPECT_LT(resident(), resident_before + 8 * kMiB);
}

TEST(Managed, MallocMemoryThatGarbageOwnsPacesTheCollector) {
  for (const size_t size : {size_t{20'000}, kMiB}) {
    uint64_t peak = 0;
    for (size_t total = 0; total < 1000 * kMiB; total += size) {
      make<std::string>(size, 'x');
      if (total / size % 32 == 0) peak = std::max(peak, mem_stats().malloc_bytes);
    }
    EXPECT_LT(peak, 250 * kMiB) << size;
  }
}

TEST(Managed, MallocDoesNotAttachAThread) {
  std::thread([] {
    for (const size_t size : {size_t{16}, kMiB}) free_all(fill_memory(4 * kMiB, size));
    EXPECT_EQ(base::Thread::current(), nullptr);
  }).join();
}

TEST(Managed, GoroutinesAllocateAcrossSwitches) {
  set_max_procs(4);
  std::atomic<int> intact{0};
  WaitGroup group;
  for (uint8_t id = 0; id < 50; ++id) {
    group.go([&, id] {
      for (size_t size = 1; size <= 2000; ++size) {
        void* block = filled(size, id);
        yield();
        intact += holds(block, size, id) ? 1 : 0;
        free(block);
      }
    });
  }
  group.wait();
  EXPECT_EQ(intact, 50 * 2000);
}

TEST(Managed, TheSamplerHearsOfEachSampledBlockAndItsFree) {
  constexpr int32_t kDistance = 100'000;
  static std::atomic<int> sampled{0};
  static std::atomic<int> freed{0};
  static constexpr heap::MallocSampler kSampler{
      .distance = []() noexcept { return kDistance; },
      .allocated = [](size_t, size_t) noexcept -> uint64_t {
        free(filled(2 * kDistance));
        return ++sampled;
      },
      .freed = [](uint64_t) noexcept { ++freed; },
  };
  tern_malloc_link.sampler = &kSampler;
  std::thread([] {
    for (int i = 0; i < 100 * 1001; ++i) free(filled(100));
    EXPECT_EQ(sampled, 100);
    EXPECT_EQ(freed, 100);
    void* block = filled(kMiB);
    EXPECT_EQ(sampled - freed, 1);
    block = realloc(block, 2 * kMiB);
    EXPECT_EQ(sampled, 102);
    free(block);
    EXPECT_EQ(freed, 102);
  }).join();
}

}  // namespace
}  // namespace tern::test
