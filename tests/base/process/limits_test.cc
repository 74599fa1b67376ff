#include "tern/base/limits.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>

#include "tern/base/cgroup.h"
#include "tern/base/settings.h"

namespace tern::base {
namespace {

constexpr const char* kV2Mount = "30 20 0:26 / /cg rw,nosuid shared:4 master:1 - cgroup2 cgroup2 rw,nsdelegate\n";

// A directory that stands in for /proc and /sys.
class CgroupTest : public testing::Test {
 protected:
  ~CgroupTest() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  void describe(const std::string& membership, const std::string& mounts) const {
    write("/proc/self/cgroup", membership);
    write("/proc/self/mountinfo", mounts);
  }

  Cgroup cgroup(std::string_view controller) const { return Cgroup(controller, root_); }

 private:
  std::string root_ = testing::TempDir() + "tern-cgroup-" + std::to_string(getpid());
};

TEST_F(CgroupTest, V2TakesTheTightestAncestorAndFollowsAResize) {
  describe("0::/pod/app/worker\n", kV2Mount);
  write("/memory.max", "1\n");  // Outside the mount.
  write("/cg/pod/memory.max", "500\n");
  write("/cg/pod/app/memory.max", "900\n");
  write("/cg/pod/app/worker/memory.max", "max\n");
  const Cgroup memory = cgroup("memory");
  EXPECT_EQ(memory.memory_limit(), 500);
  write("/cg/pod/memory.max", "max\n");
  EXPECT_EQ(memory.memory_limit(), 900);
  write("/cg/pod/app/memory.max", "max\n");
  EXPECT_EQ(memory.memory_limit(), kNoLimit);
}

TEST_F(CgroupTest, V2TakesMemoryHighWhereThatIsLower) {
  describe("0::/pod/app\n", kV2Mount);
  write("/cg/pod/app/memory.max", "900\n");
  write("/cg/pod/app/memory.high", "max\n");
  write("/cg/pod/memory.high", "700\n");
  const Cgroup memory = cgroup("memory");
  EXPECT_EQ(memory.memory_limit(), 700);
  write("/cg/pod/memory.high", "1000\n");
  EXPECT_EQ(memory.memory_limit(), 900);
}

TEST_F(CgroupTest, LimitsStayWhileTheProcessIsOutOfDescriptors) {
  describe("0::/\n", kV2Mount);
  write("/cg/memory.max", "500\n");
  write("/cg/cpu.max", "300 100\n");
  const Cgroup group = cgroup("memory");
  const auto limits = [&] { return std::pair(group.memory_limit(), group.cpu_quota().value_or(0)); };
  EXPECT_EQ(limits(), std::pair(500L, 3.0));
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit none{0, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const auto starved = limits();
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_EQ(starved, std::pair(500L, 3.0));
}

TEST_F(CgroupTest, V2ReadsTheRootOfANamespace) {
  describe("0::/\n", kV2Mount);
  write("/cg/memory.max", "536870912");
  EXPECT_EQ(cgroup("memory").memory_limit(), 536870912);
}

TEST_F(CgroupTest, V1BeatsV2AndSeesHiddenAncestors) {
  describe("0::/\n4:memory:/docker/abc\n", std::string(kV2Mount) +
                                               "31 20 0:27 /docker/ab /other rw - cgroup cgroup rw,memory\n"
                                               "32 20 0:27 /docker/abc /v1 rw - cgroup cgroup rw,memory\n");
  write("/cg/memory.max", "1\n");
  write("/v1/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(cgroup("memory").memory_limit(), kNoLimit);
  write("/v1/memory.limit_in_bytes", "800\n");
  EXPECT_EQ(cgroup("memory").memory_limit(), 800);
  write("/v1/memory.stat", "cache 5\nhierarchical_memory_limit 600\nhierarchical_memsw_limit 7\n");
  EXPECT_EQ(cgroup("memory").memory_limit(), 600);
}

TEST_F(CgroupTest, CopesWithLongLinesAndOddNames) {
  describe("0::/a b/c:d\n", "29 20 0:25 / / rw - overlay overlay " + std::string(20000, 'x') +
                                "\n30 20 0:26 /a\\040b /my\\040cg rw - cgroup2 none rw\n");
  write("/my cg/c:d/memory.max", "700\n");
  EXPECT_EQ(cgroup("memory").memory_limit(), 700);
}

TEST_F(CgroupTest, WhatCannotBeReadIsNoLimitAndKeepsErrno) {
  errno = EDOM;
  EXPECT_EQ(cgroup("memory").memory_limit(), kNoLimit);
  EXPECT_EQ(cgroup("cpu").cpu_quota(), std::nullopt);
  EXPECT_EQ(errno, EDOM);
  write("/cg/memory.max", "100\n");
  describe("0::/../elsewhere\n", kV2Mount);
  EXPECT_EQ(cgroup("memory").memory_limit(), kNoLimit);
  describe("0::/\n", kV2Mount);
  write("/cg/memory.max", "lots\n");
  EXPECT_EQ(cgroup("memory").memory_limit(), kNoLimit);
}

TEST_F(CgroupTest, V2QuotaIsTheLeafs) {
  describe("0::/app\n", kV2Mount);
  write("/cg/cpu.max", "100000 100000\n");
  const std::pair<const char*, std::optional<double>> cases[] = {
      {"50000 100000\n", 0.5}, {"200000 100000\n", 2}, {"210000 100000\n", 2.1}, {"max 100000\n", {}}, {"5 0\n", {}}};
  for (const auto& [text, quota] : cases) {
    write("/cg/app/cpu.max", text);
    EXPECT_EQ(cgroup("cpu").cpu_quota(), quota) << text;
  }
}

TEST_F(CgroupTest, V1QuotaComesFromTheCpuControllerAlone) {
  describe("5:cpuset:/wrong\n3:cpu,cpuacct:/app\n",
           "31 20 0:27 / /set rw - cgroup cgroup rw,cpuset\n32 20 0:28 / /cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  write("/cpu/app/cpu.cfs_period_us", "100000\n");
  write("/cpu/app/cpu.cfs_quota_us", "350000\n");
  EXPECT_EQ(cgroup("cpu").cpu_quota(), 3.5);
  write("/cpu/app/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup("cpu").cpu_quota(), std::nullopt);
}

TEST(DefaultMaxProcs, IsTheMaskCappedByAQuotaOfAtLeastTwo) {
  EXPECT_EQ(max_procs_for(64, std::nullopt), 64);
  EXPECT_EQ(max_procs_for(64, 1), 2);
  EXPECT_EQ(max_procs_for(64, 2.1), 3);
  EXPECT_EQ(max_procs_for(64, 3), 3);
  EXPECT_EQ(max_procs_for(4, 100), 4);
  EXPECT_EQ(max_procs_for(1, 3), 1);
  EXPECT_EQ(max_procs_for(1, std::nullopt), 1);
}

TEST(DefaultMaxProcs, FollowsTheAffinityMask) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(default_max_procs(), 1);
  ASSERT_EQ(sched_setaffinity(0, sizeof before, &before), 0);
  EXPECT_EQ(available_cpus(), CPU_COUNT(&before));
}

TEST(RealCgroup, ListsThisProcess) {
  const Cgroup cgroup("memory");
  if (cgroup.directory().empty()) GTEST_SKIP() << "no memory cgroup is mounted";
  std::ifstream members(std::string(cgroup.directory()) + "/cgroup.procs");
  pid_t member = 0;
  while (members >> member && member != getpid()) {
  }
  EXPECT_EQ(member, getpid());
  EXPECT_EQ(container_memory_limit(), cgroup.memory_limit());
}

}  // namespace
}  // namespace tern::base
