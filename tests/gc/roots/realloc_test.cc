// C code grows its arrays with realloc, whatever they hold. Under Tern's malloc that loses no Ptr.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "helpers/collector.h"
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
  // The last step moves pages in place of copying them.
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

}  // namespace
}  // namespace tern::test
