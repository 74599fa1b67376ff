// The limit holds for memory outside the managed heap that the runtime can get back.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "helpers/collector.h"
#include "helpers/peak_memory.h"
#include "tern/base/internal/os.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

constexpr size_t kLimit = 200 * kMiB;

class UnmanagedLimit : public testing::Test {
 protected:
  void SetUp() override { set_memory_limit(kLimit); }

  // Half the limit is live, so GOGC alone would allow twice the limit.
  static void expect_it_to_hold_beside_garbage(int threads, void (*make_garbage)()) {
    std::vector<Ptr<std::string>> live(kLimit / 2 / kMiB);
    for (Ptr<std::string>& text : live) text = make<std::string>(kMiB, 'x');
    for (std::vector<std::jthread> all(threads); std::jthread & thread : all) {
      thread = std::jthread([=] {
        for (int i = 0; i < 600 / threads; ++i) make_garbage();
      });
    }
    EXPECT_LT(peak_resident_bytes(), kLimit + kLimit / 8);
  }
};

TEST_F(UnmanagedLimit, HoldsForTheStringsOfDeadObjects) {
  expect_it_to_hold_beside_garbage(4, [] { make<std::string>(2 * kMiB, 'x'); });
}

TEST_F(UnmanagedLimit, HoldsForTheMappingsOfDeadObjects) {
  struct Mapping {
    ~Mapping() { munmap(start, kMiB); }
    void* start = mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  };
  expect_it_to_hold_beside_garbage(1, [] { make<Mapping>(); });
}

TEST_F(UnmanagedLimit, HoldsForTheGraphThatOrdersSmallObjectsDestructors) {
  static std::atomic<void*> last_destroyed;
  struct Small {
    ~Small() { last_destroyed.store(this, std::memory_order_relaxed); }
    long data[2] = {};
  };
  const Slice<char> live(kLimit * 6 / 10);
  std::memset(live.data(), 1, live.size());
  collect();
  for (int i = 0; i < 6'000'000; ++i) make<Small>();
  EXPECT_LT(peak_resident_bytes(), kLimit + kLimit / 8);
  keep_alive(live);
}

[[gnu::noinline]] void use_stack() {
  char frame[256 << 10];
  std::memset(frame, 1, sizeof frame);
  base::escape(frame);
}

TEST_F(UnmanagedLimit, HoldsForStackThatWaitingGoroutinesUsedOnce) {
  const Chan<int> end(0);
  WaitGroup group;
  for (int i = 0; i < 2000; ++i) {
    group.go([&] {
      use_stack();
      end.recv();
    });
    if (i % 2 == 0) sleep(std::chrono::milliseconds(1));
    make<std::string>();
  }
  end.close();
  group.wait();
  EXPECT_LT(peak_resident_bytes(), kLimit + kLimit / 8) << "of 500 MiB";
}

}  // namespace
}  // namespace tern::test
