#include "tern/base/word_filter.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>
#include <vector>

namespace tern::base {
namespace {

constexpr size_t kPageWords = kOsPageSize / sizeof(uintptr_t);

// Pieces end anywhere, up to a page that cannot be read. Words lie on both sides of each end of the range.
TEST(WordFilter, EachThatTheCpuHasAgreesWithALoop) {
  auto* const page =
      static_cast<uintptr_t*>(mmap(nullptr, 2 * kOsPageSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(page, kOsPageSize, PROT_READ | PROT_WRITE), 0);
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    const uintptr_t low = round % 10 == 0 ? 0 : random() >> round % 40;
    const size_t extent = random() % 1000;
    const uintptr_t near[] = {0, low - 1, low, low + extent / 2, low + extent - 1, low + extent, low ^ 1ULL << 63};
    for (uintptr_t& word : std::span(page, kPageWords)) word = near[random() % std::size(near)];

    std::vector<Piece> pieces(1 + random() % 6);
    std::vector<uintptr_t> expected;
    uint64_t expected_bits = 0;
    for (Piece& piece : pieces) {
      const size_t count = random() % (1 + (&piece == pieces.data() ? WordFilter::kMaxWordsToFind : 150));
      const uintptr_t* const first = page + kPageWords - count - random() % 2 * (random() % 100);
      piece = {reinterpret_cast<uintptr_t>(first), count * sizeof(uintptr_t)};
      for (size_t i = 0; i < count; ++i) {
        if (first[i] - low >= extent) continue;
        expected.push_back(first[i]);
        if (&piece == pieces.data()) expected_bits |= uint64_t{1} << i;
      }
    }
    for (const WordFilter& filter : WordFilter::supported()) {
      constexpr uintptr_t kFence = 0xfe7ce;
      std::vector<uintptr_t> found(expected.size() + WordFilter::kSpareWords + 1, kFence);
      const uintptr_t* const end = filter.copy(pieces, low, extent, found.data());
      ASSERT_EQ(found.back(), kFence) << filter.name;
      found.resize(end - found.data());
      ASSERT_EQ(found, expected) << filter.name;
      ASSERT_EQ(filter.find(pieces[0], low, extent), expected_bits) << filter.name;
    }
  }
  munmap(page, 2 * kOsPageSize);
}

}  // namespace
}  // namespace tern::base
