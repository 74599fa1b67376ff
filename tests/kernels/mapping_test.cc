// Stacks and the heap on a kernel that has no MADV_GUARD_INSTALL, prefers huge pages, or counts all that is mapped.
#include <sys/mman.h>

#include "helpers/directory.h"
#include "kernels/subject.h"
#include "tern/base/process.h"

namespace tern::kernel_test {
namespace {

using example_test::number_after;
using example_test::shell;
using testing::AllOf;
using testing::HasSubstr;

class OldGuards : public testing::Test {
 protected:
  void SetUp() override {
    constexpr int kGuardInstall = 102;
    ASSERT_NE(madvise(nullptr, 0, kGuardInstall), 0) << "this kernel has MADV_GUARD_INSTALL";
  }
};

TEST_F(OldGuards, CatchAnOverflow) {
  Subject subject("exec");
  subject.ask("park", 100);
  EXPECT_EQ(subject.try_to("overflow"), std::nullopt);
  EXPECT_EQ(subject.finish(), 2);
  EXPECT_THAT(subject.said,
              AllOf(HasSubstr("fatal error: stack overflow\n"), HasSubstr("\"deep\"]:\nsubject::recurse")));
}

TEST_F(OldGuards, RunOutWithAWarningAndLeaveMappingsForTheProgram) {
  const long most = base::max_map_count();
  Subject subject("exec");
  EXPECT_GT(subject.ask("park", most / 4), most / 2);
  EXPECT_EQ(subject.said, "");
  // With a guard each, these would take more mappings than there are.
  EXPECT_LT(subject.ask("park", most / 3), most * 4 / 5);
  EXPECT_THAT(subject.said, AllOf(HasSubstr("have no guard"), HasSubstr("vm.max_map_count")));
  subject.ask("churn", 64 * kMiB);
}

// Debian's kernel gives a huge page to the first write wherever one fits, as it would in the runtime's tables.
TEST(HugePages, ThatAreAlwaysOnAddLittleToASmallProgram) {
  ASSERT_THAT(text_of("/sys/kernel/mm/transparent_hugepage/enabled"), HasSubstr("[always]"));
  Subject subject("exec");
  subject.ask("park", 10);
  subject.ask("churn", 4 * kMiB);
  // One may come from a malloc before the runtime's initialisers.
  EXPECT_LE(number_after(text_of("/proc/" + subject.pid() + "/smaps_rollup"), "AnonHugePages:") << 10, 2 * kMiB);
}

class StrictOvercommit : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(text_of("/proc/sys/vm/overcommit_memory"), "2\n"); }

  static int64_t meminfo(const std::string& label) { return number_after(text_of("/proc/meminfo"), label) << 10; }
  static int64_t room() { return meminfo("CommitLimit:") - meminfo("Committed_AS:"); }
};

TEST_F(StrictOvercommit, DoesNotCountTheHeapsReservation) {
  const int64_t before = room();
  Subject subject("exec");
  subject.ask("churn", 64 * kMiB);
  std::cout << "it takes " << (before - room()) / kMiB << " MiB\n";
  EXPECT_LT(before - room(), 256 * kMiB);
}

TEST_F(StrictOvercommit, StacksThatDoNotFitNameTheSettingThatMakesThemFit) {
  const int64_t count = room() / kMiB;
  Subject subject("GOTRACEBACK=none exec");
  EXPECT_EQ(subject.try_to("park", count), std::nullopt);
  EXPECT_EQ(subject.finish(), 2);
  EXPECT_THAT(subject.said, AllOf(HasSubstr("Lower TERN_STACK (to 256KiB"), HasSubstr("vm.overcommit_memory")));

  Subject mended("TERN_STACK=256KiB exec");
  mended.ask("park", count);
  mended.ask("churn", 64 * kMiB);
}

TEST_F(StrictOvercommit, AHeapThatDoesNotFitThrowsAndTheProgramGoesOn) {
  const int64_t before = room();
  Subject subject("exec");
  subject.ask("keep", kMiB);  // The first store to a global Ptr maps a table, without which it would be fatal.
  subject.ask("churn", 16 * kMiB);
  EXPECT_GT(subject.ask("exhaust"), before / 2);
  // The heap stays mapped, so its room is there for objects, but not for new stacks.
  subject.ask("keep", 32 * kMiB);
}

TEST_F(StrictOvercommit, AnUncaughtBadAllocNamesTheSetting) {
  Subject subject("GOTRACEBACK=none exec");
  EXPECT_EQ(subject.try_to("hold", room()), std::nullopt);
  EXPECT_EQ(subject.finish(), 2);
  EXPECT_THAT(subject.said, AllOf(HasSubstr("bad_alloc"), HasSubstr("vm.overcommit_memory")));
}

// The copy of the process counts as much as the process does.
TEST_F(StrictOvercommit, ASnapshotIsTakenIfItFitsAndOtherwiseNamesTheSetting) {
  const test::TemporaryDirectory directory;
  Subject subject("unset TERN_AGENT; exec");
  subject.ask("keep", kMiB);
  const auto snapshot = [&] { return shell(TERN_PROGRAM " snapshot " + subject.pid() + " -o " + directory / "heap"); };
  const auto taken = snapshot();
  EXPECT_EQ(taken.status, 0) << taken.output;
  subject.ask("hold", room() / 2);
  const auto refused = snapshot();
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.output, HasSubstr("vm.overcommit_memory"));
  subject.ask("churn", 16 * kMiB);
}

}  // namespace
}  // namespace tern::kernel_test
