// malloc beside the rest of the runtime.
#include <gtest/gtest.h>
#include <malloc.h>

#include <atomic>
#include <string>
#include <thread>

#include "heap/malloc/support.h"
#include "helpers/threads.h"
#include "tern/base/internal/os.h"
#include "tern/base/internal/thread.h"
#include "tern/heap/free_observer.h"
#include "tern/heap/malloc_link.h"
#include "tern/tern.h"

extern "C" const char __start_tern_no_preempt[], __stop_tern_no_preempt[];  // NOLINT: the linker names them.

namespace tern::test {
namespace {

TEST(Managed, TernsMallocIsNotTakenForGlibcs) { EXPECT_FALSE(base::malloc_is_glibcs()); }

// Ptrs are handled on threads that then exit, so that no stack retains anything.
TEST(Managed, ABlockKeepsItsObjectsUntilItIsFreed) {
  std::vector<void*> blocks;
  std::vector<Weak<int>> watched;
  std::thread([&] {
    for (const size_t size : {size_t{16}, size_t{400}, size_t{5008}, 32 * kKiB, kMiB}) {
      for (const size_t offset : {size_t{0}, size / 2, size - 8}) {
        for (int i = 0; i < 4; ++i) {
          blocks.push_back(malloc(size));
          watched.emplace_back(*new (static_cast<char*>(blocks.back()) + offset) Ptr<int>(make<int>(i)));
        }
      }
    }
  }).join();
  const auto alive = [&] {
    collect();
    ptrdiff_t count = 0;
    std::thread([&] { count = std::ranges::count_if(watched, [](const Weak<int>& w) { return !!w.lock(); }); }).join();
    return count;
  };
  EXPECT_EQ(alive(), std::ssize(watched));
  free_all(blocks);
  EXPECT_EQ(alive(), 0);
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

TEST(Managed, MallocGrowthStartsCycles) {
  // These objects alone would never reach the heap's goal.
  for (int count = 0; mem_stats().num_gc < 3; ++count) {
    ASSERT_LT(count, 2000);
    make<std::string>(kMiB, 'x');
    ASSERT_TRUE(await_sleeping_threads());  // A cycle that this called for has had its turn.
  }
}

TEST(Managed, DeleteIsMallocsOwnAndReportsABlockOnlyWhenAsked) {
  static size_t reported = 0;
  const auto hook = std::exchange(heap::free_observer.on_free, [](void*, size_t size) noexcept { reported += size; });
  const auto churn = [] { operator delete(opaque(operator new(64)), 64); };
  churn();
  EXPECT_EQ(reported, 0);
  heap::free_interest()->every_block = 1;
  churn();
  heap::free_interest()->every_block = 0;
  EXPECT_EQ(reported, 64);
  heap::free_observer.on_free = hook;

  const auto entry = reinterpret_cast<uintptr_t>(static_cast<void (*)(void*, size_t)>(operator delete));
  EXPECT_GE(entry, reinterpret_cast<uintptr_t>(__start_tern_no_preempt));
  EXPECT_LT(entry, reinterpret_cast<uintptr_t>(__stop_tern_no_preempt));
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
  static const std::atomic<uint32_t> kRateChanges{0};
  static constexpr heap::MallocSampler kSampler{
      .distance = []() noexcept { return kDistance; },
      .allocated = [](size_t, size_t) noexcept -> uint64_t {
        free(filled(2 * kDistance));
        return ++sampled;
      },
      .freed = [](uint64_t) noexcept { ++freed; },
      .rate_changes = kRateChanges,
  };
  tern_malloc_link.sampler = &kSampler;
  std::thread([] {
    for (int i = 0; i < 100 * 1001; ++i) {
      void* small = filled(100);
      EXPECT_EQ(malloc_usable_size(small), 112U) << "sampled or not";
      free(small);
    }
    EXPECT_EQ(sampled, 100);
    EXPECT_EQ(freed, 100);
    void* block = filled(kMiB);
    EXPECT_EQ(sampled - freed, 1);
    block = opaque(realloc(block, 2 * kMiB));
    EXPECT_EQ(sampled, 102);
    free(block);
    EXPECT_EQ(freed, 102);
  }).join();
}

}  // namespace
}  // namespace tern::test
