// The memory of a real process: pacing, the limit, giving pages back, and what the collector reports.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "helpers/collector.h"
#include "helpers/peak_memory.h"
#include "tern/base/internal/os.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using Kilobyte = std::array<char, 1024>;

// Live data, in objects of a kilobyte.
class Ballast {
 public:
  explicit Ballast(size_t capacity) : slots_(gc::allocate_array<Ptr<Kilobyte>>(capacity / 1024)) {}

  void resize(size_t bytes) {
    for (; size_ < bytes / 1024; ++size_) (slots_.get()[size_] = make<Kilobyte>())->fill(1);
    while (size_ > bytes / 1024) slots_.get()[--size_] = nullptr;
  }
  void keep_one_in(size_t step) {
    for (size_t i = 0; i < size_; ++i) {
      if (i % step != 0) slots_.get()[i] = nullptr;
    }
  }
  // Replaces objects at random, and drops `garbage` more for each.
  void churn(size_t bytes, int garbage) {
    for (size_t i = 0; i < bytes / 1024 / (garbage + 1); ++i) {
      (slots_.get()[random_() % size_] = make<Kilobyte>())->fill(2);
      for (int j = 0; j < garbage; ++j) make<Kilobyte>()->fill(3);
    }
  }

 private:
  Ptr<Ptr<Kilobyte>> slots_;
  size_t size_ = 0;
  std::minstd_rand random_{1};
};

std::vector<CycleRecord> cycles_after(uint64_t number) {
  std::vector<CycleRecord> cycles(kCycleHistory);
  cycles.resize(read_cycles(number, cycles));
  return cycles;
}

class Resident : public testing::Test {
  void SetUp() override {
    if (base::is_sanitized()) GTEST_SKIP() << "a sanitizer's own memory would count";
  }
};
using MemoryLimit = Resident;
using MallocGrowth = Resident;
using Scavenger = Resident;
using AddressSpace = Resident;

TEST(Gctrace, FormatsALineAsGoDoes) {
  CycleRecord cycle{.number = 2,
                    .start = 2'999'999,
                    .gc_cpu_fraction = 0.079,
                    .start_pause = 149'999,
                    .mark_time = 2'699'999,
                    .end_pause = 34'999,
                    .start_pause_cpu = 12'999'999,
                    .assist_cpu = 999,
                    .background_cpu = 2'000,
                    .idle_cpu = 80'000,
                    .end_pause_cpu = 1'000'000,
                    .heap_start = 4 * kMiB - 1,
                    .heap_end = 4 * kMiB,
                    .heap_marked = 2 * kMiB,
                    .heap_goal = 4 * kMiB,
                    .stack_bytes = kMiB,
                    .procs = 2};
  const std::string line =
      "gc 2 @0.002s 7%: 0.14+2.6+0.034 ms clock, 12+0/0.002/0.080+1.0 ms cpu, 3->4->2 MB, 4 MB goal, 1 MB stacks, "
      "0 MB globals, 2 P";
  EXPECT_EQ(gctrace_line(cycle), line);
  cycle.trigger = Trigger::forced;
  EXPECT_EQ(gctrace_line(cycle), line + " (forced)");
}

TEST(Gctrace, GodebugPrintsEachCycleToStderr) {
  const FreshProcess process({{"GODEBUG", "unknown=1,gctrace=2,gcpacertrace=1"}});
  const auto two_cycles = [] {
    while (mem_stats().num_gc == 0) gc::allocate_array<char>(10'000);
    collect();
    _exit(0);
  };
  const std::string n = "[0-9.]+";
  const std::string rest = "s [0-9]+%: " + n + "\\+" + n + "\\+" + n + " ms clock, " + n + "\\+" + n + "/" + n + "/" +
                           n + "\\+" + n +
                           " ms cpu, [0-9]+->[0-9]+->0 MB, 4 MB goal, 0 MB stacks, 0 MB globals, [0-9]+ P";
  EXPECT_EXIT(two_cycles(), testing::ExitedWithCode(0),
              "pacer: assist ratio=.*\ngc 1 @" + n + rest + "\ncycle: full, trigger heap\n.*gc [0-9]+ @" + n + rest +
                  " \\(forced\\)\n");
}

TEST(History, KeepsTheLatestCyclesInOrder) {
  EXPECT_FALSE(wait_for_cycle(mem_stats().num_gc, 1000));
  for (size_t i = 0; i < kCycleHistory + 10; ++i) collect();
  const uint64_t newest = mem_stats().num_gc;
  const auto cycles = cycles_after(0);
  ASSERT_EQ(cycles.size(), kCycleHistory);
  for (size_t i = 0; i < cycles.size(); ++i) ASSERT_EQ(cycles[i].number, newest - kCycleHistory + 1 + i);
  EXPECT_TRUE(cycles_after(newest).empty());
  EXPECT_TRUE(wait_for_cycle(newest - 1, INT64_MAX));
}

TEST(Gogc, SetsTheGoalAndHoldsTheHeapNearIt) {
  Ballast ballast(32 * kMiB);
  ballast.resize(32 * kMiB);
  EXPECT_EQ(set_gc_percent(50), 100);
  collect();
  const MemStats stats = mem_stats();
  EXPECT_NEAR(stats.heap_live, 32 * kMiB, kMiB);
  EXPECT_NEAR(stats.next_gc, 1.5 * static_cast<double>(stats.heap_live), kMiB);
  ballast.churn(512 * kMiB, 3);
  const auto cycles = cycles_after(stats.num_gc);
  EXPECT_GT(cycles.size(), 15U);
  for (const CycleRecord& cycle : cycles) EXPECT_LT(cycle.heap_end, 75 * kMiB);
  EXPECT_NEAR(mem_stats().total_alloc - stats.total_alloc, 512 * kMiB, kMiB);
}

TEST(Gogc, CountsThreadsThatExitAfterAFewAllocations) {
  const uint64_t before = mem_stats().num_gc;
  for (int i = 0; i < 1000; ++i) without_a_trace([] { gc::allocate_array<char>(10'000); });
  EXPECT_TRUE(eventually([&] { return mem_stats().num_gc > before; }, std::chrono::seconds(10)));
}

TEST(Gogc, OffCollectsNothing) {
  set_gc_percent(-5);
  set_memory_limit(INT64_MAX);
  const uint64_t before = mem_stats().num_gc;
  for (int i = 0; i < 50'000; ++i) make<Kilobyte>();
  EXPECT_EQ(mem_stats().num_gc, before);
  EXPECT_EQ(set_gc_percent(100), -1);
}

void churn_under_the_limit(size_t unmanaged) {
  const std::vector<char> block(unmanaged, 1);
  base::escape(block.data());
  const size_t file_backed = base::resident_bytes() - base::anonymous_resident_bytes();
  Ballast ballast(140 * kMiB);
  ballast.resize(140 * kMiB - unmanaged);
  ballast.churn(1500 * kMiB, 3);
  EXPECT_EQ(memory_limit(), 200 * kMiB);
  EXPECT_LT(peak_resident_bytes() - file_backed, 210 * kMiB);
  EXPECT_GT(peak_resident_bytes(), 170 * kMiB) << "the room under the limit is used";
  EXPECT_EQ(cycles_after(mem_stats().num_gc - 1).at(0).trigger, Trigger::memory_limit);
}

TEST_F(MemoryLimit, HoldsWithLiveDataAt70Percent) {
  const FreshProcess process({{"GOMEMLIMIT", "200MiB"}});
  EXPECT_PASSES_ALONE(churn_under_the_limit(0));
}

TEST_F(MemoryLimit, CountsMallocMemoryAndWorksWithGogcOff) {
  const FreshProcess process({{"GOMEMLIMIT", "200MiB"}, {"GOGC", "off"}});
  EXPECT_PASSES_ALONE(churn_under_the_limit(100 * kMiB));
}

TEST_F(MemoryLimit, PagesThatAreNotTouchedYetHideNoOtherMemory) {
  set_gc_percent(-1);
  set_memory_limit(static_cast<int64_t>(200 * kMiB + mem_stats().limit_used));
  Ballast ballast(40 * kMiB);
  ballast.resize(40 * kMiB);
  free_os_memory();
  const Slice<char> untouched(100 * kMiB);
  const size_t before = mem_stats().limit_used;
  void* const mapped = mmap(nullptr, 40 * kMiB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  ASSERT_NE(mapped, MAP_FAILED);
  EXPECT_NEAR(mem_stats().limit_used, before + 40 * kMiB, 4 * kMiB);
  munmap(mapped, 40 * kMiB);
  EXPECT_NEAR(mem_stats().limit_used, before, 4 * kMiB);
  keep_alive(untouched);
}

TEST_F(MemoryLimit, HolesBetweenLiveObjectsAreFilledBeforeTheNextCycle) {
  set_gc_percent(-1);
  Ballast ballast(100 * kMiB);
  ballast.resize(100 * kMiB);
  ballast.keep_one_in(2);
  collect();
  set_memory_limit(static_cast<int64_t>(mem_stats().limit_used));
  const uint64_t before = mem_stats().num_gc;
  for (size_t i = 0; i < 100 * kMiB / sizeof(Kilobyte); ++i) make<Kilobyte>();
  // A cycle lets allocation go on before it counts itself, and the rest of the loop takes only milliseconds.
  EXPECT_TRUE(eventually([=] { return mem_stats().num_gc > before; }));
  EXPECT_LT(mem_stats().num_gc, before + 12);
}

TEST_F(MemoryLimit, PastItTheCallbackFiresAndTheCollectorTakesAboutHalfTheCpu) {
  set_max_procs(1);
  Ballast ballast(110 * kMiB);
  const int64_t limit = static_cast<int64_t>(100 * kMiB + mem_stats().limit_used);
  set_memory_limit(limit);
  static std::atomic<int> calls{0};
  on_memory_pressure([=](const MemStats& stats) { calls += stats.memory_limit == limit ? 1 : 0; });
  ballast.resize(80 * kMiB);
  ballast.churn(100 * kMiB, 3);
  EXPECT_EQ(calls, 0);

  ballast.resize(105 * kMiB);
  const base::Nanos begin = base::now();
  const MemStats before = mem_stats();
  while (base::now() < begin + 5 * base::kSecond) ballast.churn(kMiB / 4, 3);
  // The limiter allows a burst of a second more than the program gets.
  EXPECT_LT(mem_stats().gc_cpu_total - before.gc_cpu_total, (base::now() - begin) / 2 + 800 * base::kMillisecond);
  EXPECT_GT(calls, 0);
  on_memory_pressure({});
}

TEST_F(MallocGrowth, SmallObjectsThatOwnLargeStringsStayWithinAFewTimesLiveData) {
  struct Document {
    std::string text = std::string(kMiB, 'x');
  };
  const size_t before = base::resident_bytes();
  Ptr<Document> live[32];
  for (int i = 0; i < 3000; ++i) live[i % 32] = make<Document>();
  EXPECT_LT(peak_resident_bytes() - before, 6 * 32 * kMiB);
}

TEST_F(MallocGrowth, SoDoObjectsThatFreeWithoutASize) {
  struct Image {
    std::unique_ptr<char[]> pixels = std::make_unique<char[]>(100'000);
  };
  const size_t before = base::resident_bytes();
  Ptr<Image> live[320];
  for (int i = 0; i < 20'000; ++i) live[i % 320] = make<Image>();
  EXPECT_LT(peak_resident_bytes() - before, 6 * 32 * kMiB);
}

struct MapTree {
  explicit MapTree(int depth) {
    for (int i = 0; depth > 0 && i < 2; ++i) children[i] = {make<MapTree>(depth - 1)};
  }
  struct Edge {
    Ptr<MapTree> to;
  };
  std::map<int, Edge> children;  // Unmanaged, since its arguments name no Ptr.
};

TEST_F(MallocGrowth, TreesLinkedThroughStandardMapsStayBounded) {
  const size_t before = base::resident_bytes();
  // A third of a gigabyte in all.
  for (int i = 0; i < 1500; ++i) make<MapTree>(10);
  EXPECT_LT(peak_resident_bytes() - before, 80 * kMiB);
}

void expect_a_spike_to_go_back(size_t keep_one_in) {
  const size_t before = base::resident_bytes();
  Ballast ballast(1024 * kMiB);
  ballast.resize(1024 * kMiB);
  EXPECT_GT(base::resident_bytes() - before, 1024 * kMiB);
  ballast.keep_one_in(keep_one_in);
  collect();
  EXPECT_TRUE(eventually([&] { return base::resident_bytes() < before + 64 * kMiB; }, std::chrono::seconds(30)));
}

TEST_F(Scavenger, ReturnsADroppedSpikeWithoutFurtherAllocation) { expect_a_spike_to_go_back(SIZE_MAX); }

TEST_F(Scavenger, ReturnsASpikeThoughOneObjectStaysInEachHugePage) { expect_a_spike_to_go_back(2048); }

TEST_F(Scavenger, LargeBuffersLeaveAnIdlePoolAfterTwoCycles) {
  Pool<std::array<char, 32 * kMiB>> pool;
  without_a_trace([&] {
    std::array<decltype(pool.get()), 10> buffers;
    for (auto& buffer : buffers) buffer = pool.get();
    set_gc_percent(-1);
    collect();
    for (auto& buffer : buffers) pool.put(buffer);
  });
  collect();
  EXPECT_GT(mem_stats().heap_live, 320 * kMiB);
  collect();
  EXPECT_LT(mem_stats().heap_live, kMiB);
}

TEST_F(Scavenger, FreeOsMemoryReturnsEverythingAtOnce) {
  const size_t before = base::resident_bytes();
  without_a_trace([] { Ballast(100 * kMiB).resize(100 * kMiB); });
  free_os_memory();
  EXPECT_EQ(mem_stats().heap_idle, 0U);
  EXPECT_GT(mem_stats().heap_released, 100 * kMiB);
  EXPECT_LT(base::resident_bytes(), before + 8 * kMiB);
}

int status_of(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST(Fork, DuringMarkingTheChildMayMallocAndExec) {
  Ptr<Box> box = make<Box>();
  const HaltedCycle cycle(gc::testing::Checkpoint::drained);
  const pid_t child = fork();
  if (child == 0) {
    box->next = box;
    const std::string command = std::string(100, ' ') + "exit 7";
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(1);
  }
  EXPECT_EQ(WEXITSTATUS(status_of(child)), 7);
}

TEST(Fork, AChildThatAllocatesIsToldWhyItCannot) {
  make<Box>();
  collect();
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT(make<Box>(), testing::ExitedWithCode(2), "forked child");
}

void fill_the_address_space() {
  const rlimit limit{size_t{4} << 30, size_t{4} << 30};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  run([] {
    std::vector<Ptr<char>> blocks;
    EXPECT_THROW(for (;;) blocks.push_back(gc::allocate_array<char>(64 * kMiB)), std::bad_alloc);
    EXPECT_GT(blocks.size(), 16U);
    blocks.clear();
    set_gc_percent(-1);
    for (int i = 0; i < 100; ++i) gc::allocate_array<char>(64 * kMiB, gc::Contents::uninitialised);
  });
}

TEST_F(AddressSpace, UnderALimitOf4GbItRunsOutCleanlyAndRecovers) {
  const FreshProcess process;
  EXPECT_PASSES_ALONE(fill_the_address_space());
}

TEST_F(AddressSpace, ACoreDumpIsAboutTheSizeOfTheResidentSet) {
  std::string pattern;
  std::getline(std::ifstream("/proc/sys/kernel/core_pattern"), pattern);
  rlimit limit{};
  getrlimit(RLIMIT_CORE, &limit);
  if (pattern.find_first_of("|/@") != std::string::npos || limit.rlim_max < 1024 * kMiB) {
    GTEST_SKIP() << "core dumps are off, or do not go to the working directory";
  }
  // The fresh process runs these lines too, and must come to the same directory.
  setenv("CORE_DIRECTORY", ("/tmp/tern-test-core-" + std::to_string(getpid())).c_str(), 0);
  const std::filesystem::path directory = std::getenv("CORE_DIRECTORY");
  std::filesystem::create_directory(directory);
  const auto crash = [&] {
    limit.rlim_cur = 1024 * kMiB;
    setrlimit(RLIMIT_CORE, &limit);
    std::filesystem::current_path(directory);
    Ballast ballast(64 * kMiB);
    ballast.resize(64 * kMiB);
    collect();
    signal(SIGABRT, SIG_DFL);
    abort();
  };
  const FreshProcess process;
  EXPECT_EXIT(crash(), testing::KilledBySignal(SIGABRT), "");
  size_t size = 0;
  for (const auto& file : std::filesystem::directory_iterator(directory)) size += file.file_size();
  std::filesystem::remove_all(directory);
  EXPECT_GT(size, 64 * kMiB);
  EXPECT_LT(size, 192 * kMiB);  // What another malloc has mapped counts too.
}

}  // namespace
}  // namespace tern::test
