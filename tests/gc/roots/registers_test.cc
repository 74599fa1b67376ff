// What a copy has left in a vector register does not outlast the thread's next need for memory.
#include <atomic>
#include <bit>
#include <memory>
#include <thread>

#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

// In the last lane of the last registers, which no code here has a use for.
[[gnu::noinline]] void leave_in_registers(Hidden hidden) {
  auto bits = std::bit_cast<uintptr_t>(hidden);
  if (__builtin_cpu_supports("avx512vl")) {
    asm volatile("not %0; vpbroadcastq %0, %%zmm31; vpbroadcastq %0, %%zmm15; xor %0, %0" : "+r"(bits) : : "xmm15");
  } else {
    asm volatile("not %0; movq %0, %%xmm15; xor %0, %0" : "+r"(bits) : : "xmm15");
  }
}

// The thread spins, so that a signal finds it with all its registers.
void expect_released_by(void (*allocate)()) {
  const ManualCycles manual;
  const Hidden box = unreferenced_box(1);
  std::atomic<int> step{0};
  std::thread spinner([&] {
    keep_alive(make<Box>());
    leave_in_registers(box);
    clear_dead_frames();
    for (step = 1; step != 2;) {
    }
    allocate();
    clear_dead_frames();
    for (step = 3; step != 4;) {
    }
  });
  EXPECT_TRUE(eventually([&] { return step == 1; }));
  EXPECT_TRUE(survives(box));
  step = 2;
  EXPECT_TRUE(eventually([&] { return step == 3; }));
  EXPECT_FALSE(survives(box));
  step = 4;
  spinner.join();
}

TEST(StaleRegisters, GoAtTheFirstAllocationAfterACycle) {
  expect_released_by([] { keep_alive(make<Box>()); });
}

TEST(StaleRegisters, GoWhenMallocTakesPages) {
  expect_released_by([] { base::escape(std::make_unique_for_overwrite<char[]>(30 * kMiB).get()); });
}

}  // namespace
}  // namespace tern::test
