// gVisor's figures for a process's memory are far too high. Each test needs a sandbox with nothing else in it.
#include "kernels/subject.h"

namespace tern::kernel_test {
namespace {

using example_test::shell;

TEST(Gvisor, ParkedGoroutinesCountAgainstTheLimitForWhatTheyTouched) {
  Subject subject("GOMEMLIMIT=200MiB exec");
  subject.ask("keep", 16 * kMiB);
  const int64_t before = subject.ask("used");
  subject.ask("park", 1000);
  subject.ask("churn", 16 * kMiB);
  EXPECT_GT(before, 16 * kMiB);
  EXPECT_LT(subject.ask("used"), before + 64 * kMiB);
}

// With GOGC alone, the heap would grow to 140% of the limit.
TEST(Gvisor, TheLimitHoldsWithLiveDataAt70Percent) {
  constexpr int64_t kLimit = 100 * kMiB;
  const auto in_sandbox = [] { return example_test::number_after(text_of("/proc/meminfo"), "AnonPages:") << 10; };
  const int64_t before = in_sandbox();
  Subject subject("GOMEMLIMIT=100MiB exec");
  subject.ask("keep", kLimit * 7 / 10);
  EXPECT_GT(in_sandbox() - before, kLimit * 7 / 10);
  for (int step = 0; step < 40; ++step) {
    subject.ask("churn", 4 * kMiB);
    ASSERT_LT(in_sandbox() - before, kLimit + kLimit / 20);
  }
}

TEST(Gvisor, TheAgentAnswersAndItsLedgerInventsNothing) {
  Subject subject("unset TERN_AGENT; exec");
  subject.ask("keep", 16 * kMiB);
  subject.ask("park", 100);
  const auto [status, json] = shell(TERN_PROGRAM " rss --json " + subject.pid());
  ASSERT_EQ(status, 0) << json;
  EXPECT_THAT(json, testing::Not(testing::ContainsRegex("\"unexplained[A-Za-z_]*\": *\"?-[0-9]{8}")));
  const auto snapshot = shell(TERN_PROGRAM " why " + subject.pid() + " Block");
  EXPECT_EQ(snapshot.status, 0);
  EXPECT_THAT(snapshot.output, testing::HasSubstr("kept"));
}

}  // namespace
}  // namespace tern::kernel_test
