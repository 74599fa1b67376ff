// What the runtime gathers for profiles, and the library's calls. Go's tools read the files in tests/dashboards.
#include "tern/profile.h"

#include <gmock/gmock.h>

#include <csignal>
#include <map>
#include <random>
#include <thread>

#include "tern/base/event_log.h"
#include "tern/heap/sampling.h"
#include "tern/sched/internal/profiling.h"
#include "tern/tern.h"

namespace tern {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::StartsWith;

template <size_t kSize>
struct Planted {
  std::array<char, kSize> bytes;
};

struct Estimate {
  double allocated = 0;
  double in_use = 0;
};

template <size_t kSize>
Estimate estimate() {
  Estimate total;
  heap::for_each_heap_site([&](const heap::HeapSite& site) {
    if (site.stack.label().find("Planted<" + std::to_string(kSize) + '>') == std::string_view::npos) return;
    total.allocated += site.allocated;
    total.in_use += site.in_use;
  });
  return total;
}

// Each estimate rests on 3,000 samples or more, so a tenth is over five standard deviations.
auto is_about(double expected) { return testing::DoubleNear(expected, expected / 10); }

TEST(HeapSampling, IsUnbiasedAcrossSizesThatAlternateWhileCyclesCutRunsShort) {
  set_mem_profile_rate(64 << 10);
  set_gc_percent(1);
  constexpr int kRounds = 8000;
  for (int round = 0; round < kRounds; ++round) {
    for (int i = 0; i < 2000; ++i) keep_alive(*make<Planted<16>>());
    for (int i = 0; i < 8; ++i) keep_alive(*make<Planted<4096>>());
    keep_alive(*make<Planted<40000>>());
  }
  EXPECT_THAT(estimate<16>().allocated, is_about(kRounds * 2000));
  EXPECT_THAT(estimate<4096>().allocated, is_about(kRounds * 8));
  EXPECT_THAT(estimate<40000>().allocated, is_about(kRounds));
}

TEST(HeapSampling, IsUnbiasedOverShortLivedThreads) {
  set_mem_profile_rate(16 << 10);
  constexpr int kThreads = 4000;
  for (int thread = 0; thread < kThreads; ++thread) {
    std::thread([] {
      for (int i = 0; i < 200; ++i) keep_alive(*make<Planted<64>>());
    }).join();
  }
  EXPECT_THAT(estimate<64>().allocated, is_about(kThreads * 200));
}

TEST(HeapSampling, InUseFollowsWhatIsReachable) {
  set_mem_profile_rate(4 << 10);
  constexpr size_t kKept = 200'000;
  Vector<Ptr<Planted<128>>> kept;
  for (size_t i = 0; i < 4 * kKept; ++i) {
    auto object = make<Planted<128>>();
    if (i % 4 == 0) kept.push_back(object);
  }
  collect();
  EXPECT_THAT(estimate<128>().in_use, is_about(kKept));
  kept.clear();
  collect();
  EXPECT_LT(estimate<128>().in_use, kKept / 100);
}

TEST(HeapSampling, ARateOfZeroRecordsNothingAndOneEverything) {
  EXPECT_EQ(set_mem_profile_rate(0), size_t{512} << 10);
  for (int i = 0; i < 100'000; ++i) keep_alive(*make<Planted<256>>());
  EXPECT_EQ(estimate<256>().allocated, 0);
  set_mem_profile_rate(1);
  keep_alive(*make<Planted<(32 << 20)>>());  // Uses up the distance that was drawn before.
  for (int i = 0; i < 1000; ++i) keep_alive(*make<Planted<512>>());
  EXPECT_EQ(estimate<512>().allocated, 1000);
}

TEST(StackTable, AgreesWithAMapUnderConcurrentUse) {
  static base::StackTable table;
  constexpr int kThreads = 4;
  using Key = std::tuple<std::vector<uintptr_t>, std::string, uint64_t>;
  const auto each_key = [](auto use) {
    std::mt19937 random(1);
    for (int i = 0; i < 30'000; ++i) {
      use(Key{std::vector<uintptr_t>(random() % 40, random() % 50), std::string(random() % 5, 'x'), random() % 3});
    }
  };
  std::map<Key, int64_t> expected;
  each_key([&](const Key& key) { expected[key] += kThreads; });
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread(each_key,
                          [](const Key& key) { ++table.intern(get<0>(key), get<1>(key), get<2>(key)).counters[0]; });
  }
  threads.clear();
  std::map<Key, int64_t> found;
  table.for_each([&](const base::StackRecord& record) {
    const Key key{{record.frames().begin(), record.frames().end()}, std::string(record.label()), record.tag()};
    if (record.counters[0] != 0) found[key] = record.counters[0];
  });
  EXPECT_TRUE(found == expected);
}

TEST(StackTable, PastItsCapacityKeepsLabelsAndDropsFrames) {
  static base::StackTable table;
  std::array<uintptr_t, base::StackRecord::kMaxFrames> frames{};
  while (!table.intern(frames, "label").frames().empty())
    ASSERT_LT(++frames[0], base::StackTable::kCapacity / sizeof frames);
  EXPECT_EQ(table.intern(frames, "label").label(), "label");
  table.clear();
  EXPECT_FALSE(table.intern(frames, "label").frames().empty());
}

double waits_in(const sched::WaitProfile& profile) {
  int64_t count = 0;
  profile.stacks.for_each([&](const base::StackRecord& record) { count += record.counters[0]; });
  return static_cast<double>(count) / sched::WaitProfile::kCountsPerWait;
}

TEST(WaitProfiles, SampledWaitsAreScaledToTheirTrueNumber) {
  constexpr int kRounds = 40'000;
  set_max_procs(1);
  set_mutex_profile_fraction(8);
  set_block_profile_rate(1000);
  run([] {
    Mutex mutex;
    for (int round = 0; round < kRounds; ++round) {
      std::unique_lock lock(mutex);
      bool finished = false;
      bool started = false;
      go([&] {
        started = true;
        const std::lock_guard second(mutex);
        finished = true;
      });
      while (!started) yield();
      lock.unlock();
      while (!finished) yield();
    }
  });
  EXPECT_THAT(waits_in(sched::mutex_profile), is_about(kRounds));
  EXPECT_THAT(waits_in(sched::block_profile), is_about(kRounds));
}

TEST(Profile, AGoroutineCanTakeEveryKind) {
  run([] {
    for (const char* name : {"heap", "allocs", "goroutine", "cpu", "block", "mutex"}) {
      EXPECT_THAT(*take_profile(*profile_named(name), 1ms), StartsWith("\x1f\x8b")) << name;
    }
    EXPECT_THAT(*take_profile(ProfileKind::goroutine), StartsWith("\x1f\x8b"));
    auto recording = Recording::start(ProfileKind::trace);
    const trace::Region region("a-region");
    EXPECT_THAT(*recording->finish(), AllOf(StartsWith("go 1.26 trace"), HasSubstr("a-region")));
    EXPECT_THAT(recording->finish().error().message(), HasSubstr("finished already"));
  });
}

TEST(Profile, OneCpuProfileOrTraceRunsAtATimeUntilItIsDropped) {
  for (const ProfileKind kind : {ProfileKind::cpu, ProfileKind::trace}) {
    {
      const auto first = Recording::start(kind);
      EXPECT_EQ(Recording::start(kind).error(), std::errc::device_or_resource_busy);
    }
    EXPECT_FALSE(trace::is_enabled());
    EXPECT_TRUE(take_profile(kind, 1ms));
    EXPECT_THAT(take_profile(kind).error().message(), HasSubstr("needs a length"));
  }
}

TEST(Profile, ABorrowedRateIsGivenBackAndTheProgramsOwnIsKept) {
  {
    auto first = Recording::start(ProfileKind::block);
    const auto second = Recording::start(ProfileKind::block);
    EXPECT_TRUE(first->finish());
    EXPECT_NE(sched::block_profile.rate, 0);
  }
  EXPECT_EQ(set_block_profile_rate(7), 0);
  EXPECT_TRUE(take_profile(ProfileKind::block, 1ms));
  EXPECT_EQ(set_block_profile_rate(0), 7);
}

TEST(Profile, AFullTraceEndsByItself) {
  auto recording = Recording::start(ProfileKind::trace);
  size_t regions = 0;
  for (; trace::is_enabled(); ++regions) base::log_event(base::EventKind::region_end, 0, 0);
  EXPECT_LE(regions, base::EventLog::kCapacity + 1);
  EXPECT_TRUE(recording->finish());
}

TEST(Profile, TheProgramsOwnSigprofHandlerIsLeftAlone) {
  const auto handler = +[](int) {};
  std::signal(SIGPROF, handler);
  EXPECT_THAT(take_profile(ProfileKind::cpu, 1ms).error().message(), HasSubstr("SIGPROF"));
  EXPECT_EQ(std::signal(SIGPROF, SIG_DFL), handler);
}

TEST(Profile, CpuSamplingSurvivesExceptionsSwitchesLabelsAndCycles) {
  auto recording = Recording::start(ProfileKind::cpu);
  const auto end = Clock::now() + 1s;
  std::atomic<int> caught = 0;
  WaitGroup group;
  for (int i = 0; i < 8; ++i) {
    group.go([&] {
      while (Clock::now() < end) {
        const Labels labels({{"caught", std::to_string(caught)}});
        WaitGroup().go([] {});
        try {
          throw make<Planted<2048>>();
        } catch (const Ptr<Planted<2048>>&) {
          ++caught;
          yield();
        }
      }
    });
  }
  group.wait();
  EXPECT_GT(caught, 0);
  EXPECT_TRUE(recording->finish());
}

TEST(Profile, AnUnwritablePathFailsBeforeTheWait) {
  EXPECT_EQ(write_profile(ProfileKind::cpu, "/no/such/directory/cpu", 1h).error(),
            std::errc::no_such_file_or_directory);
}

}  // namespace
}  // namespace tern
