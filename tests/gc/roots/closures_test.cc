// Every closure that Tern stores holds its raw captures until its call has returned.
#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <vector>

#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using namespace std::chrono_literals;
using gc::testing::Checkpoint;

// Hands a new Box to `store` as a raw pointer, on a thread that then ends. Only what `store` made can hold it.
template <typename Store>
Hidden box_given_to(Store store) {
  Hidden hidden;
  without_a_trace([&] {
    const Ptr<Box> box = make<Box>(42);
    hidden = Hidden(box.get());
    store(box.get());
  });
  return hidden;
}

// For a call that reads its capture once, and then waits.
struct Gate {
  // As a longer function would, the caller first finds other uses for its registers.
  TERN_INLINE void pass(long value) {
    asm volatile(
        "xorl %%ebx, %%ebx\n xorl %%r12d, %%r12d\n xorl %%r13d, %%r13d\n xorl %%r14d, %%r14d\n xorl %%r15d, %%r15d"
        : "+m"(value)
        :
        : "rbx", "r12", "r13", "r14", "r15");
    clear_dead_frames();
    wait(value);
  }
  [[gnu::noinline]] void wait(long value) {
    entered.send(value);
    release.recv();
  }
  Chan<long> entered{1};
  Chan<Unit> release{1};
};
Gate& gate() {
  static Gate instance;
  return instance;
}

void expect_held_through_the_call(const Hidden& box) {
  EXPECT_EQ(gate().entered.recv(), 42);
  EXPECT_TRUE(survives(box));
  gate().release.send({});
}

TEST(Closures, GoHoldsACaptureThatItHasLastRead) {
  WaitGroup group;
  expect_held_through_the_call(box_given_to([&](Box* box) { group.go([box] { gate().pass(box->value); }); }));
  expect_held_through_the_call(
      box_given_to([&](Box* box) { group.go([&value = box->value] { gate().pass(value); }); }));
  expect_held_through_the_call(box_given_to([&](Box* box) { group.go([](Box* it) { gate().pass(it->value); }, box); }));
  expect_held_through_the_call(box_given_to(
      [&](Box* box) { group.go([box, padding = std::array<long, 100>{}] { gate().pass(box->value + padding[7]); }); }));
}

TEST(Closures, ATimerHoldsItsCapturesWhileItWaitsAndRuns) {
  std::unique_ptr<Timer> timer;
  const Hidden box =
      box_given_to([&](Box* raw) { timer = std::make_unique<Timer>(1h, [raw] { gate().pass(raw->value); }); });
  ASSERT_TRUE(survives(box));
  timer->reset(0s);
  timer.reset();
  expect_held_through_the_call(box);
}

TEST(Closures, OnCancelHoldsItsCapturesWhileItWaitsAndRuns) {
  const Context context = Context().with_cancel();
  const Hidden box = box_given_to([&](Box* raw) { context.on_cancel([raw] { gate().pass(raw->value); }); });
  ASSERT_TRUE(survives(box));
  context.cancel();
  expect_held_through_the_call(box);
}

TEST(Closures, AFunctionAndItsCopyHoldTheirCapturesAndThenLetGo) {
  Function<long()> function;
  Function<long()> copy;
  const Hidden box = box_given_to([&](Box* raw) { function = [raw] { return raw->value; }; });
  ASSERT_TRUE(survives(box));
  without_a_trace([&] {
    copy = function;
    function = nullptr;
  });
  ASSERT_TRUE(survives(box));
  without_a_trace([&] {
    EXPECT_EQ(copy(), 42);
    copy = nullptr;
  });
  EXPECT_FALSE(survives(box));
}

TEST(Closures, APoolsFactoryHoldsItsCaptures) {
  std::unique_ptr<Pool<long>> pool;
  const Hidden box =
      box_given_to([&](Box* raw) { pool = std::make_unique<Pool<long>>([raw] { return make<long>(raw->value); }); });
  ASSERT_TRUE(survives(box));
  EXPECT_EQ(*pool->get(), 42);
}

TEST(Closures, ASelectCaseHoldsItsHandlersCapturesAndDestroysThemAtOnce) {
  std::vector<SelectCase> cases;
  const auto witness = std::make_shared<long>(0);
  const Hidden box =
      box_given_to([&](Box* raw) { cases.emplace_back(otherwise([raw, witness] { *witness = raw->value; })); });
  ASSERT_TRUE(survives(box));
  select(cases);
  EXPECT_EQ(*witness, 42);
  cases.clear();
  EXPECT_EQ(witness.use_count(), 1);
}

TEST(Closures, TheMemoryPressureCallbackHoldsItsCaptures) {
  const Hidden box = box_given_to([](Box* raw) { on_memory_pressure([raw](const MemStats&) { ++raw->value; }); });
  EXPECT_TRUE(survives(box));
  on_memory_pressure(nullptr);
}

// The closure is born fresh, so this cycle never traces it.
TEST(Closures, OneThatIsMadeWhileMarkingShadesItsCaptures) {
  const ManualCycles manual;
  static Function<long()> function;
  const Hidden box = unreferenced_box(42);
  HaltedCycle cycle(Checkpoint::drained);
  without_a_trace([&] { function = [raw = box.reveal<Box>()] { return raw->value; }; });
  cycle.finish();
  EXPECT_TRUE(box.is_allocated());
}

TEST(Closures, AMutableOneHoldsWhatItAssignsToACapture) {
  const ManualCycles manual;
  static Hidden box;
  static Function<void(bool)> function = [raw = static_cast<Box*>(nullptr)](bool waits) mutable {
    without_a_trace([&] { raw = box.reveal<Box>(); });
    if (waits) gate().pass(42);
  };
  collect_thoroughly();  // The closure is old now, and a minor cycle traces it only if it is told to.

  box = unreferenced_box(42);
  without_a_trace([] { function(false); });
  gc::testing::collect_minor();
  EXPECT_TRUE(box.is_allocated()) << "after the call";

  collect_thoroughly();
  box = unreferenced_box(42);
  WaitGroup group;
  group.go([] { function(true); });
  expect_held_through_the_call(box);
}

}  // namespace
}  // namespace tern::test
