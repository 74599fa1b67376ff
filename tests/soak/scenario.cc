#include "soak/scenario.h"

#include <dlfcn.h>
#include <gtest/gtest-spi.h>
#include <pthread.h>

#include <cerrno>
#include <iostream>
#include <memory>
#include <new>
#include <utility>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                              void* argument) noexcept {
  static const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  using tern::soak::threads_left;
  using Start = std::pair<void* (*)(void*), void*>;
  const auto run_and_make_room = [](void* erased) {
    const std::unique_ptr<Start> start(static_cast<Start*>(erased));
    void* const result = start->first(start->second);
    ++threads_left;
    return result;
  };
  auto* const start = new (std::nothrow) Start(body, argument);
  const int error =
      threads_left-- > 0 && start != nullptr ? real(thread, attributes, run_and_make_room, start) : EAGAIN;
  if (error != 0) {
    ++threads_left;
    delete start;
  }
  return error;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): the thread frees it.
}

namespace tern::soak {

std::atomic<int> threads_left{kPlenty};

namespace {

[[noreturn]] void play(const Scenario& scenario) {
  constexpr unsigned kPatience = 120;  // Seconds.
  alarm(kPatience);
  const Lowered no_core(RLIMIT_CORE, 0);
  // The child of a death test would keep its failures to itself.
  testing::TestPartResultArray failures;
  const testing::ScopedFakeTestPartResultReporter reporter(
      testing::ScopedFakeTestPartResultReporter::INTERCEPT_ALL_THREADS, &failures);
  scenario();
  for (int i = 0; i < failures.size(); ++i) std::cerr << failures.GetTestPartResult(i);
  _exit(failures.size() == 0 ? 0 : 1);
}

}  // namespace

void expect_to_survive(const Scenario& scenario, const char* printed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(play(scenario), testing::ExitedWithCode(0), printed);
}

void expect_to_end(const Scenario& scenario, const char* message, int signal) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto ends_so = [&](int status) {
    return signal != 0 ? testing::KilledBySignal(signal)(status) : testing::ExitedWithCode(2)(status);
  };
  EXPECT_EXIT(play(scenario), ends_so, message);
}

}  // namespace tern::soak
