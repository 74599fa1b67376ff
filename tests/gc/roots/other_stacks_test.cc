// Ptrs on and beneath the stacks of other libraries' fibers, and signal stacks, wherever those lie.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <csignal>
#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "helpers/collector.h"
#include "tern/base/mappings.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using namespace std::chrono_literals;
using Memory = std::span<std::byte>;

constexpr size_t kStackSize = size_t{96} << 10;

// Each runs `inner_body` on the memory.
std::function<void()> inner_body;

void on_ucontext(Memory stack) {
  static ucontext_t back;
  static ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {stack.data(), 0, stack.size()};
  fiber.uc_link = &back;
  makecontext(&fiber, [] { inner_body(); }, 0);
  swapcontext(&back, &fiber);
}

void on_boost_fiber(Memory stack) {
  namespace context = boost::context;
  struct Borrowed {
    context::stack_context allocate() const { return {memory.size(), std::to_address(memory.end())}; }
    void deallocate(context::stack_context& /*unused*/) const {}
    Memory memory;
  };
  context::fiber(std::allocator_arg, Borrowed{stack}, [](context::fiber&& caller) {
    inner_body();
    return std::move(caller);
  }).resume();
}

void on_signal_stack(Memory stack) {
  const stack_t own{stack.data(), 0, stack.size()};
  stack_t before;
  sigaltstack(&own, &before);
  struct sigaction action{};
  action.sa_handler = [](int) { inner_body(); };
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  sigset_t signal;
  sigemptyset(&signal);
  sigaddset(&signal, SIGUSR1);
  pthread_sigmask(SIG_UNBLOCK, &signal, nullptr);
  raise(SIGUSR1);
  sigaltstack(&before, nullptr);
}

// Each calls `use` with memory for a stack.
using Use = const std::function<void(Memory)>&;

[[gnu::noinline]] void in_local_array(Use use) {
  alignas(16) std::byte stack[kStackSize];
  use(stack);
}
void in_malloc_block(Use use) {
  std::vector<std::byte> stack(kStackSize);
  use(stack);
}
void in_global(Use use) {
  alignas(16) static std::byte stack[kStackSize];
  use(stack);
}
void in_managed_array(Use use) {
  const Slice<std::byte> stack(kStackSize);
  use(stack);
}

enum class Waiter : uint8_t { spinning_thread, waiting_thread, spinning_goroutine, parked_goroutine };

template <typename Function>
struct Named {
  const char* name;
  Function* function;
};
using Case = std::tuple<Named<void(Memory)>, Named<void(Use)>, Waiter>;

// So far from the next frames that no register, and no scan of the innermost frames, holds the Box.
[[gnu::noinline]] void hold_a_box_around(Hidden& hidden, const std::function<void()>& call) {
  struct {
    std::byte distance[40 << 10];
    Ptr<Box> box;
  } frame;
  [&]() __attribute__((noinline)) {
    frame.box = make<Box>(42);
    hidden = Hidden(frame.box.get());
  }();
  base::fill(frame.distance, sizeof frame.distance, 0);
  clear_dead_frames();
  call();
  keep_alive(frame);
}

class OtherStacks : public testing::TestWithParam<Case> {
  void SetUp() override {
    if (base::is_sanitized()) GTEST_SKIP() << "the sanitizers are not told of these switches";
  }
};

TEST_P(OtherStacks, HoldPtrsOnThemAndBeneathThem) {
  const auto [run_on, provide, waiter] = GetParam();
  const bool spins = waiter == Waiter::spinning_thread || waiter == Waiter::spinning_goroutine;
  const bool is_goroutine = waiter == Waiter::spinning_goroutine || waiter == Waiter::parked_goroutine;
  Hidden beneath;
  Hidden on;
  std::atomic<int> step = 0;
  const Chan<Unit> release(0);
  // A handler must return on the thread that it began on.
  const bool may_move = run_on.function != on_signal_stack;
  const auto wait = [&] {
    step = 1;
    if (!spins) release.recv();
    while (step != 2) base::cpu_relax();
  };
  inner_body = [&] { hold_a_box_around(on, wait); };
  const auto body = [&, run = run_on.function, memory = provide.function] {
    const std::unique_ptr<ThreadPin> pin = may_move ? nullptr : std::make_unique<ThreadPin>();
    memory([&](Memory stack) { hold_a_box_around(beneath, [&] { run(stack); }); });
  };

  std::jthread thread;
  WaitGroup group;
  is_goroutine ? group.go({.stack_size = kMiB}, body) : void(thread = std::jthread(body));
  EXPECT_TRUE(eventually([&] { return step == 1; }));
  gc::testing::collect_minor();
  for (int cycle = 0; cycle < 4; ++cycle) collect();
  EXPECT_TRUE(beneath.is_allocated());
  EXPECT_TRUE(on.is_allocated());
  step = 2;
  release.close();
}

std::string name_of(const testing::TestParamInfo<Case>& test) {
  constexpr const char* kWaiters[] = {"SpinningThread", "WaitingThread", "SpinningGoroutine", "ParkedGoroutine"};
  const auto& [run_on, provide, waiter] = test.param;
  return std::string(run_on.name) + provide.name + kWaiters[static_cast<size_t>(waiter)];
}

INSTANTIATE_TEST_SUITE_P(
    All, OtherStacks,
    testing::Combine(testing::Values(Named{"Ucontext", on_ucontext}, Named{"Boost", on_boost_fiber},
                                     Named{"Signal", on_signal_stack}),
                     testing::Values(Named{"Local", in_local_array}, Named{"Malloc", in_malloc_block},
                                     Named{"Global", in_global}, Named{"Managed", in_managed_array}),
                     testing::Values(Waiter::spinning_thread, Waiter::waiting_thread, Waiter::spinning_goroutine,
                                     Waiter::parked_goroutine)),
    name_of);

// The other side of the proof: with no fiber, what a finished call left below the stack pointer holds nothing.
TEST(OwnStack, DeadFramesHoldNothing) {
  for (const bool is_goroutine : {false, true}) {
    Hidden box;
    const Chan<Unit> turn(0);
    const auto body = [&] {
      [&]() __attribute__((noinline)) {
        std::byte distance[16 << 10];
        hold_a_box_around(box, [] {});
        base::escape(distance);
      }();
      turn.send({});
      turn.recv();
    };
    std::jthread thread;
    WaitGroup group;
    is_goroutine ? group.go(body) : void(thread = std::jthread(body));
    turn.recv();
    collect_thoroughly();
    EXPECT_FALSE(box.is_allocated()) << is_goroutine;
    turn.close();
  }
}

// A goroutine that started later has had its stack trimmed, and so the trimmer has passed over the earlier ones.
void await_trimming() {
  std::atomic<uintptr_t> deep = 0;
  const Chan<Unit> release(0);
  WaitGroup group;
  group.go([&] {
    [&]() __attribute__((noinline)) {
      std::byte frame[128 << 10];
      base::fill(frame, sizeof frame, 1);
      deep = reinterpret_cast<uintptr_t>(frame);
    }();
    release.recv();
  });
  EXPECT_TRUE(eventually([&] { return deep != 0 && base::resident_bytes_in(deep, 1) == 0; }));
  release.close();
}

TEST(Trimming, LeavesAloneWhatLiesBelowAFiber) {
  if (base::is_sanitized()) GTEST_SKIP() << "the sanitizers are not told of these switches";
  // Mappings go downwards, so the start of this lies between the goroutine's stack and the fiber's.
  std::vector<std::byte> above_the_goroutines(kMiB, std::byte{7});
  const Memory unrelated = Memory(above_the_goroutines).first(kMiB - kStackSize);
  const Memory mapped_stack = Memory(above_the_goroutines).last(kStackSize);

  const Chan<Unit> entered(0);
  const Chan<Unit> release(0);
  inner_body = [&] {
    entered.send({});
    release.recv();
  };
  const auto is_whole = [](Memory memory) { return std::ranges::count(memory, std::byte{7}) == std::ssize(memory); };
  WaitGroup group;
  group.go([&] { on_boost_fiber(mapped_stack); });
  entered.recv();
  group.go([&] {
    in_local_array([&](Memory stack) {
      std::byte beneath[16 << 10];
      std::ranges::fill(beneath, std::byte{7});
      base::escape(beneath);
      on_boost_fiber(stack);
      EXPECT_TRUE(is_whole(beneath));
    });
  });
  entered.recv();
  await_trimming();
  EXPECT_TRUE(is_whole(unrelated));
  release.close();
}

}  // namespace
}  // namespace tern::test
