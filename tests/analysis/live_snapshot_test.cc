// The command, on real processes.
#include <filesystem>
#include <map>

#include "examples/server.h"
#include "helpers/cgroup.h"
#include "helpers/directory.h"
#include "helpers/json.h"
#include "tern/proto/snapshot_file.h"
#include "tern/v1/snapshot.pb.h"

namespace tern::example_test {
namespace {

using Finding = v1::Finding;

class LiveSnapshot : public testing::Test {
 protected:
  ~LiveSnapshot() override { stop(); }

  // Returns its first line.
  std::string start(const std::string& command, const std::string& setup = ":") {
    output_ = popen((setup + "; echo $$; TERN_AGENT=" + target_ + " exec " PROGRAMS + command).c_str(), "r");
    pid_ = std::stoi(read_line());
    return read_line();
  }

  // Returns its last line.
  std::string stop() {
    if (output_ == nullptr) return "";
    kill(pid_, SIGTERM);
    std::string last = read_line();
    EXPECT_EQ(pclose(std::exchange(output_, nullptr)), 0);
    return last;
  }

  static Finished tern(const std::string& arguments) { return shell(PROGRAMS "tern " + arguments); }

  template <typename Message>
  static Message ask(const std::string& arguments, int status = 0) {
    const Finished finished = tern(arguments + " --json");
    EXPECT_EQ(finished.status, status) << finished.output;
    return test::parse_json<Message>(finished.output);
  }

  std::string save(const std::string& name) {
    std::string file = directory_ / name;
    EXPECT_GT(ask<v1::SavedSnapshot>("snapshot " + target_ + " -o " + file).objects(), 0U);
    return file;
  }

  void expect_only_stuck_goroutines_to_leak(const std::string& program) {
    start(program + " goroutines");
    v1::GoroutineReport report;
    std::map<std::string, uint64_t> leaked;
    EXPECT_TRUE(eventually([&] {
      report = ask<v1::GoroutineReport>("goroutines " + save("now"));
      leaked.clear();
      uint64_t waiting = 0;
      for (const auto& group : report.groups()) {
        if (group.leaked() != 0) leaked[group.name()] += group.leaked();
        if (group.name() == "wakeable" && !group.status().starts_with("run")) waiting += group.count();
      }
      return waiting == 18 && leaked.size() >= 6 && report.leaked() >= 100;
    })) << report.DebugString();
    for (const auto& [name, count] : leaked) EXPECT_THAT(name, StartsWith("stuck"));
    EXPECT_THAT(tern("goroutines --leaked --interval 1ms " + target_).output,
                testing::AllOf(HasSubstr("seem to have leaked"), HasSubstr("only in a register"),
                               HasSubstr("subject.cc:"), Not(HasSubstr("wakeable"))));
  }

  const test::TemporaryDirectory directory_;
  const std::string target_ = "unix:" + directory_ / "agent";
  pid_t pid_ = 0;

 private:
  std::string read_line() {
    char line[256] = "";
    return std::fgets(line, sizeof line, output_) != nullptr ? line : "";
  }

  FILE* output_ = nullptr;
};

TEST_F(LiveSnapshot, DoctorNamesEachPlantedFault) {
  start("leaks");
  const auto diagnosis = ask<v1::Diagnosis>("doctor --interval 700ms " + target_, 3);
  std::map<Finding::Kind, std::string> found;
  for (const Finding& finding : diagnosis.findings())
    found[finding.kind()] += finding.type() + '|' + finding.root() + '|' + finding.member();
  using testing::MatchesRegex;
  EXPECT_EQ(found[Finding::GROWING_GLOBAL_MAP], "Session|sessions|sessions");
  EXPECT_EQ(found[Finding::GROWING_TYPE], "Event|audit_log|AuditLog.newest");
  EXPECT_EQ(found[Finding::SLICE_PINS_ARRAY], "Upload|uploads|Upload.header");
  EXPECT_THAT(found[Finding::LEAKED_GOROUTINES],
              MatchesRegex(R"(\|goroutine "query" started by query_with_timeout \(leaks.cc:[0-9]+\)\|)"));
  EXPECT_EQ(found[Finding::STD_CONTAINER_CYCLE], "Peer|a cycle of Peer through malloc blocks|Peer.routes");
  // Each pair of peers is a cycle of its own, although the end of one's vector is the start of the next one's.
  const auto cycles = std::ranges::find(diagnosis.findings(), Finding::STD_CONTAINER_CYCLE, &Finding::kind);
  ASSERT_NE(cycles, diagnosis.findings().end());
  EXPECT_LT(cycles->bytes() / std::stoul(cycles->evidence(0)), 2000U) << cycles->evidence(0);
  EXPECT_THAT(found[Finding::UNREACHABLE_MALLOC],
              MatchesRegex(R"(malloc block\|allocated by copy_request \(leaks.cc:[0-9]+\)\|)"));
  EXPECT_EQ(found[Finding::OVERSIZED_POOL_ITEMS], "Buffer|buffers|");
  EXPECT_EQ(found.size(), 7U) << diagnosis.DebugString();
}

TEST_F(LiveSnapshot, DoctorNamesTheGoroutineAndFrameOfAStaleWord) {
  start("leaks stale");
  const auto diagnosis = ask<v1::Diagnosis>("doctor " + save("now"), 3);
  ASSERT_EQ(diagnosis.findings_size(), 1) << diagnosis.DebugString();
  EXPECT_EQ(diagnosis.findings(0).kind(), Finding::STALE_STACK_WORD);
  EXPECT_THAT(
      diagnosis.verdict(),
      testing::MatchesRegex(
          R"(A word in .*leaks.cc:[0-9]+\)(, local job,)? on the stack of goroutine "worker" .* old Job objects.)"));
}

TEST_F(LiveSnapshot, DoctorSaysNothingOfTheCacheUnderLoad) {
  const std::string port = std::to_string(number_after(start("cache --listen 127.0.0.1:0"), "127.0.0.1:"));
  const std::string load = "redis-benchmark -p " + port + " -q -c 8 -P 16 -r 2000 -d 200 -t set,get,incr ";
  ASSERT_EQ(shell(load + "-n 30000").status, 0);
  const Finished doctor = shell(load + "-n 5000 -l >/dev/null 2>&1 & " PROGRAMS "tern doctor --interval 300ms " +
                                target_ + "; status=$?; kill $!; exit $status");
  EXPECT_THAT(doctor.status, testing::AnyOf(0, 4)) << doctor.output;
  EXPECT_THAT(doctor.output, Not(HasSubstr("not checked")));
  EXPECT_THAT(tern("why " + target_ + " cache::Store").output, HasSubstr("under goroutine"));
}

TEST_F(LiveSnapshot, SavedFilesAnswerAfterTheProcessHasGone) {
  start("leaks map growth");
  const std::string before = save("before");
  const auto first = ask<v1::WhyReport>("why " + before + " Event");
  std::string after;
  ASSERT_TRUE(eventually([&] {
    return ask<v1::WhyReport>("why " + (after = save("after")) + " Event").type().count() > first.type().count();
  }));
  stop();
  EXPECT_THAT(tern("why " + after + " Event").output, testing::ContainsRegex(R"(under the global audit_log
.*AuditLog x1
  \.newest \(tern::Ptr<Event>\) -> Event x[0-9]+, linked to each other)"));
  EXPECT_THAT(tern("heap " + after).output, testing::ContainsRegex("[0-9]+ +Session"));
  EXPECT_THAT(tern("diff " + before + ' ' + after).output, testing::ContainsRegex(R"(\+[0-9]+ .* Event +audit_log)"));
  std::filesystem::resize_file(after, std::filesystem::file_size(after) / 2);
  const Finished cut = tern("heap " + after);
  EXPECT_EQ(cut.status, 1);
  EXPECT_THAT(cut.output, HasSubstr(after + ": the snapshot is truncated"));
}

TEST_F(LiveSnapshot, ALeakIntoAStandardContainerNamesItAndItsElements) {
  using testing::AllOf, testing::ContainsRegex;
  const std::string accounts = "std::unordered_map<std::string, tern::Ptr<scene::Account>>";
  const std::string orders = "std::map<int, tern::Ptr<scene::Order>>";
  start("snapshot_subject containers", "export GODEBUG=memprofilerate=4096");
  const std::string before = save("before");
  std::map<std::string, Finding> found;
  ASSERT_TRUE(eventually([&] {
    found.clear();
    const Finished doctor = tern("doctor --json --interval 300ms " + target_);
    const auto diagnosis = test::parse_json<v1::Diagnosis>(doctor.output);
    for (const Finding& finding : diagnosis.findings()) found[finding.type()] = finding;
    return found.contains("scene::Account") && found.contains("scene::Order") && found.contains("scene::Job");
  }));
  EXPECT_FALSE(found.contains("malloc block")) << "the collector will free the keys of the dropped maps";
  EXPECT_EQ(found["scene::Account"].kind(), Finding::GROWING_GLOBAL_MAP);
  EXPECT_THAT(found["scene::Account"].evidence(),
              testing::Contains("held by scene::accounts -> node of " + accounts + "[] -> scene::Account"));
  EXPECT_EQ(found["scene::Order"].member(), "scene::Shop.orders");
  EXPECT_THAT(found["scene::Order"].summary(), StartsWith("scene::Order keeps growing in a " + orders + ", held by"));
  EXPECT_EQ(found["scene::Job"].member(), "scene::Shop.jobs");

  const std::string after = save("after");
  const std::string profile = directory_ / "profile";
  EXPECT_EQ(tern("profile " + target_ + " allocs --debug 1 -o " + profile).status, 0);
  stop();
  for (const char* type : {"Accoun", "Order", "Job"}) {
    const auto why = ask<v1::WhyReport>("why " + after + ' ' + type);
    ASSERT_FALSE(why.paths().empty()) << type;
    // If the snapshot caught the shop at work, its stack and registers lead to the newest ones.
    for (int i = 1; i < why.paths_size(); ++i) EXPECT_EQ(why.paths(i).steps().rbegin()->count(), 1) << type;
  }
  EXPECT_THAT(tern("why " + after + " Order").output,
              ContainsRegex("\n  \\.orders -> node of " + orders + " x[0-9]+\n  \\[\\] -> scene::Order x[0-9]+\n"));
  const auto names_both =
      AllOf(HasSubstr("node of " + accounts), HasSubstr("node of " + orders), Not(HasSubstr("NodeBlock")));
  EXPECT_THAT(tern("heap " + after).output, names_both);
  EXPECT_THAT(tern("diff " + before + ' ' + after).output, names_both);
  EXPECT_THAT(test::contents(profile), HasSubstr("{\"type\":\"node of " + accounts));
}

TEST_F(LiveSnapshot, OnlyStuckGoroutinesLeakUnderTernsMalloc) {
  expect_only_stuck_goroutines_to_leak("snapshot_subject");
}
TEST_F(LiveSnapshot, OnlyStuckGoroutinesLeakUnderGlibcsMalloc) {
  expect_only_stuck_goroutines_to_leak("snapshot_subject_glibc");
}

TEST_F(LiveSnapshot, BusyGoroutinesNeverSeemToHaveLeaked) {
  start("snapshot_subject traffic");
  for (int i = 0; i < 8; ++i) {
    const auto report = ask<v1::GoroutineReport>("goroutines --interval 1ms " + target_);
    EXPECT_GE(report.count(), 1U);
    ASSERT_EQ(report.leaked(), 0U) << report.DebugString();
  }
}

TEST_F(LiveSnapshot, CountsADeepListExactlyAndLeavesTheHostAlone) {
  start("snapshot_subject list 1000000");
  const auto report = ask<v1::WhyReport>("why " + target_ + " Link");
  EXPECT_EQ(report.type().count(), 1'000'000U);
  EXPECT_EQ(report.type().retained_bytes(), 16'000'000U);
  ASSERT_EQ(report.paths_size(), 1);
  EXPECT_EQ(report.paths(0).root(), "scene::list");
  EXPECT_THAT(stop(), StartsWith("children 0,"));
}

TEST_F(LiveSnapshot, HoldsNoByteOfAnObjectOrOfTheEnvironment) {
  start("snapshot_subject hunter2-argument", "export SECRET=hunter2-hunter2-hunter2");
  const std::string path = save("secret");
  EXPECT_THAT(tern("why " + path + " Secret").output,
              HasSubstr(".secret (tern::Ptr<scene::Secret>) -> scene::Secret x1"));
  const proto::File file(std::fopen(path.c_str(), "r"), std::fclose);
  proto::read_snapshot(file.get(), [](proto::snapshot::ChunkKind /*kind*/, std::string_view bytes) {
    EXPECT_EQ(bytes.find("hunter2"), std::string_view::npos);
  });
}

TEST_F(LiveSnapshot, NearItsLimitAQuietServiceStillGetsOneWithNames) {
  test::ChildCgroup cgroup;
  if (!cgroup.create(int64_t{128} << 20)) GTEST_SKIP() << "this process may not create a memory cgroup";
  start("snapshot_subject list 6000000", "export GOMEMLIMIT=off GOGC=off; " + cgroup.command_to_enter());
  const auto report = ask<v1::WhyReport>("why " + target_ + " Link");
  EXPECT_THAT(report.notes(), testing::Contains(HasSubstr("no room to read its symbols")));
  EXPECT_THAT(report.type().site(), HasSubstr("build_list (snapshot_subject.cc:"));
  stop();
  ASSERT_EQ(report.paths_size(), 1);
  EXPECT_EQ(report.paths(0).root(), "list");
}

TEST_F(LiveSnapshot, NearItsLimitABusyServiceIsNeverKilled) {
  test::ChildCgroup cgroup;
  if (!cgroup.create(int64_t{128} << 20)) GTEST_SKIP() << "this process may not create a memory cgroup";
  start("snapshot_subject scribble 100", cgroup.command_to_enter());
  const Finished refused = tern("snapshot " + target_ + " -o " + directory_ / "none");
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.output, HasSubstr("would not be safe"));
  EXPECT_FALSE(std::filesystem::exists(directory_ / "none"));
  EXPECT_THAT(stop(), StartsWith("children 0,"));
}

TEST_F(LiveSnapshot, OneThatComesToCostTooMuchIsAbandoned) {
  test::ChildCgroup cgroup;
  if (!cgroup.create(int64_t{128} << 20)) GTEST_SKIP() << "this process may not create a memory cgroup";
  EXPECT_THAT(start("snapshot_subject ambush", cgroup.command_to_enter()),
              HasSubstr("abandoned to protect the service"));
  EXPECT_THAT(stop(), StartsWith("children 0,"));
}

}  // namespace
}  // namespace tern::example_test
