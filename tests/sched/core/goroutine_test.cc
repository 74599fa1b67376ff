// Starting goroutines, and what they keep across a switch.
#include <fenv.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <numeric>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "sched/support.h"
#include "tern/base/internal/os.h"
#include "tern/gc/testing.h"

namespace tern::test {
namespace {

TEST(Run, ReturnsWhatItsFunctionReturns) {
  EXPECT_EQ(run([] { return 7; }), 7);
  EXPECT_EQ(run([] {}), 0);
  EXPECT_EQ(*run([] { return std::make_unique<int>(3); }), 3);
  EXPECT_EQ(run([] { return run([] { return 5; }); }), 5);
}

TEST(Run, HasALargeStack) {
  run([] {
    std::array<char, size_t{7} << 20> large;
    large.fill(1);
    base::escape(large.data());
    EXPECT_EQ(large.front(), 1);
  });
}

TEST(Go, RunsEveryGoroutineOnceWithAnIdOfItsOwn) {
  EXPECT_EQ(goroutine_id(), 0);
  on_both([] {
    std::vector<uint64_t> ids(5000);
    WaitGroup group;
    for (uint64_t& id : ids) group.go([&id] { id += goroutine_id(); });
    group.wait();
    const std::set distinct(ids.begin(), ids.end());
    EXPECT_EQ(distinct.size(), ids.size());
    EXPECT_FALSE(distinct.contains(0));
  });
}

TEST(Go, TakesClosuresOfAnyShapeAndDestroysThem) {
  struct alignas(256) Aligned {
    int value = 4;
  };
  on_both([] {
    std::atomic<int> sum = 0;
    WaitGroup group;
    group.go([&sum, only = std::make_unique<int>(1), counted = Counted()] { sum += *only; });
    group.go([&sum, large = std::array<int, 3000>{2}, counted = Counted()] { sum += large[0]; });
    group.go([&sum, aligned = Aligned(), counted = Counted()] {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(&aligned) % alignof(Aligned), 0);
      sum += aligned.value;
    });
    group.go([&sum, text = std::string(8, 'x')]() mutable { sum += static_cast<int>(text.append(8, 'y').size()); });
    group.wait();
    EXPECT_EQ(sum, 1 + 2 + 4 + 16);
    EXPECT_EQ(Counted::live, 0);
  });
}

TEST(Go, PassesCopiesOfItsArguments) {
  struct Account {
    void add(int amount) { total += amount; }
    std::atomic<int> total = 0;
  } account;
  const auto take = [](Account& to, std::unique_ptr<int> amount) { to.add(*amount); };
  const Chan<std::string> echo(0);
  std::string text = "before";
  WaitGroup group;
  group.go([](const Chan<std::string>& out, const std::string& copy) { out.send(copy); }, echo, text);
  text = "after";
  EXPECT_EQ(echo.recv(), "before");
  const GoOptions options{.name = "clerk"};
  group.go(options, take, std::ref(account), std::make_unique<int>(1));
  group.go({.name = "member"}, &Account::add, &account, 2);
  group.wait();
  EXPECT_EQ(account.total, 3);
}

TEST(Go, HasRoomForALargeArgumentThatIsTakenByValue) {
  using Large = std::array<char, 600 << 10>;
  const auto check = [](Large copy) __attribute__((noinline)) {
    base::escape(&copy);
    EXPECT_EQ(copy.back(), 'x');
  };
  const auto large = std::make_unique<Large>();
  large->back() = 'x';
  WaitGroup().go(check, *large);
}

TEST(Go, StartsNothingIfTheClosureCannotBeMoved) {
  struct Stubborn {
    Stubborn() = default;
    Stubborn(const Stubborn& /*other*/) { throw std::runtime_error("no"); }
    void operator()() const { ADD_FAILURE(); }
  };
  WaitGroup group;
  EXPECT_THROW(group.go(Stubborn()), std::runtime_error);
  EXPECT_THROW(group.go({.stack_size = size_t{2} << 30}, [] { ADD_FAILURE(); }), std::invalid_argument);
}

TEST(Go, CountsGoroutines) {
  const size_t before = num_goroutines();
  const Chan<Unit> release(0);
  WaitGroup group;
  for (int i = 0; i < 300; ++i) group.go([&] { release.recv(); });
  EXPECT_EQ(num_goroutines(), before + 300);
  release.close();
  group.wait();
  EXPECT_EQ(num_goroutines(), before);
}

TEST(Go, NamesAreCopiedAndCutBetweenCharacters) {
  const Chan<Unit> release(0);
  WaitGroup group;
  group.go({.name = std::string(46, 'a') + "é"}, [&] { release.recv(); });
  group.go({.name = "before"}, [&] {
    set_goroutine_name("after");
    release.recv();
  });
  await_status("chan receive", 2);
  std::set<std::string> names;
  visit_goroutines([&](const sched::GoroutineInfo& goroutine) {
    if (!goroutine.is_runtime) names.emplace(goroutine.name);
  });
  EXPECT_EQ(names, (std::set<std::string>{std::string(46, 'a'), "after"}));
  release.close();
}

TEST(Go, OneGoroutineStartsAMillionWithoutYielding) {
  if (base::is_sanitized()) GTEST_SKIP() << "too many goroutines for a sanitizer";
  std::atomic<int> finished = 0;
  run([&] {
    WaitGroup group;
    for (int i = 0; i < 1'000'000; ++i) group.go([&finished] { ++finished; });
  });
  EXPECT_EQ(finished, 1'000'000);
}

TEST(Go, AClosureKeepsWhatItsRawPointersReachUntilItRuns) {
  const Procs procs(1);
  run([] {
    WaitGroup group;
    for (int i = 0; i < 2000; ++i) {
      const int* inside = &(*make<std::array<int, 4>>(i, i, i, i))[2];
      const auto check = [inside, i] {
        EXPECT_TRUE(gc::testing::is_allocated(inside));
        EXPECT_EQ(*inside, i);
      };
      if (i % 2 == 0) group.go(check);
      if (i % 2 == 1) group.go([check, padding = std::array<char, 100>{}] { check(), base::escape(&padding); });
    }
    // Not collect(), which would let them run.
    std::atomic<bool> collected = false;
    const std::jthread collector([&] {
      collect();
      collected = true;
    });
    EXPECT_TRUE(spin_until([&] { return collected.load(); }));
  });
}

// What no Ptr holds.
Counted* make_unheld() {
  const Ptr<Counted> made = make<Counted>();
  return made.get();
}

TEST(Go, ACaptureThatIsAssignedToIsALocal) {
  const std::string text(40, 'x');  // Being const, it makes the closure's move a copy.
  WaitGroup().go([text, held = static_cast<Counted*>(nullptr)]() mutable {
    [](Counted** slot) __attribute__((noinline)) { *slot = make_unheld(); }(&held);
    collect();
    collect();
    EXPECT_TRUE(gc::testing::is_allocated(held));
  });
  EXPECT_TRUE(eventually([] { return collect(), Counted::live == 0; }));
}

// The larger of the two would not fit on a default stack.
template <size_t kSize>
void expect_assigned_capture_kept() {
  WaitGroup().go([held = std::array<Counted*, kSize / sizeof(void*)>{}]() mutable {
    // Another thread stores it, so that no copy is left on this stack.
    std::jthread([&] { held.back() = make_unheld(); }).join();
    collect();
    collect();
    EXPECT_EQ(Counted::live, 1);
    base::escape(&held);
  });
  EXPECT_TRUE(eventually([] { return collect(), Counted::live == 0; }));
}

TEST(Go, ACaptureThatIsAssignedToIsALocalInALargeClosureToo) {
  expect_assigned_capture_kept<8 << 10>();
  expect_assigned_capture_kept<300 << 10>();
}

TEST(Yield, TakesTurnsOnOneProcessor) {
  const Procs procs(1);
  run([] {
    std::atomic<int> turn = 0;
    WaitGroup group;
    for (int player = 0; player < 3; ++player) {
      group.go([&turn, player] {
        for (int round = 0; round < 1000; ++round, ++turn) {
          while (turn % 3 != player) yield();
        }
      });
    }
    group.wait();
    EXPECT_EQ(turn, 3000);
  });
}

TEST(Switch, EachGoroutineHasItsOwnExceptions) {
  struct YieldsWhileUnwinding {
    ~YieldsWhileUnwinding() {
      yield();
      EXPECT_EQ(std::uncaught_exceptions(), 1);
    }
  };
  const auto throw_and_rethrow = [](int value) {
    try {
      const YieldsWhileUnwinding guard;
      throw value;
    } catch (int) {
      yield();
      EXPECT_EQ(std::uncaught_exceptions(), 0);
      throw;
    }
  };
  for (const int count : {1, 2}) {
    const Procs procs(count);
    WaitGroup group;
    for (int i = 0; i < 2000; ++i) {
      group.go([=] {
        EXPECT_FALSE(std::current_exception());
        try {
          throw_and_rethrow(i);
        } catch (int caught) {
          EXPECT_EQ(caught, i);
        }
      });
    }
  }
}

TEST(Switch, EachGoroutineHasItsOwnRoundingMode) {
  const Procs procs(1);
  run([] {
    WaitGroup group;
    for (int i = 0; i < 100; ++i) {
      group.go([i] {
        EXPECT_EQ(fegetround(), FE_TONEAREST);
        const int mode = i % 2 == 0 ? FE_UPWARD : FE_DOWNWARD;
        fesetround(mode);
        if (i % 3 == 0) yield();
        EXPECT_EQ(fegetround(), mode);
      });
    }
  });
}

TEST(Switch, ErrnoIsThatOfThePresentThread) {
  const Procs procs(2);
  sched::randomize_scheduling(1);
  std::atomic<int> moves = 0;
  std::atomic<int> wrong = 0;
  WaitGroup group;
  for (int id = 0; id < 8; ++id) {
    group.go([&] {
      for (int thread = base::os_thread_id(); moves < 200; yield()) {
        errno = 0;
        close(-1);
        wrong += errno != EBADF ? 1 : 0;
        moves += std::exchange(thread, base::os_thread_id()) != base::os_thread_id() ? 1 : 0;
      }
    });
  }
  group.wait();
  sched::randomize_scheduling(0);
  EXPECT_EQ(wrong, 0);
}

// With link-time optimisation, a compiler may keep the address of an allocator's thread-local cache across the yield.
TEST(Switch, AllocatingAroundAYieldCorruptsNothing) {
  const Procs procs(2);
  sched::randomize_scheduling(1);
  WaitGroup group;
  for (int id = 0; id < 16; ++id) {
    group.go([id] {
      for (int i = 0; i < 10'000; ++i) {
        const std::pair expected(id, i);
        const auto plain = std::make_unique<std::pair<int, int>>(expected);
        const Ptr<std::pair<int, int>> managed = make<std::pair<int, int>>(expected);
        base::escape(plain.get());
        yield();
        ASSERT_EQ(*plain, expected);
        ASSERT_EQ(*managed, expected);
      }
    });
  }
  group.wait();
  sched::randomize_scheduling(0);
}

TEST(ThreadPin, KeepsTheGoroutineAndItsThreadToEachOther) {
  static thread_local int owner = 0;
  for (const int count : {1, 2}) {
    const Procs procs(count);
    const Chan<int> ring(0);
    WaitGroup group;
    for (int id = 1; id <= 6; ++id) {
      group.go([&ring, id] {
        const ThreadPin pin;
        const int thread = base::os_thread_id();
        EXPECT_EQ(std::exchange(owner, id), 0);
        for (int i = 0; i < 50; ++i) {
          const ThreadPin nested;
          id % 2 == 0 ? ring.send(i) : void(ring.recv());
          i % 2 == 0 ? yield() : sleep(10us);
          EXPECT_EQ(base::os_thread_id(), thread);
        }
        EXPECT_EQ(std::exchange(owner, 0), id);
      });
    }
  }
}

TEST(MaxProcs, BoundsHowManyRunAtOnceAndCanChange) {
  const Procs procs(1);
  EXPECT_EQ(set_max_procs(0), 1);
  const Loops loops(16, [](int) { yield(); });
  for (const int count : {6, 2, 3, 1}) {
    set_max_procs(count);
    EXPECT_EQ(max_procs(), count);
    EXPECT_TRUE(eventually([&] { return sched::scheduler_stats().busy_procs == count; })) << count;
  }
}

}  // namespace
}  // namespace tern::test
