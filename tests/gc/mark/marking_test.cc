// The races that concurrent and generational marking must survive, each made to happen with the collector halted.
#include "gc/mark/stores.h"
#include "helpers/collector.h"
#include "helpers/goroutines.h"
#include "tern/gc/weak.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using Checkpoint = gc::testing::Checkpoint;
using gc::testing::collect_minor;

class Marking : public testing::Test {
  ManualCycles manual_;
};

TEST_F(Marking, AStoreIntoAnythingAlreadyScannedIsShaded) {
  const Ptr<Box> object = make<Box>();
  const auto unmanaged = std::make_unique<Ptr<Box>>();
  Ptr<Box> local;
  for (Ptr<Box>* slot : {&object->next, unmanaged.get(), &local}) {
    const Hidden box = unreferenced_box(1);
    const Hidden child = unreferenced_box(2);
    link(box, child);
    HaltedCycle cycle(Checkpoint::drained);
    store(*slot, box);
    cycle.finish();
    EXPECT_TRUE(box.is_allocated());
    EXPECT_TRUE(child.is_allocated());
  }
}

TEST_F(Marking, TheSameStoreIsLostWithoutTheBarrier) {
  const Ptr<Box> object = make<Box>();
  const Hidden box = unreferenced_box(1);
  HaltedCycle cycle(Checkpoint::drained);
  gc::testing::disable_shading(true);
  store(object->next, box);
  gc::testing::disable_shading(false);
  cycle.finish();
  EXPECT_FALSE(box.is_allocated());
}

TEST_F(Marking, TheBarrierOnlyQueues) {
  const Ptr<Box> object = make<Box>();
  const Hidden box = unreferenced_box(1);
  HaltedCycle cycle(Checkpoint::drained);
  store(object->next, box);
  EXPECT_FALSE(box.is_marked());
  cycle.finish();
  EXPECT_TRUE(box.is_marked());
}

TEST_F(Marking, AStoreAfterAClosingRoundsLastScanReopensMarking) {
  const Ptr<Box> object = make<Box>();
  const Hidden box = unreferenced_box(1);
  std::atomic<int> step{0};
  // It stays alive, so the value is still in its buffer when the round decides.
  std::thread mutator([&] {
    attach_thread();
    ASSERT_TRUE(eventually([&] { return step == 1; }));
    object->next = Ptr<Box>(gc::Adopt{}, box.reveal<Box>());
    step = 2;
    ASSERT_TRUE(eventually([&] { return step == 3; }));
  });
  HaltedCycle cycle(Checkpoint::closing);
  step = 1;
  ASSERT_TRUE(eventually([&] { return step == 2; }));
  cycle.finish();
  step = 3;
  mutator.join();
  EXPECT_TRUE(box.is_allocated());
  EXPECT_GE(HaltedCycle::closing_rounds, 2);
}

// Until the test's one goroutine has parked in a receive. Looking at its stack may copy its registers.
void await_parking() {
  without_a_trace([] { EXPECT_TRUE(eventually([] { return count_goroutines("chan receive") == 1; })); });
}

// A goroutine that runs one order at a time, and is parked in between.
class Puppet {
 public:
  struct Locals {
    const Box* raw = nullptr;
    Ptr<Box> ptr;
  };

  Puppet() {
    group_.go([this] {
      Locals locals;
      base::escape(&locals);
      for (const auto* order : orders_) {
        (*order)(locals);
        done_.send(0);
      }
    });
  }
  ~Puppet() { orders_.close(); }

  void perform(const std::function<void(Locals&)>& order) {
    orders_.send(&order);
    done_.recv();
    await_parking();
  }

 private:
  Chan<const std::function<void(Locals&)>*> orders_{0};
  Chan<int> done_{0};
  WaitGroup group_;
};

TEST_F(Marking, ARawPointerLoadedAfterTheFirstScanIsFoundThoughItsGoroutineParks) {
  Puppet puppet;
  const Hidden box = unreferenced_box(1);
  HaltedCycle cycle(Checkpoint::drained);
  puppet.perform([&](auto& locals) { locals.raw = box.reveal<Box>(); });
  cycle.finish();
  EXPECT_TRUE(box.is_allocated());
}

TEST_F(Marking, AGoroutineThatWasRunningAtItsScanIsScannedAgainOnceParked) {
  const Hidden box = unreferenced_box(1);
  std::atomic<int> step{0};
  const Chan<int> wake(0);
  WaitGroup group;
  group.go([&] {
    for (step = 1; step == 1;) usleep(50);
    const Box* raw = box.reveal<Box>();
    wake.recv();
    keep_alive(raw);
  });
  ASSERT_TRUE(eventually([&] { return step == 1; }));
  HaltedCycle cycle(Checkpoint::drained);
  step = 2;
  await_parking();
  cycle.finish();
  EXPECT_TRUE(box.is_allocated());
  wake.close();
}

TEST_F(Marking, AGoroutineThatResumesBeforeItsStackIsReachedIsScannedFirst) {
  Puppet puppet;
  const Hidden box = unreferenced_box(1);
  puppet.perform([&](auto& locals) { locals.raw = box.reveal<Box>(); });
  HaltedCycle cycle(Checkpoint::threads_scanned);
  puppet.perform([](auto&) {});
  cycle.finish();
  EXPECT_TRUE(box.is_allocated());
}

TEST_F(Marking, AStoreIntoAParkedParentsLocalIsKept) {
  Puppet parent;
  Ptr<Box>* local = nullptr;
  parent.perform([&](auto& locals) { local = &locals.ptr; });
  collect();

  const Hidden while_marking = unreferenced_box(1);
  HaltedCycle cycle(Checkpoint::drained);
  store(*local, while_marking);
  cycle.finish();
  EXPECT_TRUE(while_marking.is_allocated());

  const Hidden between_cycles = unreferenced_box(2);
  store(*local, between_cycles);
  collect_minor();
  EXPECT_TRUE(between_cycles.is_allocated());
  collect();
  EXPECT_TRUE(between_cycles.is_allocated()) << "a full cycle scans every stack";
}

TEST_F(Marking, AStackAmongManyIdleOnesIsScannedOnceItHasRunOrBeenWritten) {
  Puppet runs;
  WaitGroup gate;
  gate.add(1);
  WaitGroup idle;
  for (int i = 0; i < 300; ++i) idle.go([&] { gate.wait(); });
  Puppet::Locals* written = nullptr;
  runs.perform([&](auto& locals) { written = &locals; });
  for (const bool by_itself : {true, false}) {
    for (int cycles = 0; cycles < 4; ++cycles) collect_minor();
    const Hidden box = unreferenced_box(1);
    by_itself ? runs.perform([&](auto& locals) { locals.raw = box.reveal<Box>(); }) : store(written->ptr, box);
    collect_minor();
    EXPECT_TRUE(box.is_allocated()) << by_itself;
  }
  gate.done();
}

TEST_F(Marking, ARawPointerInAGoClosureIsShaded) {
  const Hidden box = unreferenced_box(1);
  const Chan<int> wake(0);
  WaitGroup group;
  HaltedCycle cycle(Checkpoint::closing);
  without_a_trace([&] {
    group.go([&wake, raw = box.reveal<Box>()] {
      wake.recv();
      keep_alive(raw);
    });
  });
  cycle.finish();
  EXPECT_TRUE(box.is_allocated());
  wake.close();
}

TEST_F(Marking, WhatIsAllocatedAtAnyCheckpointOutlivesThatCycle) {
  for (const Checkpoint at : {Checkpoint::threads_scanned, Checkpoint::drained, Checkpoint::closing,
                              Checkpoint::finishing, Checkpoint::sweeping}) {
    const Ptr<Box> holder = make<Box>();  // Leaves this thread a run that is partly used.
    HaltedCycle cycle(at);
    holder->next = make<Box>();
    const Hidden elsewhere = unreferenced_box(1);
    cycle.finish();
    EXPECT_TRUE(gc::testing::is_allocated(holder->next.get())) << static_cast<int>(at);
    EXPECT_TRUE(elsewhere.is_allocated()) << static_cast<int>(at);
  }
}

TEST_F(Marking, AStaleWordThatPointsAtAFreeSlotMarksNothing) {
  const Ptr<Box> keeps_the_span = make<Box>();
  const Hidden child = unreferenced_box(1);
  const Hidden freed = unreferenced_box(2);
  store(keeps_the_span->next, child);
  link(freed, child);
  collect();
  keeps_the_span->next = nullptr;
  const Box* volatile stale = freed.reveal<Box>();
  ASSERT_FALSE(freed.is_allocated());
  collect();
  EXPECT_FALSE(freed.is_allocated());
  EXPECT_FALSE(child.is_allocated());
  keep_alive(*stale);
}

TEST_F(Marking, AMinorCycleFreesOnlyTheYoungAndFindsThemThroughOldObjects) {
  const Ptr<Box> old = make<Box>();
  const Ptr<Ptr<Box>> old_array = gc::allocate_array<Ptr<Box>>(100'000);
  const Hidden old_garbage = unreferenced_box(0);
  store(old->next, old_garbage);
  collect();
  const Hidden young[] = {unreferenced_box(1), unreferenced_box(2)};
  const Hidden young_garbage = unreferenced_box(3);
  store(old->next, young[0]);
  store(old_array.get()[77'777], young[1]);
  collect_minor();
  EXPECT_TRUE(young[0].is_allocated() && young[1].is_allocated());
  EXPECT_FALSE(young_garbage.is_allocated());
  EXPECT_TRUE(old_garbage.is_allocated());
  collect();
  EXPECT_FALSE(old_garbage.is_allocated());
}

TEST_F(Marking, WhatIsBornDuringACycleIsStillYoungAndIsFoundWhereverItWasStored) {
  const Ptr<Box> old = make<Box>();
  const auto unmanaged = std::make_unique<Ptr<Box>>();
  Ptr<Box>* on_parked_stack = nullptr;
  const Chan<int> turn(0);
  WaitGroup group;
  group.go([&] {
    Ptr<Box> local;
    on_parked_stack = &local;
    turn.send(0);
    turn.recv();
  });
  turn.recv();
  for (const Checkpoint at : {Checkpoint::threads_scanned, Checkpoint::drained, Checkpoint::finishing}) {
    for (Ptr<Box>* slot : {&old->next, unmanaged.get(), on_parked_stack}) {
      collect_thoroughly();
      HaltedCycle cycle(at);
      const Hidden kept = unreferenced_box(1);
      const Hidden dropped = unreferenced_box(2);
      store(*slot, kept);
      cycle.finish();
      for (int i = 0; i < 3; ++i) collect_minor();
      EXPECT_TRUE(kept.is_allocated()) << static_cast<int>(at);
      EXPECT_FALSE(dropped.is_allocated()) << static_cast<int>(at);
    }
  }
  turn.close();
}

TEST_F(Marking, CardStampsComeRound) {
  const Ptr<Box> old = make<Box>();
  for (int i = 0; i < 600; ++i) {
    const Hidden young = unreferenced_box(i);
    store(old->next, young);
    collect_minor();
    ASSERT_TRUE(young.is_allocated()) << i;
  }
}

TEST_F(Marking, AMinorCycleSkipsIdleStacks) {
  const Chan<int> wake(0);
  std::atomic<int> parked{0};
  WaitGroup group;
  for (int i = 0; i < 500; ++i) {
    group.go([&] {
      char frame[2000] = {};
      base::escape(frame);
      ++parked;
      wake.recv();
    });
  }
  ASSERT_TRUE(eventually([&] { return parked == 500; }));
  collect_thoroughly();
  collect();
  collect_minor();
  CycleRecord cycles[2];
  ASSERT_EQ(read_cycles(mem_stats().num_gc - 2, cycles), 2U);
  EXPECT_GT(cycles[0].stack_bytes, 500U * 2000);
  EXPECT_LT(cycles[1].stack_bytes, cycles[0].stack_bytes / 10);
  wake.close();
}

TEST_F(Marking, AStoreJustAfterACycleKeepsItsCard) {
  const Ptr<Box> old = make<Box>();
  HaltedCycle cycle(Checkpoint::sweeping);
  const Hidden young = unreferenced_box(1);
  store(old->next, young);
  cycle.finish();
  collect_minor();
  EXPECT_TRUE(young.is_allocated());
}

TEST_F(Marking, AConstructorDirtiesTheCardOfAnObjectThatACycleSawUnfinished) {
  struct Slow {
    Slow(HaltedCycle& cycle, Hidden& young) : member((cycle.finish(), young = unreferenced_box(1), nullptr)) {
      without_a_trace([&] { new (&member) Ptr<Box>(gc::Adopt{}, young.reveal<Box>()); });
    }
    Ptr<Box> member;
  };
  Hidden young;
  HaltedCycle cycle(Checkpoint::drained);
  const Ptr<Slow> slow = make<Slow>(cycle, young);
  collect_minor();
  EXPECT_TRUE(young.is_allocated());
  keep_alive(*slow);
}

TEST_F(Marking, AnUnmanagedCardIsARootAgainWheneverItIsStoredTo) {
  const auto slot = std::make_unique<std::array<Ptr<Box>, 256>>();
  Ptr<Box>& alone_on_its_card = (*slot)[128];
  for (int idle_cycles = 0; idle_cycles < 3; ++idle_cycles) {
    for (const Checkpoint at : {Checkpoint::threads_scanned, Checkpoint::drained, Checkpoint::sweeping}) {
      alone_on_its_card = nullptr;
      for (int i = 0; i < idle_cycles; ++i) collect();
      HaltedCycle cycle(at);
      const Hidden box = unreferenced_box(1);
      store(alone_on_its_card, box);
      cycle.finish();
      for (int i = 0; i < 3; ++i) collect();
      EXPECT_TRUE(box.is_allocated()) << idle_cycles << " " << static_cast<int>(at);
    }
  }
}

// A weak reference to an object that nothing else reaches, with a child.
struct WeaklyHeld {
  WeaklyHeld() {
    without_a_trace([&] {
      const Ptr<Box> box = make<Box>(1, make<Box>(2));
      child = Hidden(box->next.get());
      weak = box;
    });
  }
  bool lock_into(Ptr<Box>& slot) const {
    without_a_trace([&] { slot = weak.lock(); });
    return slot != nullptr;
  }

  Weak<Box> weak;
  Hidden child;
};

TEST_F(Marking, LockingAWeakBeforeMarkingEndsKeepsItsObject) {
  for (const Checkpoint at : {Checkpoint::threads_scanned, Checkpoint::drained, Checkpoint::closing}) {
    const WeaklyHeld held;
    const Ptr<Box> holder = make<Box>();
    HaltedCycle cycle(at);
    EXPECT_TRUE(held.lock_into(holder->next));
    cycle.finish();
    EXPECT_TRUE(held.child.is_allocated()) << static_cast<int>(at);
    EXPECT_EQ(held.weak.lock(), holder->next);
  }
}

TEST_F(Marking, LockingAWeakAfterMarkingEndsGivesOnlyMarkedObjects) {
  const Ptr<Box> strong = make<Box>();
  const Weak<Box> to_strong = strong;
  for (const Checkpoint at : {Checkpoint::finishing, Checkpoint::sweeping}) {
    const WeaklyHeld held;
    HaltedCycle cycle(at);
    EXPECT_FALSE(held.lock_into(strong->next));
    EXPECT_EQ(to_strong.lock(), strong);
    cycle.finish();
    EXPECT_FALSE(held.child.is_allocated());
  }
}

void lose_an_edge() {
  const ManualCycles manual;
  struct Parent {
    long padding = 0;
    Ptr<Box> child;
  };
  const Ptr<Parent> parent = make<Parent>();
  const Hidden box = unreferenced_box(1);
  const HaltedCycle cycle(Checkpoint::drained);
  gc::testing::disable_shading(true);
  store(parent->child, box);
}

TEST(Checkmark, NamesTheParentAndChildOfAMissedEdge) {
  const FreshProcess process({{"GODEBUG", "gccheckmark=1"}});
  EXPECT_EXIT(lose_an_edge(), testing::ExitedWithCode(2),
              "checkmark found an unmarked object\n  parent: .*Parent at 0x[0-9a-f]+, offset 8\n  child: .*Box at 0x");
}

void read_a_dead_object() {
  [[maybe_unused]] const Ptr<Box> keeps_the_span = make<Box>();
  const Hidden box = unreferenced_box(1);
  collect();
  EXPECT_EQ(base::racy_load(box.reveal<Box>()), 0xdeadbeefdeadbeef);
}

void rearrange_a_member_vector() {
  struct Owner {
    std::vector<Ptr<Box>> boxes;
  };
  const ConstantCollection collection;
  const Ptr<Owner> owner = make<Owner>();
  const uint64_t last = mem_stats().num_gc + 50;
  for (long i = 0; mem_stats().num_gc < last; ++i) {
    auto& boxes = owner->boxes;
    boxes.push_back(make<Box>(i * 7919 % 1009));
    if (boxes.size() < 200) continue;
    std::ranges::sort(boxes, {}, [](const Ptr<Box>& box) { return box->value; });
    boxes.erase(boxes.begin() + 20, boxes.end() - 20);
    boxes.shrink_to_fit();
    for (const Ptr<Box>& box : boxes) ASSERT_TRUE(box->value >= 0 && box->value < 1009);
  }
}

TEST(Checkmark, FindsNothingWhileAMemberVectorIsGrownErasedAndSorted) {
  const FreshProcess process({{"GODEBUG", "gccheckmark=1,clobberfree=1"}});
  EXPECT_PASSES_ALONE(rearrange_a_member_vector());
}

TEST(Clobberfree, PoisonsDeadObjects) {
  const FreshProcess process({{"GODEBUG", "clobberfree=1"}});
  EXPECT_PASSES_ALONE(read_a_dead_object());
}

}  // namespace
}  // namespace tern::test
