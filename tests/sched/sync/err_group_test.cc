// Goroutines that fail together.
#include <memory>
#include <stdexcept>
#include <string>

#include "sched/support.h"
#include "tern/gc/testing.h"

namespace tern::test {
namespace {

std::error_code code_thrown_by_wait(ErrGroup& group) {
  try {
    group.wait();
  } catch (const std::system_error& error) {
    return error.code();
  }
  return {};
}

TEST(ErrGroup, WaitsForItsTasksAndThenCancelsOnlyItsOwnContext) {
  on_both([] {
    const Context parent = Context().with_cancel().with_value(7);
    std::atomic<int> sum = 0;
    ErrGroup group(parent);
    for (int i = 1; i <= 10; ++i) group.go([&](std::unique_ptr<int> part) { sum += *part; }, std::make_unique<int>(i));
    group.go({.name = "named"}, [&] { return group.context().err(); });
    group.wait();
    EXPECT_EQ(sum, 55);
    EXPECT_EQ(*group.context().value<int>(), 7);
    EXPECT_EQ(group.context().err(), Error::canceled);
    EXPECT_FALSE(parent.err());
  });
}

TEST(ErrGroup, ATaskThatTheCallerRunsWaitsForRoomAndFailsLikeAnyOther) {
  on_both([] {
    const Local<int> mine;
    *mine = 7;
    std::atomic<bool> first_has_ended = false;
    ErrGroup group;
    group.set_limit(2);
    group.go([&] { group.context().done().recv(); });
    group.go([&] {
      yield();
      first_has_ended = true;
    });
    group.run([&] {
      EXPECT_EQ(*mine, 7);
      EXPECT_TRUE(first_has_ended);
      return Error::closed;
    });
    group.run([] { throw std::runtime_error("a consequence"); });
    EXPECT_EQ(code_thrown_by_wait(group), Error::closed);
  });
}

TEST(ErrGroup, TheFirstExceptionCancelsTheOthersAndIsRethrown) {
  on_both([] {
    std::atomic<int> ended = 0;
    ErrGroup group;
    for (int i = 0; i < 8; ++i) {
      group.go([&] {
        group.context().done().recv();
        ++ended;
        throw std::runtime_error("a consequence");
      });
    }
    group.go([] { throw 42; });
    EXPECT_THROW(group.wait(), int);
    EXPECT_EQ(ended, 8);
    EXPECT_THROW(group.wait(), int);
  });
}

TEST(ErrGroup, AReturnedErrorIsAFailureAndTheContextsCause) {
  const auto check = [](auto task) {
    ErrGroup group;
    group.go([] { return Result<int>(1); });
    group.go(task);
    EXPECT_EQ(code_thrown_by_wait(group), Error::closed);
    EXPECT_EQ(group.context().cause(), Error::closed);
  };
  check([] { return Result<void>(Error::closed); });
  check([] { return Result<std::string>(Error::closed); });
  check([] { return std::error_code(Error::closed); });
  check([] { return Error::closed; });
  check([] { Result<void>(Error::closed).value(); });
  struct LikeRpcResult : Result<int> {
    std::error_code status() const { return error(); }
  };
  check([] { return LikeRpcResult{Error::closed}; });
}

TEST(ErrGroup, ItsParentsDeadlineReachesTheTasks) {
  ErrGroup group(Context().with_timeout(1ms));
  group.go([&] {
    group.context().done().recv();
    return group.context().err();
  });
  EXPECT_EQ(code_thrown_by_wait(group), Error::deadline_exceeded);
}

TEST(ErrGroup, LeavingItsScopeCancelsAndWaitsBeforeTheLocalsGo) {
  const auto leave = [](bool by_exception) {
    struct Shared {
      ~Shared() { EXPECT_EQ(uses, 4); }
      std::atomic<int> uses = 0;
    } shared;
    ErrGroup group;
    for (int i = 0; i < 4; ++i) {
      group.go([&] {
        group.context().done().recv();
        sleep(1ms);
        ++shared.uses;
        throw std::runtime_error("nobody asks for this one");
      });
    }
    if (by_exception) throw std::length_error("the caller's own");
  };
  on_both([&] {
    EXPECT_NO_THROW(leave(false));
    EXPECT_THROW(leave(true), std::length_error);
  });
}

TEST(ErrGroup, TheLimitHoldsUntilATasksCapturesAreDestroyed) {
  on_both([] {
    std::atomic<int> running = 0;
    std::atomic<int> ended = 0;
    const auto end = [&](std::atomic<int>* count) {
      yield();
      --*count;
      ++ended;
    };
    ErrGroup group;
    group.set_limit(3);
    for (int i = 0; i < 500; ++i) {
      group.go([owned = std::unique_ptr<std::atomic<int>, decltype(end)>(&running, end)] { EXPECT_LE(++*owned, 3); });
    }
    group.wait();
    EXPECT_EQ(ended, 500);
  });
}

TEST(ErrGroup, TryGoStartsNothingWhenItIsFull) {
  const Chan<Unit> gate(0);
  ErrGroup group;
  EXPECT_THROW(group.set_limit(0), std::invalid_argument);
  group.set_limit(2);
  EXPECT_THROW(group.go({.stack_size = SIZE_MAX}, [] {}), std::invalid_argument);
  EXPECT_TRUE(group.try_go([=] { gate.recv(); }));
  EXPECT_TRUE(group.try_go({.name = "second"}, [=] { gate.recv(); }));
  EXPECT_FALSE(group.try_go([] { ADD_FAILURE(); }));
  EXPECT_THROW(group.set_limit(3), std::logic_error);
  gate.close();
  group.wait();
  group.set_limit(-1);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(group.try_go([] {}));
}

TEST(ErrGroup, WaitCoversATaskThatStillWaitsForRoom) {
  const Chan<Unit> gate(0);
  std::atomic<bool> has_run = false;
  ErrGroup group;
  WaitGroup outsider;
  group.set_limit(1);
  group.go([=] { gate.recv(); });
  outsider.go([&] { group.go([&] { has_run = true; }); });
  await_status("semacquire");
  gate.close();
  group.wait();
  EXPECT_TRUE(has_run);
}

TEST(ErrGroup, ATaskHoldsItsRawCapturesWhileItWaitsForRoomAndWhileItRuns) {
  const Chan<Unit> gate(0);
  ErrGroup group;
  WaitGroup outsider;
  group.set_limit(1);
  group.go([=] { gate.recv(); });
  Ptr<std::string> text;
  const Chan<Unit> has_made(1);
  outsider.go([&] {
    text = make<std::string>(100, 'x');
    auto task = [raw = text.get()] {
      collect();
      collect();
      ASSERT_TRUE(gc::testing::is_allocated(raw));
      EXPECT_EQ(*raw, std::string(100, 'x'));
    };
    has_made.send({});
    group.go(task);
  });
  has_made.recv();
  await_status("semacquire");
  text = nullptr;
  collect();
  collect();
  gate.close();
  group.wait();
}

}  // namespace
}  // namespace tern::test
