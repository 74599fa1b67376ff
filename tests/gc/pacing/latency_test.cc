// Large jobs are cut in pieces, so that they hold nobody up. bench/ measures by how much; these hold under any load.
#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using namespace std::chrono_literals;

CycleRecord last_cycle() {
  CycleRecord cycle;
  EXPECT_EQ(read_cycles(mem_stats().num_gc - 1, {&cycle, 1}), 1U);
  return cycle;
}

// Counts the ticks of a 1 ms ticker, on a goroutine that allocates at each.
class TickCounter {
 public:
  TickCounter() {
    group_.go([this] {
      for (; !stop_; ++ticks_) {
        sleep(1ms);
        make<Box>();
      }
    });
  }
  ~TickCounter() { stop_ = true; }

  int ticks() const { return ticks_; }

 private:
  std::atomic<int> ticks_{0};
  std::atomic<bool> stop_{false};
  WaitGroup group_;
};

class Latency : public testing::Test {
  void SetUp() override {
    if (base::is_sanitized()) GTEST_SKIP() << "too large for a sanitizer";
  }

  ManualCycles manual_;
};

TEST_F(Latency, ATickerGoesOnWhileAnArrayOf512MbIsMarked) {
  set_max_procs(1);
  const Slice<Ptr<Box>> array(512 * kMiB / sizeof(Ptr<Box>));
  std::ranges::fill(array, make<Box>());
  const TickCounter counter;
  HaltedCycle cycle(gc::testing::Checkpoint::threads_scanned);
  const int before = counter.ticks();
  cycle.advance_to(gc::testing::Checkpoint::drained);
  EXPECT_GE(counter.ticks() - before, 10);
  cycle.finish();
  EXPECT_LT(last_cycle().start_pause + last_cycle().end_pause, last_cycle().mark_time / 2);
}

TEST_F(Latency, CyclesAndTicksGoOnWhile256MbAreZeroed) {
  constexpr size_t kCount = 256 * kMiB / sizeof(Ptr<Box>);
  const TickCounter counter;
  // The pages must be used ones, or there is nothing to zero. Untouched, they also take longest. There are some to
  // spare, since the ticker may take its span from them.
  without_a_trace([] { gc::allocate_array<Ptr<Box>>(kCount + kCount / 64); });
  collect();
  const ConstantCollection collection;
  const int ticks = counter.ticks();
  const uint64_t cycles = mem_stats().num_gc;
  gc::allocate_array<Ptr<Box>>(kCount);
  EXPECT_GE(counter.ticks() - ticks, 3);
  EXPECT_GE(mem_stats().num_gc - cycles, 3U);
}

TEST_F(Latency, RequestsLeaveTheMarkingOf500MbToTheBackground) {
  Ptr<Box> live;
  for (size_t i = 0; i < 500 * kMiB / sizeof(Box); ++i) live = make<Box>(0, live);
  collect();
  set_gc_percent(100);
  std::atomic<bool> done{false};
  std::thread collector([&] {
    collect();
    done = true;
  });
  while (!done) {
    for (int i = 0; i < 10'000; ++i) make<long>();
    sleep(1ms);
  }
  collector.join();
  const CycleRecord cycle = last_cycle();
  EXPECT_GT(cycle.heap_end, cycle.heap_start);
  EXPECT_LT(cycle.assist_cpu, (cycle.background_cpu + cycle.idle_cpu) / 10);
}

}  // namespace
}  // namespace tern::test
