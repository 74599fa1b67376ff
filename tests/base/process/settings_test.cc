#include "tern/base/settings.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <initializer_list>
#include <string>

#include "tern/base/settings_syntax.h"

namespace tern::base {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGiB = 1 << 30;

using Texts = std::initializer_list<const char*>;

template <typename T, typename Expected>
void expect_parsed(Parsed<T> (*parse)(std::string_view), Texts texts, Expected expected) {
  for (const char* text : texts) {
    const Parsed<T> parsed = parse(text);
    EXPECT_STREQ(parsed.error, nullptr) << text;
    EXPECT_EQ(parsed.value, static_cast<T>(expected)) << text;
  }
}

template <typename T>
void expect_refused(Parsed<T> (*parse)(std::string_view), Texts texts) {
  for (const char* text : texts) {
    const Parsed<T> parsed = parse(text);
    ASSERT_FALSE(parsed) << text;
    EXPECT_NE(std::string_view(parsed.error).find("write "), std::string_view::npos) << parsed.error;
  }
}

// GOMEMLIMIT in a container of 1000 MiB.
Parsed<int64_t> limit_in_container(std::string_view text) {
  const Parsed<MemoryLimit> parsed = parse_memory_limit(text);
  return {parsed.value.resolve(1000 * kMiB), parsed.error};
}

TEST(GcPercent, MeansWhatItDoesInGo) {
  expect_parsed(parse_gc_percent, {"50", "+50", "050"}, 50);
  expect_parsed(parse_gc_percent, {"200"}, 200);
  expect_parsed(parse_gc_percent, {"2147483647"}, 2147483647);
  expect_parsed(parse_gc_percent, {"off", "-1", "-5"}, kGcOff);
  expect_parsed(parse_gc_percent, {"0", "-0"}, 0);
}

TEST(GcPercent, TakesUnambiguousSpellings) {
  expect_parsed(parse_gc_percent, {"OFF", "Off", " off\n"}, kGcOff);
  expect_parsed(parse_gc_percent, {"50%", "50 %", "\"50\"", "'50'", " 50", "50 ", " \" 50% \" "}, 50);
  expect_parsed(parse_gc_percent, {"100%"}, 100);
}

TEST(GcPercent, RefusesTheRest) {
  expect_refused(parse_gc_percent,
                 {"false", "lots", "1.5", "1e3", "0x10", "1_000", "2147483648", "+-5", "5 0", "%", "50%%", "\"50", ""});
}

TEST(MemoryLimit, MeansWhatItDoesInGo) {
  expect_parsed(limit_in_container, {"off", "9223372036854775807"}, kNoLimit);
  expect_parsed(limit_in_container, {"700MiB", "0700MiB", "00000000000000000000000700MiB"}, 734003200);
  expect_parsed(limit_in_container, {"1GiB", "+1GiB"}, kGiB);
  expect_parsed(limit_in_container, {"1KiB"}, 1024);
  expect_parsed(limit_in_container, {"1TiB"}, 1024 * kGiB);
  expect_parsed(limit_in_container, {"700", "700B"}, 700);
  expect_parsed(limit_in_container, {"0", "-0", "-0MiB"}, 0);
  expect_parsed(limit_in_container, {"8388607TiB"}, int64_t{8388607} << 40);
}

TEST(MemoryLimit, TakesUnambiguousSpellings) {
  expect_parsed(limit_in_container,
                {"700Mi", "700mib", "700Mib", "700 MiB", "\"700MiB\"", " 700MiB", "700MiB ", "700MiB\n"}, 700 * kMiB);
  expect_parsed(limit_in_container, {"700MB", "700mb", "0.7GB", ".7 GB"}, 700'000'000);
  expect_parsed(limit_in_container, {"1kiB"}, 1024);
  expect_parsed(limit_in_container, {"1.5GiB", "1.50000000000000000000000001Gi"}, 1536 * kMiB);
  expect_parsed(limit_in_container, {"OFF"}, kNoLimit);
  expect_parsed(limit_in_container, {"80%", "80 %", "'80.0%'"}, 800 * kMiB);
  expect_parsed(limit_in_container, {"12.5%"}, 125 * kMiB);
  expect_parsed(limit_in_container, {"100%"}, 1000 * kMiB);
}

TEST(MemoryLimit, RefusesTheRest) {
  expect_refused(limit_in_container, {"700m", "700M", "1g", "1G", "1PiB", "MiB", "1e9", "0x100", "1_000", "1,5GiB"});
  expect_refused(limit_in_container, {"-1", "-0.5GiB", "max", "1.5", "1.GiB", "1.2.3GiB", "7 00MiB", "700MiB x", ""});
  expect_refused(limit_in_container, {"0%", "101%", "-5%", "%", "80MiB%"});
  expect_refused(limit_in_container, {"9223372036854775808", "8388608TiB", "340282366920938463463374607431768211457"});
}

TEST(MemoryLimit, AShareOfNoContainerIsNoLimit) {
  EXPECT_EQ(parse_memory_limit("80%").value.resolve(kNoLimit), kNoLimit);
  EXPECT_EQ(parse_memory_limit("1GiB").value.resolve(kNoLimit), kGiB);
}

TEST(MaxProcs, IsAWholeNumberOrTheDefault) {
  expect_parsed(parse_max_procs, {"1"}, 1);
  expect_parsed(parse_max_procs, {"8"}, 8);
  expect_parsed(parse_max_procs, {"1025"}, 1025);
  expect_parsed(parse_max_procs, {"+3", "03", "\"3\"", " 3"}, 3);
  expect_parsed(parse_max_procs, {"0", "auto", "AUTO"}, 0);
  expect_refused(parse_max_procs, {"-1", "1.5", "500m", "2147483648"});
}

TEST(StackSize, IsASizeWithinBounds) {
  expect_parsed(parse_stack_size, {"1MiB", "1 mi", "1048576", "1024KiB"}, kMiB);
  expect_parsed(parse_stack_size, {"16KiB"}, kMinStackSize);
  expect_parsed(parse_stack_size, {"1GiB"}, kMaxStackSize);
  expect_refused(parse_stack_size, {"256", "256k", "15KiB", "2GiB", "off", "50%"});
}

TEST(Traceback, TakesGosWordsAndNumbers) {
  expect_parsed(parse_traceback, {"none", "0"}, Traceback::none);
  expect_parsed(parse_traceback, {"single"}, Traceback::single);
  expect_parsed(parse_traceback, {"all", "1", "ALL"}, Traceback::all);
  expect_parsed(parse_traceback, {"system", "2", "3"}, Traceback::system);
  expect_parsed(parse_traceback, {"crash", " 'Crash' "}, Traceback::crash);
  expect_refused(parse_traceback, {"bogus", "-1"});
}

TEST(Debug, AppliesItemsFromLeftToRight) {
  for (const char* text : {"gctrace=1", "x=1,gctrace=1", "gctrace=1,gctrace=x", "gctrace=0,,gctrace=1,", "GCTRACE=1",
                           "x=1, gctrace=1", "\"gctrace=1\"", "gctrace=1 ", "gctrace = '1'"}) {
    EXPECT_EQ(parse_debug(text).value.gctrace, 1) << text;
  }
  for (const char* text : {"", "gctrace", "gctrace=true", "gctrace=-1", "gctrace=1,gctrace=0", "gctrace=1;x=1"}) {
    EXPECT_EQ(parse_debug(text).value.gctrace, 0) << text;
  }
}

TEST(Debug, EachKeySetsItsOwnField) {
  const DebugSettings debug = parse_debug(
                                  "gctrace=2,gcpacertrace=3,gccheckmark=4,clobberfree=5,gcgenerations=6,madvdontneed=7,"
                                  "disablethp=8,schedtrace=9,asyncpreemptoff=10,containermaxprocs=11,updatemaxprocs=12,"
                                  "memprofilerate=13,mallocthread=14")
                                  .value;
  int expected = 2;
  for (const int value : {debug.gctrace, debug.gcpacertrace, debug.gccheckmark, debug.clobberfree, debug.gcgenerations,
                          debug.madvdontneed, debug.disablethp, debug.schedtrace, debug.asyncpreemptoff,
                          debug.containermaxprocs, debug.updatemaxprocs, debug.memprofilerate, debug.mallocthread}) {
    EXPECT_EQ(value, expected++);
  }
}

TEST(Debug, NotesABadValueOnlyForKeysThatItKnows) {
  EXPECT_EQ(parse_debug("netdns=go,gctrace=true").skipped, "gctrace=true");
  EXPECT_EQ(parse_debug("netdns=go,gctrace=1").skipped, "");
}

// Each statement runs in a new process, which inherits the variables set here.
class EnvironmentDeathTest : public testing::Test {
 protected:
  EnvironmentDeathTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    clear();
  }
  ~EnvironmentDeathTest() override { clear(); }

  static void clear() {
    for (const char* name : {"GOGC", "GOMEMLIMIT", "GOMAXPROCS", "TERN_STACK", "GOTRACEBACK", "GODEBUG"}) {
      unsetenv(name);
    }
  }

  [[noreturn]] static void print_settings() {
    const Settings& s = settings();
    fprintf(stderr, "[%d %ld %d %zu %d %d]", s.gc_percent, s.memory_limit.resolve(1000), s.max_procs, s.stack_size,
            static_cast<int>(s.traceback), debug_settings().schedtrace);
    _Exit(0);
  }

  static void expect_process(int status, const std::string& pattern) {
    EXPECT_EXIT(print_settings(), testing::ExitedWithCode(status), pattern);
  }
};

TEST_F(EnvironmentDeathTest, UnsetAndBlankVariablesGiveTheDefaults) {
  setenv("GOGC", "", 1);
  setenv("GOMEMLIMIT", "\"\"", 1);
  setenv("GOMAXPROCS", " ", 1);
  expect_process(0, "^.100 900 0 8388608 1 0.$");
}

TEST_F(EnvironmentDeathTest, EveryVariableIsRead) {
  setenv("GOGC", "50%", 1);
  setenv("GOMEMLIMIT", "1GB", 1);
  setenv("GOMAXPROCS", "3", 1);
  setenv("TERN_STACK", "1MiB", 1);
  setenv("GOTRACEBACK", "all", 1);
  setenv("GODEBUG", "schedtrace=60000", 1);
  expect_process(0, "50 1000000000 3 1048576 2 60000");
}

TEST_F(EnvironmentDeathTest, AMalformedValueEndsTheProcessAndIsShownAsText) {
  setenv("GOMEMLIMIT", "700m\x1b[2J", 1);
  expect_process(2, "^fatal error: malformed GOMEMLIMIT=700m\\?\\[2J: .*like 700MiB\n$");
}

TEST_F(EnvironmentDeathTest, ABadDebugValueOnlyWarns) {
  setenv("GODEBUG", "gctrace=true", 1);
  expect_process(0, "ignoring gctrace=true in GODEBUG");
}

}  // namespace
}  // namespace tern::base
