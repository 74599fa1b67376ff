// A thread that is giving back a dead span may be off its CPU for long. This program's madvise stands in for that.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "heap/managed/support.h"

namespace {

thread_local bool is_slow = false;
std::atomic<bool> has_stalled{false};

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((no_sanitize("address", "thread"))) int madvise(void* start, size_t size,
                                                                         int advice) noexcept {
  if (is_slow) {
    is_slow = false;
    has_stalled = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
  return static_cast<int>(syscall(SYS_madvise, start, size, advice));
}

namespace tern::heap {
namespace {

using SlowSweeper = ManagedHeapTest;

TEST_F(SlowSweeper, AtTheCeilingAnAllocationWaitsForItsPages) {
  constexpr size_t kSize = size_t{8} << 20;  // Enough for huge pages, which are closed by madvise.
  Lane& large = new_lane({.size_class = kLarge});
  cache.allocate_large(scope.thread(), large, kSize, false);
  begin_cycle(Cycle::full);
  end_cycle();
  release_free_pages(arena.size);
  const size_t ceiling = page_stats().resident();
  set_resident_ceiling(ceiling);

  const std::jthread sweeper([&] {
    is_slow = true;
    large.shelf().sweep_one();
  });
  while (!has_stalled) std::this_thread::yield();
  cache.allocate_large(scope.thread(), large, kSize / 2, false);
  EXPECT_LE(page_stats().resident(), ceiling);
}

}  // namespace
}  // namespace tern::heap
