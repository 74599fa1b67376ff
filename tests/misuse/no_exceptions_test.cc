// Compiled with -fno-exceptions and -fno-rtti.
#include <gtest/gtest.h>

#include "tern/tern.h"

#ifdef __cpp_exceptions
#error "this file must be compiled without exceptions"
#endif

namespace tern {
namespace {

TEST(WithoutExceptions, ASelectAndAnErrGroupWork) {
  run([] {
    const Chan<Ptr<int>> numbers(0);
    ErrGroup group;
    group.go([=] { numbers.send(make<int>(42)); });
    int received = 0;
    const Function<void(int)> keep = [&](int number) { received = number; };
    select(on_recv(numbers, [&](const std::optional<Ptr<int>>& number) { keep(**number); }));
    EXPECT_EQ(received, 42);
    group.wait();
  });
}

TEST(WithoutExceptions, WhatWouldThrowPanics) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto panics = testing::ExitedWithCode(2);
  EXPECT_EXIT(run([] { const Chan<int> channel(-1); }), panics, "panic: tern::ChannelError: negative channel capacity");
  EXPECT_EXIT(run([] { Result<int>(Error::closed).value(); }), panics, "panic: std::system_error: use of closed");
  EXPECT_EXIT(run([] { Function<void()>()(); }), panics, "panic: std::bad_function_call");
  const auto fail_in_group = [] {
    ErrGroup group;
    group.go([] { return Error::closed; });
    group.wait();
  };
  EXPECT_EXIT(run(fail_in_group), panics, "panic: std::system_error: use of closed");
}

}  // namespace
}  // namespace tern
