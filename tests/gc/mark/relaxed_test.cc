// What a cycle must keep although it began with a relaxed barrier.
#include "gc/mark/stores.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using Checkpoint = gc::testing::Checkpoint;

class RelaxedMarking : public testing::Test {
 protected:
  RelaxedMarking() { gc::testing::always_relax(true); }
  ~RelaxedMarking() override { gc::testing::always_relax(false); }

 private:
  ManualCycles manual_;
};

TEST_F(RelaxedMarking, AStoreAnywhereIsKept) {
  const Ptr<Box> object = make<Box>();
  const auto unmanaged = std::make_unique<Ptr<Box>>();
  Ptr<Box> local;
  const Ptr<Box> live = make<Box>();
  for (Ptr<Box>* slot : {&object->next, unmanaged.get(), &local}) {
    const Hidden box = unreferenced_box(1);
    const Hidden child = unreferenced_box(2);
    link(box, child);
    HaltedCycle cycle(Checkpoint::relaxed);
    *slot = live;  // So that the next store finds its card stamped.
    store(*slot, box);
    cycle.finish();
    EXPECT_TRUE(box.is_allocated());
    EXPECT_TRUE(child.is_allocated());
  }
}

TEST_F(RelaxedMarking, SoIsAnArrayThatIsCopiedInOnePiece) {
  Vector<Ptr<Box>> copy(1, make<Box>());
  const Hidden box = unreferenced_box(1);
  HaltedCycle cycle(Checkpoint::relaxed);
  without_a_trace([&] {
    // The new array is fresh, so nothing traces it. And no barrier has seen the word that it is copied from.
    Box* const unseen = box.reveal<Box>();
    Vector<Ptr<Box>> fresh(1, copy[0]);
    gc::copy_words(fresh.data(), reinterpret_cast<const Ptr<Box>*>(&unseen), 1);
    copy = std::move(fresh);
  });
  cycle.finish();
  EXPECT_TRUE(box.is_allocated());
}

// Or another thread could load it from there after its own part of the round, and lose it.
// Far more than a thread looks at itself. Half are there for the first round, and half only for the later ones.
TEST_F(RelaxedMarking, ThousandsOfPtrsInOneFrameAreMarked) {
  std::array<Ptr<Box>, 8000> locals;
  std::vector<Hidden> boxes;
  without_a_trace([&] {
    while (boxes.size() < locals.size()) boxes.emplace_back(make<Box>().get());
  });
  const size_t half = locals.size() / 2;
  for (size_t i = 0; i < half; ++i) store(locals[i], boxes[i]);
  HaltedCycle cycle(Checkpoint::relaxed);
  EXPECT_TRUE(std::ranges::all_of(std::span(boxes).first(half), &Hidden::is_marked));
  for (size_t i = half; i < locals.size(); ++i) store(locals[i], boxes[i]);
  cycle.finish();
  EXPECT_TRUE(std::ranges::all_of(boxes, &Hidden::is_allocated));
  base::escape(locals.data());
}

TEST_F(RelaxedMarking, APtrOnAStackIsMarkedBeforeAnyClosingRound) {
  const Hidden box = unreferenced_box(1);
  static std::atomic<const Hidden*> watched;
  static std::atomic<int> step;
  watched = &box;
  step = 0;
  gc::testing::set_checkpoint_hook([](Checkpoint at) {
    if (at == Checkpoint::relaxed) {
      step = 1;
      EXPECT_TRUE(eventually([] { return step == 2; }));
    }
    if (at == Checkpoint::drained && step == 2) step = watched.load()->is_marked() ? 3 : -1;
  });
  Ptr<Box> local;
  std::jthread collector([] { collect(); });
  ASSERT_TRUE(eventually([] { return step == 1; }));
  store(local, box);
  step = 2;
  collector.join();
  gc::testing::set_checkpoint_hook(nullptr);
  EXPECT_EQ(step, 3);
}

}  // namespace
}  // namespace tern::test
