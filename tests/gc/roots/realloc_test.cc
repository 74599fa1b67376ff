// C code grows its arrays with realloc, whatever they hold. Under Tern's malloc that loses no Ptr.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "helpers/collector.h"
#include "helpers/constant_collection.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

TEST(Realloc, CarriesPtrsToTheNewBlock) {
  constexpr size_t kCount = 100;
  void* block = malloc(kCount * sizeof(Ptr<size_t>));
  std::vector<Weak<size_t>> objects;
  without_a_trace([&] {
    for (size_t i = 0; i < kCount; ++i) {
      objects.emplace_back(*new (static_cast<Ptr<size_t>*>(block) + i) Ptr(make<size_t>(i)));
    }
  });
  for (const size_t size : {size_t{4000}, size_t{100'000}, 9 * kMiB, 40 * kMiB}) {
    void* const neighbour = malloc(size);
    base::escape(neighbour);
    without_a_trace([&] { block = realloc(block, size); });
    collect();
    without_a_trace([&] { EXPECT_EQ(std::ranges::count(objects, nullptr, &Weak<size_t>::lock), 0) << size; });
    free(neighbour);
  }
  free(block);
  collect();
  EXPECT_GT(std::ranges::count(objects, nullptr, &Weak<size_t>::lock), kCount / 2);
}

// Without Ptrs, blocks of this size have their pages moved, which leaves a moment in which neither place has the data.
TEST(Realloc, CarriesPtrsInALargeBlockWhileCyclesRun) {
  constexpr size_t kSize = 9 * kMiB, kStep = kSize / sizeof(void*) / 10'000;
  const auto slot = [](void* block, size_t i) { return static_cast<Ptr<size_t>*>(block) + i * kStep; };
  void* block = malloc(kSize);
  std::vector<Weak<size_t>> objects;
  for (size_t i = 0; i < 10'000; ++i) objects.emplace_back(*new (slot(block, i)) Ptr(make<size_t>(i)));
  const ConstantCollection collecting;
  int rounds = 0;
  int moves = 0;
  for (const uint64_t last = mem_stats().num_gc + 100; ++rounds < 20 || mem_stats().num_gc < last;) {
    // Takes the room behind it, so that it cannot grow where it is.
    std::vector<void*> others{malloc(kSize)};
    while (others.size() < 40 && others.back() != static_cast<char*>(block) + kSize) others.push_back(malloc(kSize));
    std::for_each(others.begin(), others.end() - 1, free);
    const auto before = reinterpret_cast<uintptr_t>(block);
    block = realloc(realloc(block, 3 * kSize), kSize);
    moves += reinterpret_cast<uintptr_t>(block) != before ? 1 : 0;
    free(others.back());
  }
  EXPECT_GT(moves, 0);
  EXPECT_EQ(std::ranges::count(objects, nullptr, &Weak<size_t>::lock), 0);
  free(block);
}

}  // namespace
}  // namespace tern::test
