// Memory follows live data: not the number of types or threads, nor what there once was.
#include <array>
#include <latch>
#include <random>
#include <vector>

#include "helpers/collector.h"
#include "tern/base/internal/os.h"
#include "tern/base/sanitizer.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

template <int kType>
struct Record {
  Ptr<void> next;
  std::array<long, 7> fields;
};

template <int... kTypes>
constexpr auto makers_of(std::integer_sequence<int, kTypes...> /*types*/) {
  return std::array{+[](const Ptr<void>& next) -> Ptr<void> { return make<Record<kTypes>>(next); }...};
}
constexpr auto kMakers = makers_of(std::make_integer_sequence<int, 250>());

TEST(SharedSpans, ATypeThatAThreadSeldomMakesCostsItNoSpan) {
  constexpr int kThreads = 100;
  const ManualCycles manual;
  const size_t before = mem_stats().heap_inuse;
  std::latch made(kThreads);
  std::latch measured(1);
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      for (const auto maker : kMakers) keep_alive(maker(nullptr));
      made.count_down();
      measured.wait();
    });
  }
  made.wait();
  // Threads that allocate at the same moment take a span each.
  EXPECT_LT(mem_stats().heap_inuse - before, kThreads * (2 * kMakers.size() * sizeof(Record<0>) + (32 << 10)));
  measured.count_down();
}

// The hasher runs for each element that moves, and so can watch the growth.
struct WatchingHash {
  size_t operator()(uint64_t key) const {
    if (key % 4096 == 0) peak = std::max(peak, base::anonymous_resident_bytes());
    return key;
  }
  static inline size_t peak = 0;
};

TEST(Footprint, AGrowingMapDoesNotHoldBothItsTables) {
  if (base::is_sanitized()) GTEST_SKIP() << "a sanitizer's own memory would count";
  constexpr uint64_t kSlots = 4 << 20;
  constexpr size_t kTable = kSlots * 17;
  const ManualCycles manual;
  Map<uint64_t, uint64_t, WatchingHash> map(kSlots * 7 / 8);
  for (uint64_t key = 0; key < kSlots * 7 / 8; ++key) map[key] = ~key;
  free_os_memory();
  const size_t before = base::anonymous_resident_bytes();
  map[kSlots] = 1;
  ASSERT_EQ(map.bucket_count(), 2 * kSlots);
  EXPECT_LT(WatchingHash::peak, before + kTable + kTable / 3);
  for (uint64_t key = 0; key < kSlots * 7 / 8; ++key) ASSERT_EQ(map.at(key), ~key);
}

TEST(SharedSpans, ATypeFillsTheHolesThatOthersLeft) {
  constexpr size_t kPhase = 16 * kMiB;
  const ManualCycles manual;
  const size_t before = mem_stats().heap_inuse;
  Ptr<void> kept;
  for (size_t type = 0; type < 10; ++type) {
    for (size_t i = 0; i < kPhase / sizeof(Record<0>); ++i) {
      const Ptr<void> record = kMakers[type](kept);
      if (i % 100 == 0) kept = record;
    }
    collect();
  }
  EXPECT_LT(mem_stats().heap_inuse - before, kPhase + kPhase / 4);
}

// Of one size class, with the byte that says that they were constructed in different places.
template <size_t kSize>
struct Counted {
  static inline std::atomic<int> alive = 0;

  Counted() {
    ++alive;
    bytes.fill(kSize);
  }
  ~Counted() {
    --alive;
    EXPECT_EQ(std::ranges::count(bytes, kSize), kSize);
  }

  std::array<uint8_t, kSize> bytes;
};

TEST(SharedSpans, EachObjectGetsItsOwnDestructorWhileTypesTakeTurnsInASlot) {
  {
    const ConstantCollection collection;
    const auto churn = [](unsigned seed) {
      std::minstd_rand random(seed);
      std::vector<Ptr<void>> kept(2000);
      for (int i = 0; i < 200'000; ++i) {
        Ptr<void>& place = kept[random() % kept.size()];
        if (const auto type = random() % 100; type == 0) {
          place = make<Counted<65>>();
        } else if (type < 10) {
          place = make<Counted<72>>();
        } else {
          place = make<Counted<79>>();
        }
      }
      kept.clear();
    };
    const std::jthread other([&] { without_a_trace([&] { churn(1); }); });
    without_a_trace([&] { churn(2); });
  }
  collect_thoroughly();
  EXPECT_EQ(Counted<65>::alive, 0);
  EXPECT_EQ(Counted<72>::alive, 0);
  EXPECT_EQ(Counted<79>::alive, 0);
}

void burst_of_goroutines(int count) {
  const Chan<int> gate(0);
  WaitGroup waiting;
  WaitGroup all;
  waiting.add(count);
  for (int i = 0; i < count; ++i) {
    all.go([&, i] {
      const Ptr<Box> own = make<Box>(i);
      waiting.done();
      gate.recv();
      EXPECT_TRUE(gc::testing::is_allocated(own.get()) && own->value == i);
    });
  }
  waiting.wait();
  collect();
  gate.close();
}

TEST(AfterABurst, GoroutinesGiveBackTheirPageTablesAndTheirStacksAreRootsAgainWhenReused) {
  if (base::is_sanitized()) GTEST_SKIP() << "a sanitizer's own memory would count";
  constexpr int kGoroutines = 20'000;
  const size_t tables_before = base::page_table_bytes();
  for (int bursts = 0; bursts < 2; ++bursts) {
    burst_of_goroutines(kGoroutines);
    // A stack of 256 KiB takes 512 bytes of them.
    EXPECT_TRUE(eventually([&] { return base::page_table_bytes() < tables_before + kGoroutines * 64; }));
  }
}

TEST(AfterABurst, TheHeapGivesBackItsTablesToo) {
  if (base::is_sanitized()) GTEST_SKIP() << "a sanitizer's own memory would count";
  constexpr size_t kBurst = 1024 * kMiB;
  using Page = std::array<Ptr<Box>, 512>;
  free_os_memory();
  const size_t before = base::anonymous_resident_bytes();
  without_a_trace([] {
    const Ptr<Box> box = make<Box>();
    const Slice<Ptr<Page>> pages(kBurst / sizeof(Page));
    for (Ptr<Page>& page : pages) (*(page = make<Page>()))[0] = box;
  });
  free_os_memory();
  // The tables are a hundredth.
  EXPECT_LT(base::anonymous_resident_bytes(), before + kBurst / 256);
}

TEST(HugePages, AreFaultedInAheadOfAGrowingHeap) {
  using Page = std::array<char, 4096>;
  const Slice<Ptr<Page>> pages(128 * kMiB / sizeof(Page));
  for (Ptr<Page>& page : pages) page = make<Page>();
  // One allocation could fault in one huge page for itself, but not a sixteenth of the heap.
  EXPECT_TRUE(eventually([] {
    free_os_memory();
    const Slice<char> fresh(kMiB);
    return eventually([] { return mem_stats().heap_idle >= 6 * kMiB; }, std::chrono::seconds(1));
  }));
  keep_alive(pages);
}

}  // namespace
}  // namespace tern::test
