#include "tern/support/machine.h"

#include <gtest/gtest.h>

#include <cstring>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"
#include "tern/base/process_copy.h"

namespace tern::support {
namespace {

TEST(Machine, HasTheRuntimesClocks) {
  const base::Nanos monotonic = now();
  const base::Nanos wall = unix_time();
  EXPECT_NEAR(base::now() - monotonic, 0, 60 * base::kSecond);
  EXPECT_NEAR(base::unix_time() - wall, 0, 60 * base::kSecond);
}

TEST(Machine, AvailableMemoryIsInBytesAndLessThanAll) {
  EXPECT_LT(available_memory_bytes(), base::physical_memory_bytes());
  EXPECT_GT(available_memory_bytes(), base::available_memory_bytes() / 100);
}

TEST(Machine, HugePagesAreAlignedAndWritableToTheirEnd) {
  constexpr size_t kSize = base::kHugePageSize + 1;
  void* const start = map_huge_pages(kSize);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(start) % base::kHugePageSize, 0);
  std::memset(start, 1, 2 * base::kHugePageSize);
  unmap_huge_pages(start, kSize);
}

}  // namespace
}  // namespace tern::support
