// Garbage behind unmanaged blocks goes in one cycle, however deep, and nothing that lives goes with it.
#include <gtest/gtest.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <any>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "helpers/collector.h"
#include "tern/base/process.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using gc::testing::Checkpoint;

std::atomic<long> destroyed = 0;

struct Counted {
  virtual ~Counted() {
    static_cast<volatile bool&>(is_whole) = false;
    ++destroyed;
  }
  bool is_whole = true;
};
// Tern's containers cannot see the Ptr in this.
struct Edge {
  Ptr<Counted> to;
};

struct ByFunction : Counted {
  void link(const Ptr<Counted>& to) {
    holder = [to] {};
  }
  std::function<void()> holder;
};
struct ByAny : Counted {
  void link(const Ptr<Counted>& to) { holder = std::pair(to, 1.0); }
  std::any holder;
};
struct ByUniquePtr : Counted {
  void link(const Ptr<Counted>& to) { holder = std::make_unique<Edge>(Edge{to}); }
  std::unique_ptr<Edge> holder;
};
struct BySharedPtr : Counted {
  void link(const Ptr<Counted>& to) { holder = std::make_shared<Edge>(Edge{to}); }
  std::shared_ptr<Edge> holder;
};
struct ByVector : Counted {
  void link(const Ptr<Counted>& to) { holder.push_back({to}); }
  std::vector<Edge> holder;
};
struct ByMap : Counted {
  void link(const Ptr<Counted>& to) { holder[7] = {to}; }
  std::map<int, Edge> holder;
};
struct ByOverAlignedBlock : Counted {
  struct alignas(64) Wide : Edge {};
  void link(const Ptr<Counted>& to) { (holder = std::make_unique<Wide>())->to = to; }
  std::unique_ptr<Wide> holder;
};
// Each level is a cycle of plain Ptrs, and two levels lead to the next.
struct ByJoinAndCycle : Counted {
  struct Twin {
    Ptr<Counted> back;
    std::function<void()> holder;
  };
  void link(const Ptr<Counted>& to) {
    holder = [to] {};
    twin = make<Twin>(Ptr<Counted>(this), holder);
  }
  std::function<void()> holder;
  Ptr<Twin> twin;
};
// As one that logs what it lets go of.
struct ByCopyingDestructor : ByVector {
  ~ByCopyingDestructor() override {
    for (const Edge& edge : holder) keep_alive(Edge(edge));
  }
};

struct ByDestructorThatCopiesAContainer : Counted {
  ~ByDestructorThatCopiesAContainer() override { keep_alive(std::map(holder)); }
  void link(const Ptr<Counted>& to) { holder[1] = {to, to}; }
  std::map<int, std::vector<Ptr<Counted>>> holder;
};
struct ByDestructorThatCopiesAFunction : ByFunction {
  ~ByDestructorThatCopiesAFunction() override { std::function<void()>{holder}(); }
};
template <typename Element>
struct ByDestructorThatErases : Counted {
  ~ByDestructorThatErases() override {
    while (!holder.empty()) holder.erase(holder.begin());
  }
  void link(const Ptr<Counted>& to) { holder = {{}, {to}}; }
  std::vector<Element> holder;
};
struct ByDestructorThatCallsAMutableClosure : Counted {
  ~ByDestructorThatCallsAMutableClosure() override { holder(); }
  void link(const Ptr<Counted>& to) {
    holder = [to, calls = std::vector<int>()]() mutable { calls.push_back(0); };
  }
  Function<void()> holder;
};

template <typename Link>
Ptr<Counted> make_chain(long length) {
  Ptr<Counted> head;
  for (long i = 0; i < length; ++i) {
    const Ptr<Link> link = make<Link>();
    link->link(head);
    head = link;
  }
  return head;
}

long scaled(long count) { return base::is_sanitized() ? count / 20 : count; }

template <typename Link>
class Chain : public testing::Test {};
using Holders = testing::Types<ByFunction, ByAny, ByUniquePtr, BySharedPtr, ByVector, ByMap, ByOverAlignedBlock,
                               ByJoinAndCycle, ByCopyingDestructor, ByDestructorThatCopiesAContainer,
                               ByDestructorThatCopiesAFunction, ByDestructorThatErases<Edge>,
                               ByDestructorThatErases<Ptr<Counted>>, ByDestructorThatCallsAMutableClosure>;
TYPED_TEST_SUITE(Chain, Holders);

TYPED_TEST(Chain, GoesWithOneCollectWhateverItsDepthAndNotBefore) {
  const ManualCycles manual;
  static Ptr<Counted> head;
  for (const long length : {scaled(100'000), scaled(1'000'000)}) {
    destroyed = 0;
    without_a_trace([&] { head = make_chain<TypeParam>(length); });
    collect();
    EXPECT_EQ(destroyed, 0);
    head = nullptr;
    const uint64_t cycles = mem_stats().num_gc;
    collect();
    EXPECT_EQ(destroyed, length);
    EXPECT_LE(mem_stats().num_gc - cycles, 3U);
  }
}

TYPED_TEST(Chain, ThatIsDroppedAgainAndAgainTakesBoundedMemory) {
  size_t peak = 0;
  for (long chain = 0; chain < scaled(4000); ++chain) {
    make_chain<TypeParam>(1000);
    if (chain % 16 == 0) peak = std::max<size_t>(peak, mem_stats().heap_alloc);
  }
  EXPECT_LT(peak, 32 * kMiB) << "of " << mem_stats().total_alloc / kMiB << " MiB";
}

// Only the newest is held, and each older one leads to its successor.
TEST(Unwinding, AQueueOfContinuationsStaysFlat) {
  for (const long steps : {scaled(2'000'000), scaled(20'000'000)}) {
    size_t peak = 0;
    without_a_trace([&] {
      Ptr<ByFunction> last;
      without_a_trace([&] { last = make<ByFunction>(); });
      for (long i = 1; i < steps; ++i) {
        const Ptr<ByFunction> next = make<ByFunction>();
        last->link(next);
        last = next;
        if (i % 16384 == 0) peak = std::max<size_t>(peak, mem_stats().heap_alloc);
      }
      last = nullptr;
    });
    EXPECT_LT(peak, 64 * kMiB) << steps;
  }
}

TEST(Unwinding, AnOldChainGoesWithoutACallToCollect) {
  static Ptr<Counted> head;
  without_a_trace([] { head = make_chain<ByVector>(scaled(100'000)); });
  collect();
  head = nullptr;
  const uint64_t before = mem_stats().num_gc;
  while (destroyed < scaled(100'000) && mem_stats().num_gc < before + 100) {
    for (int i = 0; i < 10'000; ++i) make<Box>();
  }
  EXPECT_EQ(destroyed, scaled(100'000));
  EXPECT_LT(mem_stats().num_gc, before + 40);
}

class Suspects : public testing::Test {
  void SetUp() override { gc::testing::always_unwind(true); }
  ManualCycles manual_;
};

TEST_F(Suspects, BehindABlockThatOnlyTheKernelPointsToLive) {
  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  const int ready = eventfd(1, EFD_CLOEXEC);
  without_a_trace([&] {
    const Ptr<Counted> chain = make_chain<ByFunction>(100);
    make<ByFunction>()->link(chain);  // A dead owner shares it.
    epoll_event event{.events = EPOLLIN, .data = {.ptr = new Edge{chain}}};
    epoll_ctl(epoll, EPOLL_CTL_ADD, ready, &event);
  });
  collect_thoroughly();
  gc::testing::collect_minor();
  EXPECT_EQ(destroyed, 1);

  without_a_trace([&] {
    epoll_event event{};
    ASSERT_EQ(epoll_wait(epoll, &event, 1, 0), 1);
    delete static_cast<Edge*>(event.data.ptr);
  });
  collect();
  EXPECT_EQ(destroyed, 101);
}

// A dead object whose destructor waits, and then gives up its share of a block.
struct Sharer {
  ~Sharer() {
    has_begun = true;
    EXPECT_TRUE(eventually([] { return may_go_on.load(); }));
  }
  static inline std::atomic<bool> has_begun;
  static inline std::atomic<bool> may_go_on;
  std::shared_ptr<Edge> block;
};

// Runs `meanwhile` on a thread that then gives up its share, so that the destructor frees the block. The block leads
// to a chain of three. It runs at the checkpoint, or else while the destructor waits.
void with_shared_block(
    std::optional<Checkpoint> at, const std::function<void(Edge&)>& meanwhile,
    const std::function<void(Edge&)>& before = [](Edge&) {}) {
  destroyed = 0;
  Sharer::has_begun = Sharer::may_go_on = false;
  std::shared_ptr<Edge> block;
  without_a_trace([&] {
    block = std::make_shared<Edge>(Edge{make_chain<ByUniquePtr>(3)});
    make<Sharer>()->block = block;
    before(*block);
  });
  HaltedCycle cycle(at.value_or(Checkpoint::sweeping));
  if (!at) cycle.let_go();
  EXPECT_TRUE(at || eventually([] { return Sharer::has_begun.load(); }));
  without_a_trace([&] { meanwhile(*std::exchange(block, nullptr)); });
  Sharer::may_go_on = true;
  cycle.finish();
}

constexpr std::optional<Checkpoint> kMoments[] = {Checkpoint::suspects_recorded, Checkpoint::closing,
                                                  Checkpoint::finishing, Checkpoint::sweeping, std::nullopt};

const Ptr<Counted>& second_of(const Edge& edge) { return static_cast<ByUniquePtr&>(*edge.to).holder->to; }

TEST_F(Suspects, DieWithTheLastShareOfTheirBlock) {
  for (const auto at : kMoments) {
    const uint64_t cycles = mem_stats().num_gc;
    with_shared_block(at, [](Edge&) {});
    EXPECT_EQ(destroyed, 3);
    EXPECT_EQ(mem_stats().num_gc, cycles + 1);
  }
}

TEST_F(Suspects, ThatAreStoredMeanwhileLiveWithAllThatTheyOwn) {
  static Ptr<Counted> global;
  static Function<void()> closure;
  const Ptr<Edge> managed = make<Edge>();
  const std::function<void(Edge&)> stores[] = {
      [](Edge& edge) { global = second_of(edge); },
      [&](Edge& edge) { managed->to = second_of(edge); },
      [](Edge& edge) { closure = [raw = second_of(edge).get()] { keep_alive(raw); }; },
  };
  for (const auto at : kMoments) {
    for (const auto& store : stores) {
      with_shared_block(at, store);
      gc::testing::collect_minor();
      collect();
      EXPECT_EQ(destroyed, 1);
      global = managed->to = nullptr;
      closure = nullptr;
      collect();
      EXPECT_EQ(destroyed, 3);
    }
  }
}

TEST_F(Suspects, ThatAreCopiedToAStackMeanwhileLive) {
  for (const auto at : kMoments) {
    const Chan<Unit> turn(0);
    WaitGroup group;
    with_shared_block(at, [&](Edge& edge) {
      group.go([&] {
        const Ptr<Counted> local = edge.to;
        turn.send({});
        turn.recv();
        EXPECT_TRUE(local->is_whole);
      });
      turn.recv();
    });
    EXPECT_EQ(destroyed, 0);
    turn.close();
    group.wait();
    EXPECT_TRUE(eventually([] { return collect(), destroyed == 3; }));
  }
}

TEST_F(Suspects, CanBeLockedUntilTheyDieAndNotAfter) {
  static Weak<Counted> first;
  static Weak<Counted> second;
  static Ptr<Counted> locked;
  const auto watch = [](Edge& edge) { first = edge.to, second = second_of(edge); };
  for (const auto at : kMoments) {
    with_shared_block(at, [](Edge&) { locked = second.lock(); }, watch);
    without_a_trace([] {
      EXPECT_TRUE(first.expired());
      ASSERT_TRUE(locked);
      EXPECT_EQ(second.lock(), locked);
    });
    EXPECT_EQ(destroyed, 1);
    locked = nullptr;
    collect();

    // One that is made meanwhile.
    with_shared_block(at, watch);
    without_a_trace([] { EXPECT_EQ(first.expired(), destroyed != 0); });
    collect();
    without_a_trace([] { EXPECT_TRUE(first.expired()); });
  }
}

// It was recorded as an edge to nothing. Read again, it would release an edge that another block holds.
TEST_F(Suspects, KeepTheirOwnersThoughARawMemberChanges) {
  struct WithRawMember : Counted {
    const void* raw = nullptr;
  };
  static std::unique_ptr<Edge> other;
  without_a_trace([] { other = std::make_unique<Edge>(Edge{make<Counted>()}); });
  with_shared_block(
      std::nullopt, [](Edge& edge) { static_cast<WithRawMember&>(*edge.to).raw = other->to.get(); },
      [](Edge& edge) { edge.to = make<WithRawMember>(); });
  EXPECT_EQ(destroyed, 4);
  EXPECT_TRUE(other->to->is_whole);
}

TEST_F(Suspects, ThatLiveStayThroughMinorCycles) {
  static std::unique_ptr<Edge> holder;
  without_a_trace([] { holder = std::make_unique<Edge>(Edge{make_chain<ByFunction>(1000)}); });
  collect();
  gc::testing::always_unwind(false);
  for (int cycle = 0; cycle < 5; ++cycle) gc::testing::collect_minor();
  EXPECT_EQ(destroyed, 0);
}

TEST(Unwinding, GetsOnAndFreesNothingLiveWithoutMemoryForItsGraph) {
  if (base::is_sanitized()) GTEST_SKIP() << "the sanitizers need to map memory";
  const FreshProcess fresh;
  const auto starve = [] {
    constexpr long kLength = 100'000;
    const ManualCycles manual;
    gc::testing::always_unwind(true);
    static std::unique_ptr<Edge> live;
    without_a_trace([] { make_chain<ByFunction>(1); });
    collect();
    without_a_trace([] {
      live = std::make_unique<Edge>(Edge{make_chain<ByFunction>(kLength)});
      for (long i = 0; i < kLength; ++i) make<Counted>();
    });
    destroyed = 0;
    const rlimit none{base::virtual_bytes(), RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &none);
    gc::testing::always_unwind(false);
    collect();
    EXPECT_GT(destroyed, 0);
    EXPECT_LT(destroyed, kLength) << "or it had memory after all";
    gc::testing::always_unwind(true);
    collect();
    const rlimit all{RLIM_INFINITY, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &all);
    collect_thoroughly();
    EXPECT_EQ(destroyed, kLength);
  };
  EXPECT_PASSES_ALONE(starve());
}

}  // namespace
}  // namespace tern::test
