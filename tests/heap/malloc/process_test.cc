// Threads, fork, dlopen, and what goes back to the OS.
#include <gtest/gtest.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <filesystem>
#include <latch>
#include <random>
#include <thread>

#include "heap/malloc/support.h"
#include "helpers/key_destructors.h"

namespace tern::test {
namespace {

using namespace std::chrono_literals;

// Threads swap blocks through shared slots, so most are freed by another thread. Each block says what it must hold.
class Exchange {
 public:
  ~Exchange() {
    for (std::atomic<size_t*>& slot : slots_) release(slot);
  }

  void run(uint64_t seed, int steps) {
    std::mt19937_64 random(seed);
    std::vector<size_t*> held;
    for (int step = 0; step < steps; ++step) {
      const size_t size = 16 + random() % (size_t{16} << random() % (step % 64 == 0 ? 14 : 8));
      auto* block = static_cast<size_t*>(filled(size, static_cast<uint8_t>(random())));
      *block = size << 8 | static_cast<uint8_t>(block[1]);
      held.push_back(slots_[random() % std::size(slots_)].exchange(block));
      if (random() % 100 != 0 && step != steps - 1) continue;
      for (size_t* old : held) release(old);
      held.clear();
    }
  }

 private:
  static void release(size_t* block) {
    if (block != nullptr && !holds(block + 1, (*block >> 8) - 8, *block)) ADD_FAILURE() << "two threads had " << block;
    free(block);
  }

  std::atomic<size_t*> slots_[1000] = {};
};

TEST(Threads, BlocksCrossBetweenThreadsThatComeAndGoWhileCachesAreRaided) {
  Exchange exchange;
  const std::jthread raider([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      malloc_trim(0);
      std::this_thread::sleep_for(100us);
    }
  });
  for (const int count : {2, 4, 100}) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back([&, i] { exchange.run(i, 600'000 / count); });
  }
}

TEST(Threads, AConsumersFreesReachTheProducer) {
  const size_t before = resident();
  for (int round = 0; round < 100; ++round) std::thread(free_all, fill_memory(4 * kMiB, 200)).join();
  EXPECT_LT(resident(), before + 16 * kMiB);
}

TEST(Threads, WhatDeadThreadsHeldIsReused) {
  const size_t before = resident();
  std::vector<void*> survivors;
  for (int round = 0; round < 300; ++round) {
    std::thread([&] {
      for (size_t size = 16; size <= 64 * kKiB; size *= 2) free_all(fill_memory(128 * kKiB, size));
      survivors.push_back(filled(100));
    }).join();
  }
  EXPECT_LT(resident(), before + 8 * kMiB);
}

// Runs `first` on each of some threads, which then sleep until this is destroyed.
class IdleThreads {
 public:
  template <typename First>
  IdleThreads(int count, First first) : ready_(count) {
    for (int i = 0; i < count; ++i) {
      threads_.emplace_back([=, this] {
        first();
        ready_.count_down();
        finish_.wait();
      });
    }
    ready_.wait();
  }
  ~IdleThreads() { finish_.count_down(); }

 private:
  std::latch ready_;
  std::latch finish_{1};
  std::vector<std::jthread> threads_;
};

TEST(Threads, WhatIsFreedToAnIdleThreadIsReused) {
  // With every tenth block left, no span empties.
  for (const size_t kept_share : {SIZE_MAX, size_t{10}}) {
    std::vector<void*> blocks;
    const IdleThreads owner(1, [&] { blocks = fill_memory(40 * kMiB, 500); });
    const size_t before = resident();
    for (size_t i = 1; i < blocks.size(); ++i) {
      if (i % kept_share != 0) free(blocks[i]);
    }
    fill_memory(35 * kMiB, 500);
    EXPECT_LT(resident(), before + 8 * kMiB);
  }
}

// Keeps malloc's slow paths in use until the resident size is under `goal`.
bool falls_to(size_t goal) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (resident() > goal && std::chrono::steady_clock::now() < deadline) {
    for (int i = 0; i < 100; ++i) free(opaque(malloc(64 * kKiB)));
    std::this_thread::sleep_for(10ms);
  }
  return resident() <= goal;
}

TEST(Release, IdleThreadsCachesAndIdlePagesGoBackToTheOs) {
  const size_t before = resident();
  const IdleThreads threads(20, [] { free(filled(3 * kMiB)); });
  ASSERT_GT(resident(), before + 40 * kMiB);
  EXPECT_TRUE(falls_to(before + 8 * kMiB)) << resident() - before;
}

TEST(Release, ASpikeGoesBackAsItIsFreed) {
  const size_t before = resident();
  free_all(fill_memory(400 * kMiB, 1000));
  EXPECT_LT(resident(), before + 40 * kMiB);
}

TEST(Release, ARepeatedSpikeIsKeptAndThenGoesBackWithNoFurtherCall) {
  const auto threads = [] { return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task")); };
  const size_t before = resident();
  const auto threads_before = threads();
  for (int spike = 0; spike < 3; ++spike) free_all(fill_memory(200 * kMiB, 1000));
  EXPECT_GT(resident(), before + 150 * kMiB);
  // Reading /proc allocates, so this looks at nothing until it has slept through.
  std::this_thread::sleep_for(8s);
  EXPECT_LT(resident(), before + 40 * kMiB);
  for (int looks = 0; looks < 600 && threads() > threads_before; ++looks) std::this_thread::sleep_for(50ms);
  EXPECT_EQ(threads(), threads_before);
}

TEST(Release, HugeBlocksThatReplaceEachOtherAreNotFaultedInAgain) {
  std::mt19937 random(1);
  std::array<void*, 10> blocks{};
  const auto faults_of = [&](int count) {
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_SELF, &before);
    for (int i = 0; i < count; ++i)
      free(std::exchange(blocks[random() % blocks.size()], filled((5 + random() % 20) * kMiB)));
    getrusage(RUSAGE_SELF, &after);
    return after.ru_minflt - before.ru_minflt;
  };
  faults_of(100);
  EXPECT_LT(faults_of(100), 100 * (15 * kMiB / 4096) / 10);
  for (void* block : blocks) free(block);
}

TEST(Release, TrimGivesBackAllButTheSpansInUse) {
  const size_t before = resident();
  std::vector<void*> blocks = fill_memory(100 * kMiB, kKiB);
  for (size_t i = 0; i < blocks.size(); i += 2048) blocks[i] = nullptr;  // One in each huge page stays.
  free_all(blocks);
  EXPECT_EQ(malloc_trim(0), 1);
  EXPECT_EQ(malloc_trim(0), 0);
  EXPECT_LT(resident(), before + 8 * kMiB);
}

TEST(Release, ALockedPageHoldsBackOnlyItsNeighbours) {
  const size_t before = resident();
  const std::vector<void*> blocks = fill_memory(50 * kMiB, kMiB);
  if (mlock(blocks.back(), 4096) != 0) GTEST_SKIP() << "this process may not lock memory";
  free_all(blocks);
  malloc_trim(0);
  EXPECT_LT(resident(), before + 8 * kMiB);
  EXPECT_TRUE(holds(calloc(1, 50 * kMiB), 50 * kMiB, 0));
}

std::atomic<int> allocations_at_exit{0};

void allocate_at_exit() {
  const std::vector<void*> blocks = fill_memory(64 * kKiB, 100);
  allocations_at_exit += is_terns(blocks.back()) ? 1 : 0;
  free_all(blocks);
  free(filled(kMiB));
}

TEST(HugePages, NeverMultiplyASparseBlockEvenAfterBlocksThatWereFilled) {
  constexpr size_t kStep = 2 * kMiB;
  const std::vector<void*> dense = fill_memory(64 * kMiB, kMiB);
  const size_t before = resident();
  std::vector<void*> sparse;
  for (const size_t size : {2 * kStep, 4 * kStep, 32 * kStep, 128 * kStep}) {
    auto* const block = static_cast<char*>(opaque(realloc(opaque(malloc(size / 2)), size)));
    for (size_t at = 0; at < size; at += kStep) *opaque(block + at) = 1;
    sparse.push_back(block);
  }
  EXPECT_LT(resident(), before + 8 * kMiB);
  free_all(sparse);
  free_all(dense);
}

size_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST(Realloc, MovesLargeBlocksWithoutTwiceTheMemoryAndLeavesNoMappingsBehind) {
  constexpr size_t kLargest = 256 * kMiB;
  free(filled(16 * kMiB));
  const size_t mappings = mapping_count();
  // Each is in the other's way.
  char* columns[2] = {};
  int moves = 0;
  for (size_t size = 0, next = kMiB; next <= kLargest; size = next, next *= 2) {
    for (char*& column : columns) {
      const auto before = reinterpret_cast<uintptr_t>(column);
      column = static_cast<char*>(realloc(column, next));
      moves += reinterpret_cast<uintptr_t>(column) != before ? 1 : 0;
      memset(column + size, std::countr_zero(next), next - size);
    }
  }
  EXPECT_GT(moves, 8);
  free(opaque(malloc(kLargest)));
  columns[0] = static_cast<char*>(realloc(columns[0], 4 * kLargest));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  EXPECT_LT(usage.ru_maxrss * kKiB, 2 * kLargest + kLargest / 4);
  for (char* column : columns) {
    for (size_t size = kMiB; size < kLargest; size *= 2) EXPECT_TRUE(holds(column + size, size, std::bit_width(size)));
    free(column);
  }
  EXPECT_LE(mapping_count(), mappings + 2);
}

// The kernel may then move some of a block's mappings, and fail at the next.
TEST(Realloc, LosesNothingNearTheLimitOfMappings) {
  size_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  if (limit > size_t{1} << 21) GTEST_SKIP() << "vm.max_map_count is out of reach";
  constexpr size_t kPage = 4 * kKiB;
  // Each change of protection splits this.
  auto* const pages =
      static_cast<char*>(mmap(nullptr, 2 * limit * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  size_t split = 0;
  const auto leave_mappings = [&](size_t pairs) {
    while (mprotect(pages + (2 * split + 1) * kPage, kPage, PROT_READ) == 0) ++split;
    for (; pairs > 0; --pairs) mprotect(pages + (2 * --split + 1) * kPage, kPage, PROT_NONE);
  };
  std::vector<void*> obstacles;
  obstacles.reserve(100);
  for (size_t pairs = 1; pairs <= 5; ++pairs) {
    leave_mappings(50);
    size_t size = 8 * kMiB;
    void* block = filled(size);
    for (int moves = 0; moves < 5; ++moves, size += size / 2) {
      obstacles.push_back(opaque(malloc(2 * size)));
      if (moves == 4) leave_mappings(pairs);
      block = realloc(block, size + size / 2);
      ASSERT_TRUE(holds(block, size, 1)) << pairs;
      memset(block, 1, size + size / 2);
    }
    leave_mappings(50);
    free(block);
  }
  munmap(pages, 2 * limit * kPage);
  free_all(obstacles);
}

TEST(Threads, DestructorsMayAllocateAsAThreadExits) {
  // This key is younger than malloc's, so its destructor runs once the cache has gone, in each of glibc's rounds.
  static pthread_key_t key;
  pthread_key_create(&key, [](void* value) {
    allocate_at_exit();
    pthread_setspecific(key, value);
  });
  const size_t before = resident();
  for (int i = 0; i < 100; ++i) {
    std::thread([] {
      thread_local const struct Local {
        ~Local() { allocate_at_exit(); }
      } local;
      pthread_setspecific(key, &local);
    }).join();
  }
  EXPECT_EQ(allocations_at_exit, 100 * (1 + PTHREAD_DESTRUCTOR_ITERATIONS));
  EXPECT_LT(resident(), before + 8 * kMiB);
}

// Before any constructor, so these handlers run while malloc's have it locked.
void* first_block = nullptr;
void before_constructors() {
  const auto allocate = [] { free(filled(9 * kMiB)); };
  pthread_atfork(allocate, allocate, allocate);
  first_block = malloc(100);
}
[[gnu::used, gnu::section(".preinit_array")]] void (*const kPreinit)() = before_constructors;

TEST(Process, MallocWorksBeforeAnyConstructor) { EXPECT_TRUE(is_terns(first_block)); }

TEST(Process, TheChildOfAThreadedParentMayAllocate) {
  Exchange exchange;
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&](const std::stop_token& stop) {
      for (uint64_t seed = 0; !stop.stop_requested(); ++seed) {
        std::thread([&] { exchange.run(seed, 2000); }).join();
        malloc_trim(0);
      }
    });
  }
  for (int round = 0; round < 30; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      exchange.run(1, 3000);
      std::thread([&] { exchange.run(2, 3000); }).join();
      malloc_trim(0);
      _exit(testing::Test::HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0) << "round " << round;
  }
}

TEST(Process, ALoadedLibraryAllocatesFromTern) {
  for (int round = 0; round < 20; ++round) {
    std::thread([] {
      void* library = dlopen(TERN_PLUGIN, RTLD_NOW);
      ASSERT_NE(library, nullptr) << dlerror();
      EXPECT_TRUE(is_terns(reinterpret_cast<const void* (*)()>(dlsym(library, "allocated_while_loading"))()));
      EXPECT_TRUE(is_terns(reinterpret_cast<const void* (*)()>(dlsym(library, "thread_local_block"))()));
      dlclose(library);
    }).join();
  }
}

TEST(Malloc, AThreadThatFirstUsesItInAKeyDestructorLeavesNothing) {
  for (int round = 1; round <= kDestructorRounds; ++round) {
    const size_t before = resident();
    for (int thread = 0; thread < 2000; ++thread) {
      const std::vector<void*> blocks = fill_memory(64 * kKiB, kKiB);
      end_a_thread_with(round, [&] { free_all(blocks); });
      end_a_thread_with(round, [] { free(filled(kKiB)); });
    }
    EXPECT_LT(resident(), before + 8 * kMiB) << "round " << round;
  }
}

}  // namespace
}  // namespace tern::test
