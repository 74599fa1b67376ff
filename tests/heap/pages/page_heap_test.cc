#include "tern/heap/page_heap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "helpers/collector.h"
#include "tern/base/sanitizer.h"

namespace tern::heap {
namespace {

uint64_t& word_in(const Span& span, size_t page) {
  return *reinterpret_cast<uint64_t*>(span.start() + page * kPageSize);
}

size_t longest_small_span() { return std::ranges::max(kSpanLayouts, {}, &SpanLayout::pages).pages * kPageSize; }

// Makes random calls. It stamps each page that it gets, so a page that is handed out twice or released shows.
class Model {
 public:
  explicit Model(uint64_t seed) : random_(seed) {}

  size_t bytes() const { return bytes_; }

  void step() {
    Span*& span = spans_[random_() % spans_.size()];
    const size_t pages = 1 + random_() % (size_t{1} << random_() % 12);
    if (span == nullptr) {
      span = allocate_span(pages, Use::malloc, static_cast<Source>(random_() % 3));
      if (span == nullptr) return;
      ASSERT_EQ(span->pages, pages);
      ASSERT_GE(arena.offset_of(span->start()), longest_small_span())
          << "a slot's offset from the arena could point at it";
      for (size_t page = 0; span->zeroed && page < pages; ++page) ASSERT_EQ(word_in(*span, page), 0);
      stamp(*span, 0);
    } else if (random_() % 3 == 0) {
      const size_t before = span->pages;
      check(*span);
      const bool resized = resize_span(span, pages);
      ASSERT_TRUE(resized || pages > before);
      ASSERT_EQ(span->pages, resized ? pages : before);
      bytes_ -= before * kPageSize;
      stamp(*span, before);
    } else {
      give_back(span);
    }
    if (random_() % 200 == 0) release_free_pages(random_() % (size_t{8} << 20));
  }

  void clear() {
    for (Span*& span : spans_) {
      if (span != nullptr) give_back(span);
    }
  }

 private:
  static uint64_t stamp_of(const Span& span) { return span.first_page(); }

  void stamp(Span& span, size_t from) {
    bytes_ += span.bytes();
    for (size_t page = from; page < span.pages; ++page) {
      const size_t index = span.first_page() + page;
      uint8_t& card = arena.cards[index * (kPageSize / kCardSize)];
      ASSERT_EQ(page_entry(index).flags, 0);
      ASSERT_EQ(card, kCardClean);
      set_page_entries(index, 1, {kMalloc, kLarge, {}, 0});
      card = kCardWritten;
      word_in(span, page) = stamp_of(span);
    }
  }

  static void check(const Span& span) {
    for (size_t page = 0; page < span.pages; ++page) ASSERT_EQ(word_in(span, page), stamp_of(span));
  }

  void give_back(Span*& span) {
    check(*span);
    bytes_ -= span->bytes();
    free_span(std::exchange(span, nullptr));
  }

  std::mt19937_64 random_;
  std::vector<Span*> spans_{100, nullptr};
  size_t bytes_ = 0;
};

TEST(PageHeap, RandomCallsKeepSpansApartAndEveryPageCounted) {
  Model model(1);
  for (int step = 0; step < 10'000 && !HasFailure(); ++step) {
    model.step();
    ASSERT_TRUE(step % 20 != 0 || page_heap_is_valid());
    const PageStats stats = page_stats();
    ASSERT_EQ(stats.malloc, model.bytes());
    if (arena.size != 0) {
      ASSERT_EQ(stats.resident() + stats.released, arena.size - longest_small_span());
    }
  }
  model.clear();

  // All has merged again, so one span can take the whole arena.
  release_free_pages(arena.size);
  const size_t size = arena.size;
  ASSERT_NE(allocate_span((size - longest_small_span()) / kPageSize, Use::malloc, Source::sparse), nullptr);
  EXPECT_EQ(arena.size, size);
}

TEST(PageHeap, ThreadsNeverGetTheSamePage) {
  if (base::has_tsan()) GTEST_SKIP() << "TSan cannot see the page heap's lock";
  std::vector<std::jthread> threads;
  for (const uint64_t seed : {1, 2, 3}) {
    threads.emplace_back([seed] {
      Model model(seed);
      for (int step = 0; step < 4000 && !HasFailure(); ++step) model.step();
      model.clear();
    });
  }
  threads.clear();
  EXPECT_EQ(page_stats().malloc, 0);
  EXPECT_TRUE(page_heap_is_valid());
}

TEST(PageHeap, AWalkSkipsWhatIsFreeAndMissesNoSpan) {
  std::mt19937 random(1);
  std::vector<Span*> spans(400);
  for (Span*& span : spans) span = allocate_span(1 + random() % 300, Use::malloc, Source::sparse);
  std::erase_if(spans, [&](Span* span) { return random() % 20 != 0 && (free_span(span), true); });
  for (Span* span : spans) resize_span(span, 1 + random() % 300);

  std::vector<bool> is_visited(arena.size / kPageSize);
  for_each_page_in_use([&](size_t page) { is_visited.at(page) = true; });
  for (const Span* span : spans) {
    const auto first = is_visited.begin() + static_cast<ptrdiff_t>(span->first_page());
    EXPECT_EQ(std::count(first, first + span->pages, true), span->pages);
  }
  EXPECT_LT(std::ranges::count(is_visited, true), is_visited.size() / 2);
  std::ranges::for_each(spans, free_span);
}

TEST(PageHeap, ThePagerStopsAtTheCeiling) {
  constexpr size_t kUsed = size_t{256} << 20;
  ASSERT_NE(allocate_span(kUsed / kPageSize, Use::managed, Source::sparse), nullptr);
  set_resident_ceiling(kUsed + 3 * base::kHugePageSize);  // Less than it wants to be ahead.
  std::thread pager(fault_pages_ahead);
  clockid_t clock{};
  ASSERT_EQ(pthread_getcpuclockid(pager.native_handle(), &clock), 0);
  pager.detach();
  const auto cpu_time = [&] {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * base::kSecond + time.tv_nsec;
  };
  ASSERT_TRUE(test::eventually([&] { return cpu_time() != 0; }));
  for (size_t pages = 0; pages < base::kHugePageSize / kPageSize; ++pages)
    allocate_span(1, Use::managed, Source::dense);

  EXPECT_TRUE(test::eventually([&] {
    const base::Nanos before = cpu_time();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return cpu_time() == before;
  }));
  EXPECT_LE(page_stats().resident(), kUsed + 3 * base::kHugePageSize);
}

TEST(PageHeap, FreshPagesArePaidForAtTheCeiling) {
  constexpr size_t kCeiling = 1000 * kPageSize;
  set_resident_ceiling(kCeiling);
  std::vector<Span*> spans(1000);
  for (Span*& span : spans) span = allocate_span(1, Use::malloc, Source::dense);
  for (size_t i = 0; i < spans.size(); i += 2) free_span(spans[i]);
  for (int i = 0; i < 100; ++i) {
    ASSERT_NE(allocate_span(4, Use::malloc, Source::dense), nullptr);
    ASSERT_LE(page_stats().resident(), kCeiling);
  }
}

}  // namespace
}  // namespace tern::heap
