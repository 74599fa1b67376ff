#include "tern/support/cgroup_charge.h"

#include <gtest/gtest.h>

#include <fstream>

#include "helpers/directory.h"

namespace tern::support {
namespace {

using test::TemporaryDirectory;

TEST(CgroupCharge, ReadsBothVersionsAlike) {
  const TemporaryDirectory v1;
  std::ofstream(v1 / "memory.usage_in_bytes") << "1000\n";
  std::ofstream(v1 / "memory.stat") << "rss 1\ntotal_cache 300\ntotal_rss_huge 2\ntotal_rss 600\ntotal_shmem 50\n";
  std::ofstream(v1 / "memory.oom_control") << "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n";
  const TemporaryDirectory v2;
  std::ofstream(v2 / "memory.current") << "1000\n";
  std::ofstream(v2 / "memory.stat") << "anon 600\nfile 300\nkernel 90\nshmem 50\nfile_mapped 7\ninactive_anon 8\n";
  std::ofstream(v2 / "memory.events") << "max 9\noom 4\noom_kill 3\noom_group_kill 1\n";
  const CgroupCharge expected{
      .total = 1000, .anonymous = 600, .cache = 250, .shared = 50, .kernel = 100, .oom_kills = 3};
  EXPECT_EQ(read_cgroup_charge(v1.path()), expected);
  EXPECT_EQ(read_cgroup_charge(v2.path()), expected);
  EXPECT_FALSE(read_cgroup_charge(v1 / "missing"));
}

TEST(CgroupCharge, GoesToTheNearestCgroupWithTheController) {
  const TemporaryDirectory mount;
  std::filesystem::create_directories(mount / "pod/box/init");
  for (const std::string level : {"", "pod/", "pod/box/", "pod/box/init/"})
    std::ofstream(mount / (level + "cgroup.procs"));
  EXPECT_EQ(charged_cgroup(mount / "pod/box/init"), "");
  for (const std::string level : {"pod", "pod/box", "pod/box/init"}) {
    std::ofstream(mount / (level + "/memory.current")) << "1000\n";
    EXPECT_EQ(charged_cgroup(mount / "pod/box/init"), mount / level);
  }
  EXPECT_EQ(charged_cgroup(""), "");
}

}  // namespace
}  // namespace tern::support
