#include "pages/free_runs.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "heap/damage.h"
#include "tern/heap/page_heap.h"

namespace tern::heap {
namespace {

using test::entry_of;
using test::notices;

// A set of its own, over pages that the page heap has handed out.
class FreeRunsTest : public testing::Test {
 protected:
  static constexpr size_t kPages = 1000;
  static constexpr uint8_t kId = 3;

  ~FreeRunsTest() override {
    while (Span* run = runs.largest()) runs.remove(*run, run->first_page(), run->pages);
    free_span(whole);
  }

  Span* const whole = allocate_span(kPages + 2, Use::malloc, Source::sparse);
  const size_t first = whole->first_page() + 1;
  FreeRuns runs{kId};
};

// The first page and the length of each run.
std::map<size_t, size_t> runs_in(const std::vector<bool>& is_free) {
  std::map<size_t, size_t> runs;
  for (size_t page = 0, start = 0; page < is_free.size(); ++page) {
    is_free[page] ? ++runs[start] : start = page + 1;
  }
  return runs;
}

TEST_F(FreeRunsTest, MergesAndSplitsAsABitmapWould) {
  std::mt19937 random(1);
  std::vector<bool> is_free(kPages);
  for (int step = 0; step < 3000; ++step) {
    const size_t page = random() % kPages;
    const size_t most = std::min<size_t>(page + 1 + random() % (1U << random() % 9), kPages);
    size_t end = page;
    while (end < most && is_free[end] == is_free[page]) ++end;
    if (is_free[page]) {
      const size_t start = std::prev(runs_in(is_free).upper_bound(page))->first;
      runs.remove(arena.spans[first + start], first + page, end - page);
    } else {
      runs.insert(first + page, end - page);
    }
    for (size_t at = page; at < end; ++at) is_free[at].flip();

    ASSERT_TRUE(runs.is_valid());
    ASSERT_EQ(runs.pages(), std::ranges::count(is_free, true));
    const size_t wanted = 1 + random() % 100;  // Where each length has its own bin.
    size_t best = SIZE_MAX;
    for (const auto& [start, length] : runs_in(is_free)) {
      ASSERT_EQ(runs.run_at(first + start), length);
      if (length >= wanted) best = std::min(best, length);
    }
    const Span* const found = runs.find(wanted);
    ASSERT_EQ(found != nullptr, best != SIZE_MAX);
    if (found == nullptr) continue;
    ASSERT_GE(found->pages, best);
    ASSERT_LE(found->pages, best < 128 ? best : best + best / 8);
  }
}

TEST_F(FreeRunsTest, TheInvariantNoticesDamage) {
  runs.insert(first, 5);
  runs.insert(first + 10, 5);
  Span& tail = arena.spans[first];
  Span& head = arena.spans[first + 10];
  const auto is_valid = [&] { return runs.is_valid(); };
  EXPECT_TRUE(notices(is_valid, run_tags[first], {}));
  EXPECT_TRUE(notices(is_valid, run_tags[first + 4], {kId, 4}));
  EXPECT_TRUE(notices(is_valid, run_tags[first + 2], {kId, 1}));
  EXPECT_TRUE(notices(is_valid, run_tags[first + 100], {kId, 1}));
  EXPECT_TRUE(notices(is_valid, head.pages, 6));
  EXPECT_TRUE(notices(is_valid, head.next, nullptr));
  EXPECT_TRUE(notices(is_valid, head.next, test::wild_span()));
  EXPECT_TRUE(notices(is_valid, tail.next, &head));
  EXPECT_TRUE(notices(is_valid, tail.previous, nullptr));
  EXPECT_TRUE(notices(is_valid, entry_of(tail, 2).flags, kMalloc));
  EXPECT_TRUE(notices([&] { return runs.is_valid_run(&tail); }, run_tags[first + 5], {kId, 1})) << "a missed merge";
}

TEST(PageHeap, TheInvariantNoticesDamageToEitherSet) {
  Span* const span = allocate_span(3, Use::malloc, Source::sparse);
  const size_t page = span->first_page() + 1;
  ASSERT_TRUE(resize_span(span, 1));
  EXPECT_TRUE(notices(page_heap_is_valid, run_tags[page], {}));
  release_free_pages(arena.size);
  EXPECT_TRUE(notices(page_heap_is_valid, run_tags[page], {}));
  EXPECT_TRUE(notices(page_heap_is_valid, arena.size, arena.size + kPageSize)) << "a page that nobody has";
  free_span(span);
}

#ifdef TERN_CHECKED
TEST(PageHeapDeathTest, TheCheckedBuildStopsAtASpanThatIsFreedTwice) {
  release_free_pages(arena.size);
  Span* const span = allocate_span(3, Use::malloc, Source::sparse);
  free_span(span);
  EXPECT_DEATH(free_span(span), "check failed");
}
#endif

}  // namespace
}  // namespace tern::heap
