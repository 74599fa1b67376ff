// Running part of a test in a process of its own.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <utility>

namespace tern::test {

// While it lives, death tests run in a fresh process with these variables set.
class FreshProcess {
 public:
  FreshProcess(std::initializer_list<std::pair<const char*, const char*>> variables = {}) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    for (const auto& [name, value] : variables) {
      setenv(name, value, 1);
      names_[count_++] = name;
    }
  }
  ~FreshProcess() {
    while (count_ > 0) unsetenv(names_[--count_]);
  }

 private:
  const char* names_[4] = {};
  size_t count_ = 0;
};

// Ends a death test's process with a status that says whether its expectations held.
[[noreturn]] inline void exit_with_test_result() {
  const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) fprintf(stderr, "%s\n", result.GetTestPartResult(i).message());
  _exit(result.Failed() ? 1 : 0);
}

}  // namespace tern::test

// Runs a function of the test's in a process of its own: see FreshProcess.
#define EXPECT_PASSES_ALONE(call) \
  EXPECT_EXIT((call, ::tern::test::exit_with_test_result()), testing::ExitedWithCode(0), "")
