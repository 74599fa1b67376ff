// The heap profiler walks the stack inside malloc, wherever that was called from.
#include <gtest/gtest.h>

#include <cstdint>
#include <stdexcept>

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

}  // namespace
}  // namespace tern::test
