// The limit holds in a real process, whatever allocates and whatever is live.
#include <gtest/gtest.h>

#include <cstdio>
#include <ostream>
#include <string>
#include <tuple>

#include "helpers/cgroup.h"
#include "tern/base/sanitizer.h"

namespace tern::test {
namespace {

constexpr int64_t kLimit = 200 << 20;

struct Load {
  int threads;
  int64_t object_bytes;

  friend std::ostream& operator<<(std::ostream& out, Load load) {
    return out << load.threads << 'x' << load.object_bytes;
  }
};

class Limit : public testing::TestWithParam<std::tuple<std::string, Load>> {
 protected:
  void SetUp() override {
    if (base::is_sanitized()) GTEST_SKIP() << "a sanitizer's own memory would count";
  }

  static int64_t peak_after(const std::string& setup, int64_t live) {
    const auto& [shape, load] = GetParam();
    const std::string command = "unset GOGC GOMEMLIMIT; " + setup + "; exec '" LIMIT_SUBJECT "' " + shape + ' ' +
                                std::to_string(live) + ' ' + std::to_string(load.threads) + ' ' +
                                std::to_string(load.object_bytes) + " 5";
    FILE* const output = popen(command.c_str(), "r");
    char line[32] = "0";
    EXPECT_NE(std::fgets(line, sizeof line, output), nullptr);
    EXPECT_EQ(pclose(output), 0);
    return std::stoll(line);
  }
};

// With no setting, in a real cgroup, if this process may make one.
TEST_P(Limit, HoldsWithLiveDataAt70Percent) {
  ChildCgroup cgroup;
  const bool is_contained = cgroup.create(kLimit * 10 / 9);  // The default is 90% of the container's.
  if (!is_contained) std::puts("This process may not make a memory cgroup below its own, so the test sets GOMEMLIMIT.");
  const std::string setup = is_contained ? cgroup.command_to_enter() : "export GOMEMLIMIT=" + std::to_string(kLimit);
  EXPECT_LT(peak_after(setup, kLimit * 7 / 10), kLimit + kLimit / 20);
}

// Each thread's current object is live too, so many threads get smaller ones.
INSTANTIATE_TEST_SUITE_P(Any, Limit,
                         testing::Combine(testing::Values("tree", "list", "array"),
                                          testing::Values(Load{1, 16}, Load{2, kLimit / 20}, Load{64, 4096},
                                                          Load{256, 16}, Load{256, kLimit / 200})));

}  // namespace
}  // namespace tern::test
