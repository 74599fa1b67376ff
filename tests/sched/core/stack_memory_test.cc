// The size of goroutines' stacks, and what becomes of their pages.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <numeric>
#include <set>

#include "sched/support.h"
#include "tern/gc/testing.h"

namespace tern::test {
namespace {

template <size_t kSize>
[[gnu::noinline]] char* touch_stack() {
  std::array<char, kSize> frame;
  frame.fill(1);
  char* deepest = frame.data();
  asm volatile("" : "+r"(deepest)::"memory");
  return deepest;
}

bool is_resident(char* address) {
  unsigned char resident = 0;
  EXPECT_EQ(mincore(address - reinterpret_cast<uintptr_t>(address) % base::kOsPageSize, 1, &resident), 0);
  return (resident & 1) != 0;
}

TEST(Stack, IsAsLargeAsAskedAndItsDeepPagesAreGivenBack) {
  constexpr size_t kSize = size_t{3} << 20;
  const Chan<char*> deepest(0);
  const Chan<Unit> release(0);
  WaitGroup group;
  group.go({.stack_size = kSize + 8192}, [&] {
    std::array<int, 3000> kept;
    std::iota(kept.begin(), kept.end(), 0);
    base::escape(kept.data());
    char* const address = touch_stack<kSize>();
    EXPECT_TRUE(is_resident(address));
    deepest.send(address);
    release.recv();
    EXPECT_EQ(std::accumulate(kept.begin(), kept.end(), 0), 2999 * 3000 / 2);
  });
  char* const address = *deepest.recv();
  EXPECT_TRUE(eventually([&] { return !is_resident(address); }));
  release.close();
}

TEST(Stack, IsReused) {
  const size_t before = sched::scheduler_stats().stacks;
  run([] {
    for (int round = 0; round < 1000; ++round) {
      WaitGroup group;
      for (int i = 0; i < 10; ++i) group.go([] { yield(); });
    }
  });
  // Each processor caches a few.
  EXPECT_LT(sched::scheduler_stats().stacks - before, 50 * max_procs());
}

TEST(Stack, WhatAnEndedGoroutineLeftOnItRetainsNothing) {
  const Procs procs(1);
  run([] {
    const Chan<Unit> release(0);
    WaitGroup parked;
    for (int i = 0; i < 100; ++i) {
      WaitGroup().go([] {
        std::array<Ptr<Counted>, 200> held;
        held.fill(make<Counted>());
      });
      parked.go([&] {
        std::array<char, 4096> uninitialised;
        asm volatile("" ::"r"(&uninitialised));
        release.recv();
      });
      await_status("chan receive", i + 1);
    }
    collect();
    EXPECT_LT(Counted::live, 10);
    release.close();
  });
  EXPECT_TRUE(eventually([] { return collect(), Counted::live == 0; }));
}

}  // namespace
}  // namespace tern::test
