// Reports, signals, fork, the debugger and the sanitizers, each seen from outside the process.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <future>
#include <string>

#include "tern/base/process.h"

namespace tern::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// A shell's status for a process that a signal ended.
constexpr int kSignalled = 128;

struct Ended {
  int status;
  std::string output;
};

Ended shell(const std::string& command) {
  FILE* const pipe =
      popen(("exec 2>&1; ulimit -S -c 0; unset GOTRACEBACK GOMAXPROCS GODEBUG TERN_STACK; " + command).c_str(), "r");
  std::string output;
  for (int byte = 0; (byte = fgetc(pipe)) != EOF;) output += static_cast<char>(byte);
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status), output};
}

Ended play(const std::string& scenario, const std::string& environment = "") {
  return shell("exec env " + environment + " '" SCENARIOS "' " + scenario);
}

// A goroutine's heading, and `function` among its frames with a place in scenarios.cc.
auto shows(const std::string& heading, const std::string& function) {
  return ContainsRegex("\ngoroutine [0-9]+ \\[" + heading + "\\]:\n([^\n]+\n)*[^\n]*scenario::" + function +
                       "[^\n]*\n\t[^\n]*scenarios.cc:[0-9]+");
}

auto shows_bystanders() {
  return AllOf(shows("chan receive, \"clerk\"", "await_job"), shows("syscall, \"caller\"", "call_library"),
               shows("runn(ing|able), \"hog\"", "spin"));
}

TEST(Report, AnEscapedExceptionShowsWhereItWasThrownAndWhoStartedTheGoroutine) {
  const auto [status, output] = play("exception");
  EXPECT_EQ(status, 2);
  EXPECT_THAT(output, StartsWith("panic: std::runtime_error: bad \\x1b[31minput\n\ngoroutine "));
  EXPECT_THAT(output, AllOf(shows("running, \"parser\"", "parse"), HasSubstr("]:\nscenario::parse()\n")));
  EXPECT_THAT(output, ContainsRegex("\ncreated by scenario::exception\\(\\) in goroutine 1\n\t[^\n]*scenarios.cc:"));
  EXPECT_THAT(output, AllOf(Not(HasSubstr("clerk")), Not(HasSubstr("tern::sched"))));
}

TEST(Report, NamesAPtrAsTheSourceDoes) {
  EXPECT_THAT(play("exception-beside-ptrs").output, HasSubstr("\nscenario::look_up(tern::Ptr<int> const&)\n"));
}

TEST(Report, FollowsGotraceback) {
  EXPECT_THAT(play("exception", "GOTRACEBACK=none").output, AllOf(StartsWith("panic"), Not(HasSubstr("goroutine"))));
  EXPECT_THAT(play("exception", "GOTRACEBACK=all").output, AllOf(shows_bystanders(), Not(HasSubstr("goroutine_main"))));
  EXPECT_THAT(play("exception", "GOTRACEBACK=system").output, AllOf(shows_bystanders(), HasSubstr("goroutine_main")));
  EXPECT_EQ(play("exception", "GOTRACEBACK=crash").status, kSignalled + SIGABRT);
}

TEST(Report, ADeadlockShowsWhatEachGoroutineWaitsFor) {
  const auto [status, output] = play("deadlock");
  EXPECT_EQ(status, 2);
  EXPECT_THAT(output, StartsWith("fatal error: all goroutines are asleep - deadlock!\n"));
  EXPECT_THAT(output, shows("chan receive, \"main\"", "await_job"));
  for (const char* reason :
       {"sync.Mutex.Lock", "select (no cases)", "chan send (nil chan)", "select, locked to thread"}) {
    EXPECT_THAT(output, HasSubstr(std::string("[") + reason + "]:\n"));
  }
}

TEST(Report, ItIsNoDeadlockWhileAPlainThreadCouldEndIt) {
  const auto [status, output] = play("rescue");
  EXPECT_EQ(status, 0) << output;
}

TEST(Report, ItIsADeadlockOnceThatThreadHasEnded) { EXPECT_THAT(play("abandon").output, HasSubstr("deadlock!")); }

auto reports_overflow() {
  return AllOf(HasSubstr("fatal error: stack overflow\n"), HasSubstr("exceeds its 8192 KiB"), HasSubstr(".stack_size"),
               HasSubstr("TERN_STACK"), HasSubstr("\"deep\"]:\n"));
}

TEST(Report, AnOverflowNamesTheGoroutineAndTheMend) {
  for (const char* kernel : {"", "OLD_KERNEL=1"}) {
    const auto [status, output] = play("overflow", kernel);
    EXPECT_EQ(status, 2);
    EXPECT_THAT(output, AllOf(reports_overflow(), shows("running, \"deep\"", "recurse"),
                              ContainsRegex("[0-9]{5} more frames, folded")));
    EXPECT_THAT(play("overflow-in-one-frame", kernel).output, reports_overflow());
    EXPECT_THAT(play("overflow-after-a-burst", kernel).output, reports_overflow());
  }
  EXPECT_EQ(play("overflow-in-one-frame", "TERN_STACK=16MiB").status, 0);
}

TEST(Report, AnOverflowInTheStandardLibraryIsReportedToo) {
  const auto [status, output] = play("overflow-in-regex");
  EXPECT_EQ(status, 2);
  EXPECT_THAT(output, AllOf(reports_overflow(), HasSubstr("_Executor"), HasSubstr("scenario::overflow_in_regex")));
  EXPECT_LE(std::ranges::count(output, '\n'), 25) << output;
  EXPECT_LT(output.size(), 25 * 120) << output;
  EXPECT_EQ(play("overflow-in-regex", "TERN_STACK=256MiB").status, 0);
}

TEST(Stacks, AreAsDeepAsAThreads) {
  const auto [status, output] = play("go-deep");
  EXPECT_EQ(status, 0);
  EXPECT_EQ(output, "match=1\n");
}

TEST(Stacks, ThatDoNotFitTheAddressSpaceNameTheSetting) {
  const std::string limited = "ulimit -v 40000000; exec env ";
  const auto [status, output] = shell(limited + "GOTRACEBACK=none '" SCENARIOS "' crowd");
  EXPECT_EQ(status, 2);
  EXPECT_THAT(output, AllOf(HasSubstr("TERN_STACK"), HasSubstr("ulimit -v"), HasSubstr("vm.overcommit_memory")));
  EXPECT_EQ(shell(limited + "TERN_STACK=256KiB '" SCENARIOS "' crowd").status, 0);
}

TEST(Report, AProgramThatCannotGoOnAtTheThreadCapEnds) {
  // Side by side, since each takes ten seconds.
  std::future<Ended> plays[] = {std::async(play, "exhaust-threads", ""),
                                std::async(play, "exhaust-the-kernels-threads", "")};
  for (std::future<Ended>& one : plays) {
    const auto [status, output] = one.get();
    EXPECT_EQ(status, 2);
    EXPECT_THAT(output, AllOf(HasSubstr("fatal error: thread exhaustion\n"), HasSubstr("set_max_threads"),
                              HasSubstr("[syscall, \"reader\"]:\nread"), HasSubstr("[runnable, \"writer\"]")));
  }
}

TEST(Report, AFaultShowsItsGoroutineAndEndsTheProcessAsItWouldHave) {
  const auto [status, output] = play("fault");
  EXPECT_EQ(status, kSignalled + SIGSEGV);
  EXPECT_THAT(output, AllOf(HasSubstr("[signal SIGSEGV"), shows("running", "store_through")));
}

TEST(Report, UnlockingAFreeLockIsFatal) {
  for (const char* scenario : {"unlock", "unlock-writer", "unlock-reader"}) {
    const auto [status, output] = play(scenario);
    EXPECT_EQ(status, 2);
    EXPECT_THAT(output, AllOf(StartsWith("fatal error: sync: unlock"), HasSubstr("[running, \"main\"]")));
  }
}

TEST(Report, SigquitShowsEveryGoroutine) {
  for (const char* procs : {"GOMAXPROCS=1", "GOMAXPROCS=4"}) {
    const auto [status, output] = play("quit", std::string("GOTRACEBACK=none ") + procs);
    EXPECT_EQ(status, 2);
    EXPECT_THAT(output, AllOf(StartsWith("SIGQUIT: quit\nPC=0x"), shows_bystanders()));
  }
}

TEST(Schedtrace, PrintsGosLine) {
  const std::string line =
      "SCHED [0-9]+ms: gomaxprocs=3 idleprocs=[0-3] threads=[0-9]+ spinningthreads=[0-9]+ needspinning=0 "
      "idlethreads=[0-9]+ runqueue=[0-9]+ \\[ ([0-9]+ ){3}\\] schedticks=\\[ ([0-9]+ ){3}\\]\n";
  EXPECT_THAT(play("rescue", "GOMAXPROCS=3 GODEBUG=schedtrace=50").output, testing::MatchesRegex("(" + line + "){2,}"));
}

long mappings_in(const std::string& output) { return std::stol(output.substr(output.find("mappings=") + 9)); }

TEST(Guards, TakeNoMappings) {
  constexpr int kGuardInstall = 102;
  if (madvise(nullptr, 0, kGuardInstall) != 0) GTEST_SKIP() << "this kernel is older than 6.13";
  EXPECT_LT(mappings_in(play("crowd").output), 1000);
}

TEST(Guards, OnAnOldKernelLeaveMappingsForTheProgram) {
  if (base::max_map_count() > 65530) GTEST_SKIP() << "vm.max_map_count is above its default";
  const auto [status, output] = play("crowd", "OLD_KERNEL=1");
  EXPECT_EQ(status, 0);
  EXPECT_THAT(output, HasSubstr("have no guard"));
  EXPECT_NEAR(mappings_in(output), 0.75 * static_cast<double>(base::max_map_count()), 1000);
  EXPECT_THAT(play("overflow-in-a-crowd", "OLD_KERNEL=1").output, reports_overflow());
}

TEST(Process, ExitsCleanlyWhileGoroutinesRun) {
  for (int i = 0; i < 5; ++i) {
    const auto [status, output] = play("exit-while-busy");
    EXPECT_EQ(status, 0);
    EXPECT_EQ(output, "");
  }
}

TEST(Process, AForkedChildMayExecButNotStartGoroutines) {
  EXPECT_THAT(play("fork").output,
              AllOf(ContainsRegex("SigBlk:\t0+\n"), HasSubstr("do not work in the child of a fork"),
                    HasSubstr("status=0\nstatus=2\n")));
}

TEST(Process, SigwaitGetsASignalThatMainBlockedBeforeItsFirstGoroutine) {
  EXPECT_EQ(play("sigwait").output, "signal=15\n");
}

TEST(Process, TheHostsHandlersStay) {
  const auto [status, output] = play("host-handlers");
  EXPECT_EQ(status, 42);
  EXPECT_EQ(output, "quit\n");
}

TEST(Process, AtTheThreadCapTimersAndSocketsStillWakeAPinnedGoroutine) {
  EXPECT_EQ(play("pin-the-only-thread").output, "woken\n");
}

TEST(Process, WhenTheKernelRefusesThreadsTimersAndSocketsStillWakeAPinnedGoroutine) {
  EXPECT_THAT(play("pin-the-last-thread", "GOMAXPROCS=1").output, AllOf(HasSubstr("ulimit -u"), HasSubstr("woken\n")));
}

TEST(Process, MaxProcsFollowsTheAffinityMaskUnlessItWasSet) {
  EXPECT_EQ(play("follow-affinity").output, "max_procs=1\n");
  EXPECT_EQ(play("follow-affinity", "GOMAXPROCS=3").output, "max_procs=3\n");
}

constexpr const char* kGdb = "gdb -nx -batch -iex 'set debuginfod enabled off' -x '" GDB_SCRIPT "' ";
constexpr const char* kQuestions =
    " -ex 'info goroutines' -ex 'goroutine all bt' -ex 'goroutine 1 bt' -ex 'goroutine 99999 bt' -ex 'echo end\\n' ";

void expect_answers(const std::string& output) {
  const auto backtrace = [](const std::string& heading, const std::string& function) {
    return ContainsRegex("goroutine [0-9]+ \\[" + heading + "\\]:\n(#[^\n]+\n)*#[^\n]*scenario::" + function);
  };
  EXPECT_THAT(output, ContainsRegex("\n +[0-9]+ +chan receive +clerk +scenario::await_job"));
  EXPECT_THAT(output,
              AllOf(backtrace("chan receive, \"clerk\"", "await_job"), backtrace("syscall, \"caller\"", "call_library"),
                    backtrace("runn(ing|able), \"hog\"", "spin"), HasSubstr("no goroutine 99999")));
  EXPECT_THAT(output, ContainsRegex("created at [^\n]*scenarios.cc:"));
  EXPECT_THAT(output, AllOf(Not(HasSubstr("Python Exception")), Not(HasSubstr("corrupt stack"))));
}

TEST(Gdb, ShowsTheGoroutinesOfALiveProcess) {
  expect_answers(shell(std::string(kGdb) + "-ex run" + kQuestions + "--args '" SCENARIOS "' trap").output);
}

TEST(Gdb, ShowsTheGoroutinesOfACore) {
  std::string pattern;
  std::getline(std::ifstream("/proc/sys/kernel/core_pattern"), pattern);
  rlimit limit{};
  getrlimit(RLIMIT_CORE, &limit);
  if (pattern.find_first_of("|/@") != std::string::npos || limit.rlim_max != RLIM_INFINITY) {
    GTEST_SKIP() << "this machine does not write cores to the working directory";
  }
  expect_answers(shell(std::string("d=$(mktemp -d) && cd \"$d\" && (ulimit -c unlimited; '" SCENARIOS "' trap; ") +
                       kGdb + kQuestions + "'" SCENARIOS "' ./*; rm -r \"$d\")")
                     .output);
}

// Older sanitizer runtimes cannot cope with all of a new kernel's address randomisation.
Ended sanitized(const std::string& program, const std::string& arguments, int procs) {
  return shell("unset LD_PRELOAD; GOMAXPROCS=" + std::to_string(procs) + " setarch -R '" + program + "' " + arguments);
}

TEST(Sanitizers, TsanFindsARaceBetweenGoroutinesEvenOnOneThread) {
  for (const int procs : {1, 2}) {
    EXPECT_THAT(sanitized(WITH_TSAN, "race", procs).output, AllOf(HasSubstr("data race"), HasSubstr("'goroutine ")));
  }
}

TEST(Sanitizers, AsanFindsAnOverrunOnAGoroutinesStack) {
  EXPECT_THAT(sanitized(WITH_ASAN, "overrun", 2).output, HasSubstr("stack-buffer-overflow"));
}

TEST(Sanitizers, FindNothingInCorrectCode) {
  for (const int procs : {1, 2}) {
    for (const char* program : {WITH_TSAN, WITH_ASAN}) EXPECT_EQ(sanitized(program, "", procs).output, "finished\n");
  }
}

}  // namespace
}  // namespace tern::test
