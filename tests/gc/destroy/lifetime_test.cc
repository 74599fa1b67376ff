// Destructors, weak references, and the reports of a checked build.
#include <array>
#include <map>
#include <set>
#include <stdexcept>
#include <unordered_set>

#include <random>

#include "helpers/collector.h"
#include "tern/gc/weak.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

// Runs a function when it is destroyed.
struct Mortal {
  explicit Mortal(std::function<void(Mortal&)> at_death) : at_death(std::move(at_death)) {}
  ~Mortal() { at_death(*this); }

  std::function<void(Mortal&)> at_death;
  Ptr<Box> box;
  Ptr<Mortal> peer;
};

void abandon(int count, const std::function<void(Mortal&)>& at_death) {
  without_a_trace([&] {
    for (int i = 0; i < count; ++i) make<Mortal>(at_death);
  });
}

TEST(Destructor, RunsOnceOnAGoroutineBeforeCollectReturns) {
  std::atomic<int> on_goroutine{0};
  const Ptr<Mortal> survivor = make<Mortal>([&](Mortal&) { on_goroutine += 1'000'000; });
  abandon(10'000, [&](Mortal&) { on_goroutine += goroutine_id() != 0 ? 1 : 0; });
  collect();
  EXPECT_EQ(on_goroutine, 10'000);
  collect_thoroughly();
  EXPECT_EQ(on_goroutine, 10'000);
  EXPECT_EQ(mem_stats().destructors_pending, 0U);
  EXPECT_EQ(num_goroutines(), 0U);
  survivor->at_death = [](Mortal&) {};
}

TEST(Destructor, DoesNotRunIfTheConstructorThrew) {
  static std::atomic<int> destroyed{0};
  struct Fails {
    explicit Fails(bool fail) {
      if (fail) throw std::runtime_error("no");
    }
    ~Fails() { ++destroyed; }
  };
  without_a_trace([] {
    EXPECT_THROW(make<Fails>(true), std::runtime_error);
    make<Fails>(false);
  });
  collect_thoroughly();
  EXPECT_EQ(destroyed, 1);
}

TEST(Destructor, RunsOnceForEachElementThatWasMadeBeforeAConstructorThrew) {
  static std::atomic<int> live{0};
  static int until_failure = 0;
  struct Element {
    Element() {
      collect();  // Its array or closure is half made.
      if (until_failure-- == 0) throw make<Box>(7);
      ++live;
    }
    Element(const Element& /*other*/) : Element() {}
    ~Element() {
      EXPECT_TRUE(gc::testing::is_allocated(box.get()));
      --live;
    }
    Ptr<Box> box = make<Box>();
  };
  void (*const makers[])() = {
      [] { make<std::array<Element, 3>>(); },
      [] { const Slice<Element> slice(3); },
      [] { const Vector<Element> vector(3); },
      [] { Function<void()>([first = Element(), second = Element()] {})(); },
      [] { go([first = Element(), second = Element()] {}); },
  };
  for (const auto maker : makers) {
    until_failure = 2;
    without_a_trace([&] { EXPECT_THROW(maker(), Ptr<Box>); });
  }
  collect_thoroughly();
  EXPECT_EQ(live, 0);
}

TEST(Destructor, RunsForLargeAndOverAlignedObjectsAndForArrays) {
  static std::atomic<int> destroyed{0};
  struct Counted {
    int magic = 77;
    ~Counted() { destroyed += magic == 77 ? 1 : 0; }
  };
  struct Large {
    Counted counted;
    char bytes[100'000];
  };
  struct alignas(32768) Aligned : Counted {};
  without_a_trace([] {
    make<Large>();
    make<Aligned>();
    const auto array = gc::allocate_destructible_array<Counted>(10);
    for (; array->constructed < 3; ++array->constructed)
      new (static_cast<Counted*>(array->elements) + array->constructed) Counted;
  });
  collect();
  EXPECT_EQ(destroyed, 5);
}

TEST(Destructor, SeesWhatItsObjectReachesThoughCyclesPassWhileItBlocks) {
  const Chan<int> go_on(0);
  std::atomic<int> waiting{0};
  std::atomic<int> intact{0};
  without_a_trace([&] {
    const auto at_death = [&](Mortal& self) {
      ++waiting;
      go_on.recv();
      const Box* box = self.peer->box.get();
      intact += gc::testing::is_allocated(box) && gc::testing::is_allocated(box->next.get()) && box->next->value == 2;
    };
    const Ptr<Mortal> a = make<Mortal>(at_death);
    a->peer = make<Mortal>(at_death);
    a->peer->peer = a;
    a->box = make<Box>(1, make<Box>(2));
    a->peer->box = make<Box>(1, make<Box>(2));
  });
  for (const uint64_t start = mem_stats().num_gc; waiting == 0 || mem_stats().num_gc < start + 40;) {
    for (int i = 0; i < 10'000; ++i) make<Box>();
  }
  go_on.close();
  EXPECT_TRUE(eventually([&] { return collect(), waiting == 2; }));
  EXPECT_EQ(intact, 2);
}

TEST(Destructor, MayHandAMemberOnToLiveData) {
  const Ptr<Box> heir = make<Box>();
  without_a_trace(
      [&] { make<Mortal>([&](Mortal& self) { heir->next = self.box; })->box = make<Box>(5, make<Box>(6)); });
  collect();
  gc::testing::collect_minor();
  collect_thoroughly();
  ASSERT_TRUE(gc::testing::is_allocated(heir->next.get()) && gc::testing::is_allocated(heir->next->next.get()));
  EXPECT_EQ(heir->next->next->value, 6);
}

TEST(Destructor, ThatBlocksOrSpinsHoldsUpNeitherAllocationNorOthers) {
  set_max_procs(1);
  std::atomic<bool> release{false};
  const Chan<int> never(0);
  std::atomic<int> finished{0};
  abandon(20, [&](Mortal&) { never.recv(), ++finished; });
  abandon(2, [&](Mortal&) {
    while (!release) usleep(1000);
    ++finished;
  });
  abandon(1, [&](Mortal&) {
    while (!release) base::cpu_relax();
    ++finished;
  });
  abandon(1000, [&](Mortal&) { ++finished; });
  for (int i = 0; i < 2'000'000; ++i) make<Box>();
  EXPECT_TRUE(eventually([&] { return finished == 1000; }));
  EXPECT_LT(mem_stats().heap_inuse, 64 * kMiB);
  release = true;
  never.close();
  EXPECT_TRUE(eventually([&] { return finished == 1023; }));
}

TEST(Destructor, ThatSpinsLeavesOthersToRunBehindThoseThatBlock) {
  set_max_procs(1);
  static std::atomic<bool> release{false};
  static std::atomic<int> begun{0};
  static std::atomic<int> ended{0};
  abandon(10, [](Mortal&) {
    const bool spins = begun++ == 0;
    while (!release) spins ? base::cpu_relax() : void(usleep(1000));
    ++ended;
  });
  collect();
  EXPECT_TRUE(eventually([] { return begun == 10; })) << begun;
  release = true;
  EXPECT_TRUE(eventually([] { return ended == 10; }));
}

TEST(Destructor, MayAllocateAndCollect) {
  std::atomic<long> value{0};
  abandon(1, [&](Mortal&) {
    const Ptr<Box> box = make<Box>(9);
    collect();
    value = box->value;
  });
  collect();
  EXPECT_TRUE(eventually([&] { return value == 9; }));
}

void exit_while_objects_die() {
  static std::atomic<bool> log_is_gone{false};
  struct User {
    ~User() {
      if (log_is_gone) _exit(1);
    }
  };
  struct Log {
    ~Log() {
      log_is_gone = true;
      without_a_trace([] { make<User>(); });
      collect();
    }
  };
  collect();
  static const Log kLog;
  std::exit(0);
}

TEST(Destructor, DoesNotStartOnceExitDestroysEvenTheLatestStatic) {
  const FreshProcess process;
  EXPECT_EXIT(exit_while_objects_die(), testing::ExitedWithCode(0), "");
}

TEST(Weak, EmptiesBeforeTheDestructorRunsAndStaysEqualToItsCopies) {
  Weak<Mortal> weak;
  Weak<Mortal> made_apart;
  Ptr<Mortal> strong;
  std::atomic<int> empty_at_death{0};
  without_a_trace([&] {
    strong = make<Mortal>([&](Mortal&) { empty_at_death += weak.expired() ? 1 : -1; });
    weak = strong;
    made_apart = strong;
  });
  collect_thoroughly();
  without_a_trace([&] { EXPECT_EQ(weak.lock(), strong); });
  strong = nullptr;
  collect_thoroughly();
  EXPECT_EQ(empty_at_death, 1);
  EXPECT_EQ(weak, made_apart);
  EXPECT_NE(weak, Weak<Mortal>());
  EXPECT_EQ((std::unordered_set<Weak<Mortal>>{weak, made_apart}).size(), 1U);
}

TEST(Weak, ToAYoungObjectEmptiesInAMinorCycleAndNeverFindsItsSuccessor) {
  const ManualCycles manual;
  Weak<const Box> weak;
  without_a_trace([&] { weak = Weak<Box>(make<Box>(1)); });
  gc::testing::collect_minor();
  const Ptr<Box> successor = make<Box>(2);
  EXPECT_TRUE(weak.expired());
  EXPECT_EQ(Weak<Box>(successor).lock(), successor);
}

TEST(Weak, NeverGivesADeadObjectUnderConstantCollection) {
  const ConstantCollection collection;
  const auto work = [] {
    std::vector<Weak<Box>> cache(512);
    std::minstd_rand random(1);
    long hits = 0;
    long misses = 0;
    while (hits < 5000 || misses < 5000) {
      const auto key = static_cast<long>(random() % cache.size());
      if (const Ptr<Box> box = cache[key].lock()) {
        ASSERT_TRUE(gc::testing::is_allocated(box->next.get()));
        ASSERT_EQ(box->value + box->next->value, 3 * key);
        if (++hits % 64 == 0) usleep(100);
      } else {
        cache[key] = make<Box>(key, make<Box>(2 * key));
        ++misses;
      }
    }
  };
  std::thread other(work);
  work();
  other.join();
}

TEST(AddressSanitizer, ReportsUseOfACollectedObject) {
  if (!base::has_asan()) GTEST_SKIP() << "needs ASan";
  const FreshProcess process;
  const auto use_dead = [] {
    const Hidden box = unreferenced_box(1);
    collect();
    exit(static_cast<int>(box.reveal<Box>()->value));
  };
  EXPECT_DEATH(use_dead(), "use-after-poison");
}

class Checked : public testing::Test {
  FreshProcess process_;
};

// What Ptr does in a checked build. The reports are tested in every build.
template <typename T>
void use(const Ptr<T>& pointer) {
  gc::kChecked ? base::escape(pointer.operator->()) : gc::check_usable(pointer.get());
}

TEST_F(Checked, ReportsAPtrToUnmanagedMemory) {
  Box local;
  EXPECT_EXIT(void(Ptr<Box>(&local)), testing::ExitedWithCode(2), "not inside a managed object");
}

TEST_F(Checked, ReportsUseOfADeadObject) {
  const auto use_dead = [] {
    [[maybe_unused]] const Ptr<Box> keeps_the_span = make<Box>();
    const Hidden box = unreferenced_box(1);
    collect();
    use(Ptr<Box>(gc::Adopt{}, box.reveal<Box>()));
  };
  EXPECT_EXIT(use_dead(), testing::ExitedWithCode(2), "use of a dead object");
}

TEST_F(Checked, ReportsResurrection) {
  const auto resurrect = [] {
    Ptr<Mortal> zombie;
    abandon(1, [&](Mortal& self) { zombie = Ptr<Mortal>(&self); });
    collect();
    use(zombie);
  };
  EXPECT_EXIT(resurrect(), testing::ExitedWithCode(2), "resurrected object: .*Mortal");
}

}  // namespace
}  // namespace tern::test
