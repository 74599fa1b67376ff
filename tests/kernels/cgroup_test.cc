// Limits in a real cgroup v2, on a machine with four CPUs.
#include "helpers/cgroup.h"

#include <limits>

#include "helpers/directory.h"
#include "kernels/subject.h"

namespace tern::kernel_test {
namespace {

using example_test::eventually;
using example_test::number_after;
using example_test::shell;
using testing::HasSubstr;

constexpr int64_t kLimit = 100 * kMiB;
constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

constexpr int64_t percent(int64_t share, int64_t whole) { return whole / 100 * share; }

class Cgroup2 : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(cgroup.create_below("/sys/fs/cgroup"));
    ASSERT_EQ(text_of(cgroup.path() + "/cgroup.controllers"), "cpu memory\n");
    // So that reading the program's files is not charged to the cgroup.
    Subject("exec").ask("churn", kMiB);
  }

  template <typename Value>
  void set(const char* file, const Value& value) const {
    ASSERT_TRUE(cgroup.set(file, value)) << file;
  }
  int64_t read(const std::string& file, const std::string& label = "") const {
    return number_after(text_of(cgroup.path() + '/' + file), label);
  }
  std::string inside() const { return cgroup.command_to_enter() + "; exec"; }

  static bool comes_to(Subject& subject, const std::string& question, int64_t answer) {
    return eventually([&] { return subject.ask(question) == answer; });
  }

  // With GOGC alone, the heap would grow to 140% of the limit.
  static void fill_to_70_percent_and_churn(Subject& subject) {
    subject.ask("keep", percent(70, kLimit));
    subject.ask("churn", 3 * kLimit);
  }

  test::ChildCgroup cgroup;
};

TEST_F(Cgroup2, MemoryMaxGivesTheLimitAndIsNeverReached) {
  set("memory.max", kLimit);
  Subject subject(inside());
  EXPECT_EQ(subject.ask("limit"), percent(90, kLimit));
  fill_to_70_percent_and_churn(subject);
  EXPECT_EQ(read("memory.events", "\nmax "), 0) << "the peak was " << read("memory.peak");
}

TEST_F(Cgroup2, WithoutTheLimitTheSameWorkIsKilled) {
  set("memory.max", kLimit);
  Subject subject("export GOMEMLIMIT=off GODEBUG=gcgenerations=0; " + inside());
  EXPECT_THROW(fill_to_70_percent_and_churn(subject), std::runtime_error);
  EXPECT_EQ(subject.finish(), 128 + SIGKILL);
  EXPECT_GE(read("memory.events", "oom_kill "), 1);
}

TEST_F(Cgroup2, MemoryHighGivesTheLimitAndNeverThrottles) {
  set("memory.max", 4 * kLimit);
  set("memory.high", kLimit);
  Subject subject(inside());
  EXPECT_EQ(subject.ask("limit"), percent(90, kLimit));
  fill_to_70_percent_and_churn(subject);
  EXPECT_EQ(read("memory.events", "high "), 0) << "the peak was " << read("memory.peak");
}

// As a container in a pod, or a service in a slice.
TEST_F(Cgroup2, AnAncestorsLimitCountsAndIsNamedAfterAKill) {
  set("memory.max", kLimit);
  for (const char* controller : {"+memory", "-memory"}) {
    SCOPED_TRACE(controller);
    set("cgroup.subtree_control", controller);
    test::ChildCgroup child;
    ASSERT_TRUE(child.create_below(cgroup.path()));
    const test::TemporaryDirectory recordings;
    Subject subject("unset TERN_AGENT; " + child.command_to_enter() + "; TERN_RECORD=" + recordings.path() + " exec");
    EXPECT_EQ(subject.ask("limit"), percent(90, kLimit));
    const auto postmortem = [&] { return shell(TERN_PROGRAM " postmortem " + recordings.path()).output; };
    ASSERT_TRUE(eventually([&] { return postmortem().find("still running") != std::string::npos; })) << postmortem();
    EXPECT_EQ(subject.try_to("keep", 2 * kLimit), std::nullopt);
    EXPECT_EQ(subject.finish(), 128 + SIGKILL);
    EXPECT_THAT(postmortem(), HasSubstr("OOM killer ended kernel_subject at its container's limit of 100 MiB"));
  }
}

TEST_F(Cgroup2, TernRssShowsTheKernelsCharge) {
  set("memory.max", kLimit);
  Subject subject("unset TERN_AGENT; " + inside());
  subject.ask("keep", 32 * kMiB);
  const std::string json = shell(TERN_PROGRAM " rss --json " + subject.pid()).output;
  const auto field = [&](const std::string& name) {
    const std::string rest = json.substr(json.find(name, json.find("\"container\"")));
    return std::stoll(rest.substr(rest.find_first_of("0123456789")));
  };
  EXPECT_EQ(field("\"limit"), kLimit) << json;
  EXPECT_NEAR(field("\"anonymous"), read("memory.stat", "anon "), 4 * kMiB) << json;
  EXPECT_NEAR(field("\"charge"), read("memory.current"), 4 * kMiB) << json;
}

// As Docker and containerd set it up: the process's cgroup is the root of all that it sees.
TEST_F(Cgroup2, LimitsAreFoundFromInsideACgroupNamespace) {
  set("memory.max", kLimit);
  set("cpu.max", "300000 100000");
  Subject subject(inside() +
                  " unshare --cgroup --mount sh -c"
                  " 'umount /sys/fs/cgroup && mount -t cgroup2 -o ro cgroup /sys/fs/cgroup && exec \"$0\"'");
  EXPECT_EQ(subject.ask("limit"), percent(90, kLimit));
  EXPECT_EQ(subject.ask("procs"), 3);
}

TEST_F(Cgroup2, TheLimitFollowsAResize) {
  Subject subject(inside());
  subject.ask("churn", 16 * kMiB);
  EXPECT_EQ(subject.ask("limit"), kNone);
  set("memory.max", kLimit);
  ASSERT_TRUE(comes_to(subject, "limit", percent(90, kLimit)));
  fill_to_70_percent_and_churn(subject);
  set("memory.max", 2 * kLimit);
  ASSERT_TRUE(comes_to(subject, "limit", percent(90, 2 * kLimit)));
  fill_to_70_percent_and_churn(subject);
  EXPECT_EQ(read("memory.events", "\nmax "), 0);
  set("memory.max", "max");
  EXPECT_TRUE(comes_to(subject, "limit", kNone));
}

// A memory.max below the charge kills at once, so a container is shrunk by way of memory.high.
TEST_F(Cgroup2, AnIdleServiceShrinksToALowerLimit) {
  Subject subject("export GOGC=off; " + inside());
  subject.ask("keep", percent(50, kLimit));
  subject.ask("churn", percent(70, kLimit));
  ASSERT_GT(read("memory.current"), kLimit);
  set("memory.high", kLimit);
  ASSERT_TRUE(eventually([&] { return read("memory.current") < percent(95, kLimit); })) << read("memory.current");
  set("memory.max", kLimit);
  subject.ask("churn", 3 * kLimit);
}

TEST_F(Cgroup2, ACpuQuotaGivesGomaxprocs) {
  for (const auto& [quota, procs] : {std::pair{"max", 4}, {"50000", 2}, {"210000", 3}, {"800000", 4}}) {
    set("cpu.max", std::string(quota) + " 100000");
    EXPECT_EQ(Subject(inside()).ask("procs"), procs) << quota;
  }
}

TEST_F(Cgroup2, GomaxprocsFollowsAResizeAndAThrottledServiceKeepsItsLimit) {
  set("memory.max", kLimit);
  Subject subject(inside());
  const auto procs_come_to = [&](int procs) {
    return eventually([&] { return subject.ask("churn", 1024) == 0 && subject.ask("procs") == procs; });
  };
  EXPECT_TRUE(procs_come_to(4));
  set("cpu.max", "50000 100000");
  EXPECT_TRUE(procs_come_to(2));
  fill_to_70_percent_and_churn(subject);
  EXPECT_EQ(read("memory.events", "\nmax "), 0) << "the peak was " << read("memory.peak");
  set("cpu.max", "300000 100000");
  EXPECT_TRUE(procs_come_to(3));
}

}  // namespace
}  // namespace tern::kernel_test
