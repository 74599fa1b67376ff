// A quick run of each target, where there is no libFuzzer.
#include <gtest/gtest.h>

#include <random>

#include "fuzz/registry.h"

namespace tern::fuzz {
namespace {

void mutate(std::string& input, const Seeds& seeds, std::mt19937& random) {
  const std::string& other = seeds[random() % seeds.size()];
  const size_t at = random() % (input.size() + 1);
  const size_t length = 1 + random() % 8;
  switch (random() % 4) {
    case 0:
      input.erase(at, length);
      break;
    case 1:
      input.insert(at, other, random() % (other.size() + 1), length);
      break;
    case 2:
      input.insert(at, length * 3, "09 ."[random() % 4]);
      break;
    default:
      input.replace(at, 1, 1, static_cast<char>(random()));
  }
}

class Fuzz : public testing::TestWithParam<size_t> {};

TEST_P(Fuzz, SeedsAndTheirMutationsKeepThePromises) {
  const Target& target = targets()[GetParam()];
  const Seeds seeds = target.seeds();
  std::mt19937 random(1);
  for (size_t run = 0; run < seeds.size() + target.quick_runs; ++run) {
    std::string input = seeds[run % seeds.size()];
    for (size_t n = run < seeds.size() ? 0 : 1 + random() % 3; n > 0; --n) mutate(input, seeds, random);
    ASSERT_NO_THROW(target.check(input)) << testing::PrintToString(input);
  }
}

INSTANTIATE_TEST_SUITE_P(Parsers, Fuzz, testing::Range<size_t>(0, targets().size()),
                         [](const auto& each) { return targets()[each.param].name; });

}  // namespace
}  // namespace tern::fuzz
