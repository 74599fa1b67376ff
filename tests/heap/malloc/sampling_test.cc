// The heap profiler walks the stack inside malloc, wherever that was called from.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "tern/base/symbolizer.h"
#include "tern/gc/make.h"
#include "tern/heap/sampling.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" void __register_frame(void* tables);
extern "C" void __deregister_frame(void* tables);
// NOLINTEND(readability-identifier-naming)

namespace tern::test {
namespace {

// The unwind tables of one compiled function, as a JIT hands them to libgcc.
struct CompiledTables {
  uint32_t common_length = 12;
  uint32_t common_id = 0;
  uint8_t common[8] = {1, 0, 1, 0x78, 16, 0x0c, 7, 8};
  uint32_t length = 20;
  uint32_t back_to_common = 20;
  const void* start;
  uint64_t size = 16;
  uint32_t end = 0;
};

// At the next throw, libgcc sorts them. It calls malloc for that, with its lock held.
TEST(HeapSampling, WorksInsideTheUnwinder) {
  heap::set_sample_rate(1000);  // Not every block, or an earlier sample would have them sorted.
  tern_malloc_link.sampler = &heap::kMallocSampler;
  static const char kCode[16] = {};
  for (int query = 0; query < 20'000; ++query) {
    CompiledTables tables{.start = kCode};
    __register_frame(&tables);
    EXPECT_THROW(throw std::runtime_error("division by zero"), std::runtime_error);
    __deregister_frame(&tables);
  }
  heap::set_sample_rate(0);
  double sampled = 0;
  heap::for_each_heap_site([&](const heap::HeapSite& site) { sampled += site.allocated; });
  EXPECT_GT(sampled, 20'000);
}

TEST(HeapSampling, LeavesOutTheNamingOfFrames) {
  tern_malloc_link.sampler = &heap::kMallocSampler;
  heap::set_sample_rate(1000);
  std::thread([] {
    std::array<base::SourceFrame, 8> frames;
    const uint64_t walks = heap::sampling_walks();
    EXPECT_NE(base::SharedSymbolizer().at(base::Frame::here().pc, frames).back().function, nullptr);
    EXPECT_LE(heap::sampling_walks() - walks, 2U);  // The other thread may allocate as it starts this one.
  }).join();
  heap::set_sample_rate(0);
}

TEST(HeapSampling, AFinerRateAppliesAtOnceToAThreadThatHasDrawnItsDistance) {
  using Block = std::array<char, 1000>;
  const auto allocate_malloc = [] {
    void* const block = malloc(100 << 10);
    base::escape(block);
    return std::unique_ptr<void, decltype(&free)>(block, free);
  };
  tern_malloc_link.sampler = &heap::kMallocSampler;
  heap::set_sample_rate(heap::kMaxSampleRate);
  std::thread([&] {
    const auto first = allocate_malloc();
    make<Block>();
    heap::set_sample_rate(1000);
    uint64_t walks = heap::sampling_walks();
    const auto second = allocate_malloc();
    EXPECT_GT(heap::sampling_walks(), walks);
    walks = heap::sampling_walks();
    for (int i = 0; i < 100; ++i) make<Block>();
    EXPECT_GT(heap::sampling_walks(), walks + 20);
  }).join();
  heap::set_sample_rate(0);
}

// Of the live samples of one size.
struct Tally {
  explicit Tally(size_t size) {
    heap::for_each_live_sample([&](const heap::LiveSample& sample) {
      if (sample.stack->tag() != size || !sample.stack->label().empty()) return;
      ++samples;
      blocks += sample.weight;
      variance += sample.weight * (sample.weight - 1);
      first_born = std::min(first_born, sample.born);
    });
  }

  int samples = 0;
  double blocks = 0;
  double variance = 0;
  base::Nanos first_born = base::kForever;
};

class FineSampling : public testing::Test {
 protected:
  static constexpr size_t kFine = 8 << 10;

  FineSampling() {
    heap::set_sample_rate(heap::kDefaultSampleRate);
    heap::set_fine_sample_rate(kFine);
    tern_malloc_link.sampler = &heap::kMallocSampler;
  }
  ~FineSampling() override {
    release();
    heap::set_sample_rate(0);
    heap::set_fine_sample_rate(0);
  }

  // Each depth is another site.
  [[gnu::noinline]] void keep(size_t count, size_t size, int depth = 0) {
    if (depth > 0) keep(count, size, depth - 1);
    for (size_t i = 0; depth == 0 && i < count; ++i) kept_.push_back(malloc(size));
    asm volatile("");
  }
  void release() {
    for (void* block : kept_) free(block);
    kept_.clear();
  }

 private:
  std::vector<void*> kept_;
};

TEST_F(FineSampling, SeesASmallSiteAndThinsALargeOneWithoutBias) {
  const base::Nanos began = base::now();
  keep(100'000, 640);
  keep(1024, 320);
  const Tally large(640);
  EXPECT_NEAR(large.blocks, 100'000, 6 * std::sqrt(large.variance));
  EXPECT_LT(large.samples, 500);  // Of 7,800 that ended a count.
  EXPECT_GE(large.first_born, began);
  EXPECT_GT(Tally(320).samples, 10);  // About 39, where the rate alone would give 0.6.
  release();
  EXPECT_EQ(Tally(640).samples + Tally(320).samples, 0);
}

TEST_F(FineSampling, TakesBoundedMemoryHoweverManySitesThereAre) {
  for (int site = 0; site < 100; ++site) keep(1024, 320, site);
  const Tally all(320);
  EXPECT_LT(all.samples, 1500);  // Of 4,000 that ended a count.
  EXPECT_NEAR(all.blocks, 102'400, 6 * std::sqrt(all.variance));
  EXPECT_GT(heap::small_site_sample_rate(), kFine);
  const size_t padding = heap::sampling_padding();
  release();
  EXPECT_EQ(padding - heap::sampling_padding(), all.samples * (heap::kPageSize - 320));
  EXPECT_EQ(heap::small_site_sample_rate(), kFine);
}

TEST_F(FineSampling, LosesNoSampleWhileThreadsAllocateAndOneReads) {
  heap::set_sample_rate(1);
  std::vector<std::thread> threads;
  std::array<std::array<void*, 50>, 4> blocks{};
  for (auto& own : blocks) {
    threads.emplace_back([&own] {
      for (size_t i = 0; i < 20'000; ++i) free(std::exchange(own[i % own.size()], malloc(1280)));
    });
  }
  for (int i = 0; i < 200; ++i) {
    const Tally seen(1280);
    EXPECT_EQ(seen.blocks, seen.samples);
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(Tally(1280).samples, 200);
  for (auto& own : blocks) std::ranges::for_each(own, free);
  EXPECT_EQ(Tally(1280).samples, 0);
}

}  // namespace
}  // namespace tern::test
