// What outlives its dead owner is whole, however it got away.
#include <gtest/gtest.h>

#include <memory>

#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using gc::testing::Checkpoint;

std::atomic<long> destroyed = 0;

struct Counted {
  ~Counted() { ++destroyed; }
  Ptr<long> data = make<long>(7);
};

class Survivor : public testing::Test {
  void SetUp() override { destroyed = 0; }
  void TearDown() override { gc::testing::always_unwind(false); }
  ManualCycles manual_;
};

TEST_F(Survivor, ThatIsPassedOnKeepsItsPlainDataThroughMinorCycles) {
  static Ptr<Counted> passed_on;
  struct Owner {
    ~Owner() { passed_on = owned; }
    Ptr<Counted> owned = make<Counted>();
  };
  Hidden data;
  without_a_trace([&] { data = Hidden(make<Owner>()->owned->data.get()); });
  collect();
  for (int cycle = 0; cycle < 3; ++cycle) gc::testing::collect_minor();
  EXPECT_EQ(destroyed, 0);
  EXPECT_TRUE(data.is_allocated());
}

// The destructor first copies what it owns to a place of its own making, and passes that on.
template <typename Pass>
void expect_to_survive(Pass /*pass*/) {
  struct Owner {
    ~Owner() { Pass()(owned); }
    Ptr<Counted> owned = make<Counted>();
  };
  without_a_trace([] { make<Owner>(); });
  collect_thoroughly();
  EXPECT_EQ(destroyed, 0);
}

TEST_F(Survivor, LeavesInWhatItsOwnersDestructorHasMade) {
  static Vector<Vector<Ptr<Counted>>> nested;
  expect_to_survive([](const Ptr<Counted>& owned) {
    Vector<Vector<Ptr<Counted>>> local{{owned}};
    nested = std::move(local);
  });
  static Ptr<std::array<Ptr<Counted>, 2>> filled_later;
  expect_to_survive([](const Ptr<Counted>& owned) {
    const auto local = filled_later = make<std::array<Ptr<Counted>, 2>>();
    (*local)[1] = owned;
  });
  static std::unique_ptr<Ptr<Counted>> block;
  expect_to_survive([](const Ptr<Counted>& owned) { block = std::make_unique<Ptr<Counted>>(owned); });
  static std::unique_ptr<Vector<Ptr<Counted>>> large_in_block;
  expect_to_survive(
      [](const Ptr<Counted>& owned) { large_in_block = std::make_unique<Vector<Ptr<Counted>>>(100'000, owned); });
  static const Chan<Unit> never(0);
  expect_to_survive([](const Ptr<Counted>& owned) {
    go([local = make<Ptr<Counted>>(owned).get()] { never.recv(), keep_alive(local); });
  });
}

TEST_F(Survivor, WhoseOwnerIsBlockedKeepsItsPlainDataThroughMinorCycles) {
  static std::atomic<bool> may_go_on;
  struct Owner {
    ~Owner() {
      EXPECT_TRUE(eventually([] { return may_go_on.load(); }));
    }
    Ptr<Counted> owned = make<Counted>();
  };
  Hidden data;
  without_a_trace([&] { data = Hidden(make<Owner>()->owned->data.get()); });
  collect();
  gc::testing::collect_minor();
  EXPECT_TRUE(data.is_allocated());
  may_go_on = true;
  EXPECT_TRUE(eventually([] { return collect(), destroyed == 1; }));
}

TEST_F(Survivor, ThatIsFilledAfterItIsPassedOnKeepsWhatItIsGiven) {
  struct Batch {
    Vector<Ptr<Counted>> items;
  };
  static Ptr<Batch> passed_on;
  struct Owner {
    ~Owner() {
      passed_on = batch;
      batch->items = std::move(items);
    }
    Ptr<Batch> batch = make<Batch>();
    Vector<Ptr<Counted>> items{make<Counted>()};
  };
  without_a_trace([] { make<Owner>(); });
  collect_thoroughly();
  EXPECT_EQ(destroyed, 0);
}

TEST_F(Survivor, ThatIsMarkedAfterItWasRecordedKeepsWhatItIsGiven) {
  struct Whole;
  struct Part {
    Ptr<Whole> whole;
  };
  struct Whole : Counted {
    Ptr<Part> part = make<Part>();
  };
  struct Block {
    Ptr<Whole> whole = make<Whole>();
  };
  static std::atomic<bool> has_begun;
  static std::atomic<bool> may_go_on;
  struct Sharer {
    ~Sharer() {
      has_begun = true;
      EXPECT_TRUE(eventually([] { return may_go_on.load(); }));
    }
    std::shared_ptr<Block> block;
  };
  static Ptr<Part> kept;
  gc::testing::always_unwind(true);
  std::shared_ptr<Block> block;
  without_a_trace([&] { make<Sharer>()->block = block = std::make_shared<Block>(); });

  HaltedCycle cycle(Checkpoint::suspects_recorded);
  without_a_trace([&] { kept = block->whole->part; });
  cycle.let_go();
  ASSERT_TRUE(eventually([] { return has_begun.load(); }));
  without_a_trace([&] {
    kept->whole = block->whole;
    block = nullptr;
  });
  may_go_on = true;
  cycle.finish();
  EXPECT_EQ(destroyed, 0);
}

TEST_F(Survivor, ThatAnotherDestructorReceivesKeepsWhatItOwns) {
  struct Parcel {
    Ptr<Counted> content = make<Counted>();
  };
  static const Chan<Ptr<Parcel>> post(0);
  static std::atomic<bool> is_sending;
  static std::atomic<long> destroyed_in_use = -1;
  struct Sender {
    ~Sender() {
      is_sending = true;
      post.send(parcel);
    }
    Ptr<Parcel> parcel = make<Parcel>();
  };
  struct Receiver {
    ~Receiver() {
      // With the sender parked, it is the receiver that copies the Ptr.
      constexpr auto kSettle = std::chrono::milliseconds(100);
      while (!is_sending) sleep(kSettle);
      sleep(kSettle);
      const Ptr<Parcel> parcel = *post.recv();
      sleep(kSettle);
      destroyed_in_use = destroyed.load();
    }
  };
  without_a_trace([] { make<Sender>(), make<Receiver>(); });
  collect();
  ASSERT_TRUE(eventually([] { return destroyed_in_use != -1; }));
  EXPECT_EQ(destroyed_in_use, 0);
}

}  // namespace
}  // namespace tern::test
