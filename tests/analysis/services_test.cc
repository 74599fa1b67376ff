// The verbs and the flight recorder, with real services.
#include <gmock/gmock.h>

#include <map>
#include <optional>

#include "examples/server.h"
#include "helpers/cgroup.h"
#include "helpers/directory.h"
#include "helpers/json.h"
#include "tern/analysis/ledger_rows.h"
#include "tern/base/sanitizer.h"
#include "tern/proto/recording.h"

namespace tern::analysis_test {
namespace {

using example_test::eventually;
using example_test::shell;
using test::ChildCgroup;
using test::contents;
using test::TemporaryDirectory;
using testing::HasSubstr;
using testing::SizeIs;
using v1::Finding;
using v1::Postmortem;

constexpr int64_t kMiB = 1 << 20;
constexpr char kNoSettings[] = "unset GOGC GOMEMLIMIT GOMAXPROCS GODEBUG TERN_AGENT TERN_RECORD";
constexpr char kNoCgroup[] = "this process may not make a memory cgroup below its own";

// paced_service.cc.
class Service {
 public:
  // `launch` is shell code, which ends where the program's name goes.
  Service(const std::string& workload, const std::string& launch, const char* program = SERVICE_PROGRAM) {
    const std::string script = std::string(kNoSettings) + "; " + launch + " \"$0\" " + workload + " 2>&1";
    int input[2];
    int output[2];
    if (pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0 || (pid_ = fork()) < 0) {
      throw std::runtime_error("cannot start the service");
    }
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(input[0], STDIN_FILENO);
      dup2(output[1], STDOUT_FILENO);
      execl("/bin/sh", "sh", "-c", script.c_str(), program, nullptr);
      _exit(127);
    }
    close(input[0]);
    close(output[1]);
    input_ = support::Fd(input[1]);
    output_ = support::Fd(output[0]);
    for (char byte = 0; !greeting.ends_with("ready\n") && read(output[0], &byte, 1) == 1;) greeting += byte;
  }
  Service(const Service&) = delete;
  ~Service() {
    if (!status_) kill();
  }

  std::string pid() const { return std::to_string(pid_); }

  // Each returns waitpid's status.
  int wait() {
    waitpid(pid_, &status_.emplace(), 0);
    return *status_;
  }
  int kill() {
    ::kill(pid_, SIGKILL);
    return wait();
  }
  int stop() {
    input_ = support::Fd();
    return wait();
  }

  std::string greeting;  // What it printed up to "ready".

 private:
  pid_t pid_ = 0;
  support::Fd input_;
  support::Fd output_;
  std::optional<int> status_;
};

example_test::Finished tern(const std::string& arguments) { return shell(TERN_PROGRAM " " + arguments); }

template <typename Message>
Message ask(const std::string& arguments) {
  return test::parse_json<Message>(tern(arguments + " --json").output);
}

class Recorded : public testing::Test {
 protected:
  std::string launch(const std::string& setup = ":") const {
    return setup + "; TERN_RECORD=" + directory.path() + " exec";
  }

  TemporaryDirectory directory;
};

using Rss = Recorded;

void expect_each_row_explained(const v1::Sample& sample) {
  const v1::Ledger& ledger = sample.ledger();
  int64_t sum = 0;
  for (const auto& row : analysis::ledger_rows(ledger)) sum += row.bytes;
  EXPECT_EQ(sum, sample.resident_bytes());
  EXPECT_NEAR(ledger.live_bytes(), 64 * kMiB, 2 * kMiB);
  EXPECT_NEAR(ledger.stack_bytes(), 64 * kMiB, 6 * kMiB);
  EXPECT_NEAR(ledger.malloc_bytes() + ledger.untouched_bytes(), 64 * kMiB, 8 * kMiB);
  EXPECT_GT(ledger.agent_bytes(), 0);
}

TEST_F(Rss, LeavesUnderFivePercentUnexplainedWithEitherMalloc) {
  if (base::is_sanitized()) GTEST_SKIP() << "a sanitizer's memory is unexplained";
  for (const char* program : {SERVICE_PROGRAM, GLIBC_SERVICE_PROGRAM}) {
    const Service service("mixed", launch(), program);
    const auto sample = ask<v1::Sample>("rss " + service.pid());
    SCOPED_TRACE(tern("rss " + service.pid()).output);
    expect_each_row_explained(sample);
    EXPECT_LT(std::abs(sample.ledger().unexplained_bytes()), sample.resident_bytes() / 20);
  }
}

TEST_F(Rss, DoesNotExplainAwayTheProgramsOwnMapping) {
  if (base::is_sanitized()) GTEST_SKIP() << "a sanitizer's memory is unexplained";
  for (const char* program : {SERVICE_PROGRAM, GLIBC_SERVICE_PROGRAM}) {
    const Service service("mmap", launch(), program);
    EXPECT_NEAR(ask<v1::Sample>("rss " + service.pid()).ledger().unexplained_bytes(), 128 * kMiB, 12 * kMiB);
  }
}

TEST_F(Rss, AgreesWithTheChargeOfItsCgroup) {
  ChildCgroup cgroup;
  if (!cgroup.create(1024 * kMiB)) GTEST_SKIP() << kNoCgroup;
  const Service service("mixed", launch(cgroup.command_to_enter()));
  const auto sample = ask<v1::Sample>("rss " + service.pid());
  const int64_t anonymous = sample.resident_bytes() - sample.ledger().file_bytes();
  EXPECT_NEAR(sample.container().anonymous_bytes(), anonymous, anonymous / 20.0);
  EXPECT_GT(sample.container().charge_bytes(), sample.container().anonymous_bytes());
  EXPECT_THAT(tern("rss " + service.pid()).output, HasSubstr("of its limit of 1.00 GiB"));
}

using FlightRecorder = Recorded;

TEST_F(FlightRecorder, SurvivesSigkillInAFileOfItsOwnerAloneWithoutTheEnvironment) {
  Service service("trees", launch("umask 0; export PASSWORD=hunter2"));
  ASSERT_THAT(directory.files(), SizeIs(1));
  const std::filesystem::path file = directory.files()[0];
  ASSERT_TRUE(eventually([&] { return proto::read_recording_file(file).cycles_size() > 8; }));
  EXPECT_EQ(ask<Postmortem>("postmortem " + file.string()).cause(), Postmortem::STILL_RUNNING);
  service.kill();

  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms(0600));
  EXPECT_EQ(std::filesystem::file_size(file), proto::kRecordingSize);
  EXPECT_EQ(contents(file).find("hunter2"), std::string::npos);
  EXPECT_EQ(ask<Postmortem>("postmortem " + directory.path()).cause(), Postmortem::KILLED_OR_CRASHED);
  EXPECT_GT(ask<v1::Sample>("rss " + file.string()).ledger().live_bytes(), 30 * kMiB);
  EXPECT_THAT(tern("whatif " + file.string() + " gogc=300").output, HasSubstr("PREDICTED"));
  EXPECT_THAT(tern("postmortem " + service.pid()).output, HasSubstr("is gone; give its recording"));
}

TEST_F(FlightRecorder, TellsAnExitWhetherOrNotTheAgentWasStopped) {
  for (const char* workload : {"idle", "mixed"}) {
    EXPECT_EQ(Service(workload, launch()).stop(), 0);
    EXPECT_EQ(ask<Postmortem>("postmortem " + directory.path()).cause(), Postmortem::EXITED);
    std::filesystem::remove(directory.files().at(0));
  }
}

TEST_F(FlightRecorder, LiesBesideTheSocketUnlessItIsOff) {
  const std::string socket = "export TERN_AGENT=unix:" + directory / "socket";
  Service("idle", socket + " TERN_RECORD=off; exec").kill();
  EXPECT_THAT(tern("postmortem " + directory.path()).output, HasSubstr("holds no recording"));
  Service("idle", socket + "; exec").kill();
  EXPECT_EQ(ask<Postmortem>("postmortem " + directory.path()).cause(), Postmortem::KILLED_OR_CRASHED);
}

TEST_F(FlightRecorder, PrunesOldRunsButNoLiveOneAndNoOtherFile) {
  const Service running("idle", launch());
  const std::filesystem::path live_file = directory.files().at(0);
  std::ofstream(directory / "notes.ternrec") << "not a recording";
  for (int i = 0; i < 10; ++i) Service("idle", launch()).kill();
  for (int i = 0; i < 6; ++i) Service("idle", launch()).stop();
  std::map<std::optional<v1::History::State>, int> counts;
  for (const auto& file : directory.files()) ++counts[proto::recording_state(file)];
  EXPECT_EQ(counts[v1::History::DIED], 8);
  EXPECT_EQ(counts[v1::History::EXITED], 4 + 1);
  EXPECT_EQ(counts[std::nullopt], 1);
  EXPECT_EQ(proto::recording_state(live_file), v1::History::RUNNING);
  EXPECT_EQ(ask<Postmortem>("postmortem " + directory.path()).cause(), Postmortem::KILLED_OR_CRASHED);
}

void expect_unharmed(const std::string& launch, const std::string& cause) {
  Service service("idle", launch);
  EXPECT_THAT(service.greeting, testing::AllOf(HasSubstr("the flight recorder is off"), HasSubstr(cause)));
  EXPECT_EQ(tern("rss " + service.pid()).status, 0);
  EXPECT_EQ(service.stop(), 0);
}

TEST_F(FlightRecorder, ALimitOnFileSizeOrAWrongPathDoesNotHarmTheService) {
  expect_unharmed(launch("ulimit -f 8"), "File too large");
  expect_unharmed("TERN_RECORD=" + directory / "a/b/c exec", "No such file");
  EXPECT_THAT(directory.files(), SizeIs(0));
}

TEST_F(FlightRecorder, AFullOrReadOnlyDiskDoesNotHarmTheService) {
  const auto on_tmpfs = [&](const std::string& options) {
    return "unshare --mount sh -c 'mount -t tmpfs -o " + options + " none " + directory.path() +
           " && exec \"$0\" \"$@\"'";
  };
  if (shell(on_tmpfs("ro") + " true").status != 0) GTEST_SKIP() << "this process may not make a mount namespace";
  expect_unharmed(launch() + ' ' + on_tmpfs("ro"), "Read-only file system");
  expect_unharmed(launch() + ' ' + on_tmpfs("size=64k"), "No space left");
}

TEST_F(FlightRecorder, AFileThatIsNoneGetsAClearError) {
  std::ofstream(directory / "text") << "hello";
  for (const std::string verb : {"rss", "doctor", "postmortem"}) {
    const auto [status, output] = tern(verb + ' ' + directory / "text");
    EXPECT_EQ(status, 1);
    EXPECT_THAT(output, HasSubstr("text: it is not a Tern recording"));
  }
  EXPECT_THAT(tern("postmortem " + directory.path()).output, HasSubstr("holds no recording"));
  EXPECT_THAT(tern("postmortem " + directory / "missing").output, HasSubstr("No such file"));
}

class OomKill : public Recorded {
 protected:
  void SetUp() override {
    if (base::is_sanitized()) GTEST_SKIP() << "a sanitizer takes the container's memory";
    if (!cgroup.emplace().create(128 * kMiB)) GTEST_SKIP() << kNoCgroup;
  }

  Postmortem die_of(const std::string& workload, const std::string& setup = ":") {
    EXPECT_EQ(Service(workload, launch(setup + "; " + cgroup->command_to_enter())).wait(), SIGKILL);
    return ask<Postmortem>("postmortem " + directory.path());
  }

  std::optional<ChildCgroup> cgroup;
};

TEST_F(OomKill, IsBlamedOnTheTypeAndTheSiteThatGrew) {
  const Postmortem report = die_of("leak");
  EXPECT_EQ(report.cause(), Postmortem::OUT_OF_MEMORY);
  EXPECT_THAT(report.verdict(),
              testing::ContainsRegex("OOM killer ended paced_service at its container's limit of 128 MiB: "
                                     "live data grew by .* shop::Receipt from shop::keep_receipts"));
  cgroup.reset();
  EXPECT_EQ(ask<Postmortem>("postmortem " + directory.path()).cause(), Postmortem::PROBABLY_OUT_OF_MEMORY);
}

TEST_F(OomKill, IsBlamedOnMallocBlocks) {
  EXPECT_THAT(die_of("hoard").verdict(), testing::ContainsRegex("malloc grew by .* blocks from shop::keep_block"));
}

TEST_F(OomKill, IsNotClaimedForAnotherKill) {
  Service("idle", launch(cgroup->command_to_enter())).kill();
  EXPECT_EQ(ask<Postmortem>("postmortem " + directory.path()).cause(), Postmortem::KILLED_OR_CRASHED);
}

class DoctorsVerb : public Recorded {
 protected:
  static void expect_finding(const Service& service, Finding::Kind kind) {
    EXPECT_TRUE(eventually([&] {
      const auto diagnosis = ask<v1::Diagnosis>("doctor --quick " + service.pid());
      return !diagnosis.findings().empty() && diagnosis.findings(0).kind() == kind;
    })) << tern("doctor --quick " + service.pid()).output;
  }
};

TEST_F(DoctorsVerb, FindsALimitNearLiveDataAndExitsWithThree) {
  const Service service("trees", launch("export GOMEMLIMIT=38MiB"));
  expect_finding(service, Finding::LIMIT_NEAR_LIVE_DATA);
  const auto [status, output] = tern("doctor --quick " + service.pid());
  EXPECT_EQ(status, 3);
  EXPECT_THAT(output, HasSubstr("Next: Raise GOMEMLIMIT to"));
}

TEST_F(DoctorsVerb, FindsAGoalAboveTheContainersLimit) {
  ChildCgroup cgroup;
  if (!cgroup.create(1024 * kMiB)) GTEST_SKIP() << kNoCgroup;
  const Service service("mixed", launch("export GOGC=2000 GOMEMLIMIT=off; " + cgroup.command_to_enter()));
  expect_finding(service, Finding::GOAL_ABOVE_CONTAINER_LIMIT);
  ASSERT_EQ(tern("set " + service.pid() + " memlimit=90%").status, 0);
  EXPECT_THAT(tern("doctor --quick " + service.pid()).status, testing::AnyOf(0, 4));
}

TEST_F(DoctorsVerb, GivesNoAllClearToAServiceThatItHasHardlySeenOrThatDied) {
  Service service("idle", launch(":"));
  const auto [status, output] = tern("doctor --quick --wait 100ms " + service.pid());
  EXPECT_EQ(status, 4);
  EXPECT_THAT(output, testing::Not(HasSubstr("Nothing is wrong")));
  service.kill();
  EXPECT_EQ(ask<v1::Diagnosis>("doctor " + directory.path()).state(), v1::Diagnosis::DOWN);
  EXPECT_EQ(ask<Postmortem>("postmortem " + directory.path()).state(), v1::Diagnosis::DOWN);
}

TEST_F(DoctorsVerb, FindsAssistStalls) {
  expect_finding(Service("flood", launch("export GOGC=10 GODEBUG=gcgenerations=0")), Finding::ASSIST_STALLS);
}

#ifdef CACHE_PROGRAM
TEST_F(DoctorsVerb, SaysNothingAboutTheCacheUnderLoad) {
  const example_test::Server cache(CACHE_PROGRAM,
                                   std::string(kNoSettings) + "; export TERN_RECORD=" + directory.path());
  const auto load =
      shell("redis-benchmark -q -c 20 -P 16 -n 300000 -r 20000 -d 512 -t set,get -p " + std::to_string(cache.port()));
  ASSERT_EQ(load.status, 0) << load.output;
  ASSERT_GT(ask<v1::Sample>("rss " + std::to_string(cache.pid())).num_gc(), 5);
  const auto [status, output] = tern("doctor --quick " + std::to_string(cache.pid()));
  EXPECT_THAT(status, testing::AnyOf(0, 4)) << output;
}
#endif

// The heap's size does not depend on the machine's speed. Rates and CPU time do, so
// bench/whatif_accuracy.py checks those.
TEST_F(Recorded, WhatIfPredictsTheHeapOfARealRerun) {
  const auto run = [&](const std::string& gogc) {
    const Service service("trees", launch("export GODEBUG=gcgenerations=0 GOGC=" + gogc));
    const uint64_t cycles = ask<v1::Sample>("rss " + service.pid()).num_gc() + (gogc == "100" ? 16 : 5);
    tern("gctrace " + service.pid() + " --count " + std::to_string(cycles));
    return ask<v1::Prediction>("whatif " + service.pid() + " gogc=250");
  };
  const v1::Outcome predicted = run("100").predicted();
  const v1::Outcome real = run("250").observed();
  EXPECT_NEAR(predicted.peak_heap_bytes(), real.peak_heap_bytes(), 0.15 * real.peak_heap_bytes());
}

}  // namespace
}  // namespace tern::analysis_test
