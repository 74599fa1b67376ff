// What the managed standard containers keep alive, and what they do not.
#include <array>
#include <memory>
#include <optional>
#include <queue>
#include <stdexcept>
#include <string>
#include <variant>

#include "gc/collections/container_support.h"
#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using container_test::Fragile;
using container_test::Watcher;
using Checkpoint = gc::testing::Checkpoint;
using List = std::list<Ptr<Box>>;
using Tree = std::map<int, Ptr<Box>>;
using Table = std::unordered_map<int, Ptr<Box>>;

// Puts the only Ptr to a new Box somewhere.
template <typename Put>
Hidden box_in(Put put) {
  Hidden hidden;
  without_a_trace([&] {
    const Ptr<Box> box = make<Box>(42);
    hidden = Hidden(box.get());
    put(box);
  });
  return hidden;
}

struct Peer {
  struct Edge {
    Ptr<Peer> to;
    std::string label;
  };

  std::vector<std::variant<double, Ptr<Peer>>> vector;
  std::queue<Function<void()>> queue;
  std::list<Edge, Allocator<Edge>> list;
  std::forward_list<std::optional<Ptr<Peer>>> forward_list;
  std::map<int, std::vector<Ptr<Peer>>> map;
  std::multiset<Ptr<Peer>> multiset;
  std::unordered_map<std::string, Ptr<Peer>> unordered_map;
  std::unordered_multimap<Ptr<Peer>, int> unordered_multimap;
  std::map<int, std::vector<Ptr<Peer>>>::node_type handle;
};

TEST(StdContainers, ACycleThroughEachIsKeptWhileReachedAndThenCollected) {
  using P = const Ptr<Peer>&;
  constexpr void (*kLinks[])(Peer&, P) = {
      [](Peer& from, P to) { from.vector.emplace_back(to); },
      [](Peer& from, P to) { from.queue.emplace([to] {}); },
      [](Peer& from, P to) { from.list.push_back({to, std::string(40, 'x')}); },
      [](Peer& from, P to) { from.forward_list.emplace_front(to); },
      [](Peer& from, P to) { from.map[1].push_back(to); },
      [](Peer& from, P to) { from.multiset.insert(to); },
      [](Peer& from, P to) { from.unordered_map["to"] = to; },
      [](Peer& from, P to) { from.unordered_multimap.emplace(to, 1); },
      [](Peer& from, P to) { from.handle = decltype(from.map){{1, {to}}}.extract(1); },
  };
  for (const auto& link : kLinks) {
    Watcher watcher;
    Ptr<Peer> first;
    without_a_trace([&] {
      Ptr<Peer> last = first = watcher.make<Peer>();
      for (int i = 1; i < 100; ++i) {
        const Ptr<Peer> next = watcher.make<Peer>();
        link(*std::exchange(last, next), next);
      }
      link(*last, first);
    });
    EXPECT_EQ(watcher.alive_after_a_cycle(), 100) << &link - kLinks;
    first = nullptr;
    EXPECT_EQ(watcher.alive_after_a_cycle(), 0) << &link - kLinks;
  }
}

// `fill(container, box)` and `remove(container)` leave the container alive.
template <typename C, typename Fill, typename Remove>
bool releases(Fill fill, Remove remove) {
  const Ptr<C> container = make<C>();
  const Hidden box = box_in([&](auto& made) { fill(*container, made); });
  EXPECT_TRUE(survives(box));
  without_a_trace([&] { remove(*container); });
  return !survives(box);
}

TEST(StdContainers, WhatIsErasedRetainsNothing) {
  const auto push = [](auto& c, auto& box) { c.push_back(box); };
  const auto put = [](auto& c, auto& box) { c = {{1, nullptr}, {2, box}, {3, nullptr}}; };
  using Options = std::vector<std::optional<Ptr<Box>>>;
  EXPECT_TRUE(releases<Options>(push, [](auto& c) { c.pop_back(); }));
  EXPECT_TRUE(releases<std::deque<Ptr<Box>>>(push, [](auto& c) { c.pop_front(); }));
  EXPECT_TRUE(releases<std::deque<Ptr<Box>>>(push, [](auto& c) { c = std::deque<Ptr<Box>>(); }));
  EXPECT_TRUE(releases<List>(push, [](auto& c) { c.clear(); }));
  EXPECT_TRUE(releases<List>(push, [](auto& c) { c = List(); }));
  EXPECT_TRUE(releases<Tree>(put, [](auto& c) { c.erase(2); }));
  EXPECT_TRUE(releases<Tree>(put, [](auto& c) { c.extract(2); }));
  EXPECT_TRUE(releases<Table>(put, [](auto& c) { c.erase(2); }));
  EXPECT_TRUE(releases<Table>(put, [](auto& c) { Table(std::move(c)); }));
}

TEST(StdContainers, ADrainedQueueAndAClearedMapGiveBackTheirBlocks) {
  std::queue<std::array<Ptr<Box>, 32>> queue;
  Tree tree;
  collect_thoroughly();
  const uint64_t before = mem_stats().heap_live;
  without_a_trace([&] {
    for (int i = 0; i < 40'000; ++i) queue.emplace(), tree[i];
    while (!queue.empty()) queue.pop();
    tree.clear();
  });
  collect_thoroughly();
  EXPECT_LT(mem_stats().heap_live, before + kMiB);
}

TEST(StdContainers, AnEmptyOneAllocatesNothingAndASteadyOneNothingMore) {
  const ManualCycles manual;
  const auto allocated = [] {
    collect();
    return mem_stats().total_alloc;
  };
  const uint64_t at_first = allocated();
  List list;
  Tree tree;
  Table table;
  list = List(list), tree = Tree(tree), table = Table(table);
  tree.insert(tree.extract(1));
  EXPECT_EQ(allocated(), at_first);

  if (base::has_asan()) return;
  std::deque<Ptr<Box>> queue;
  for (int i = 0; i < 100'000; ++i) {
    table[i], queue.emplace_back();
    if (i >= 100) table.erase(i - 100), queue.pop_front();
  }
  EXPECT_LT(allocated(), at_first + kMiB);
}

TEST(StdContainers, ANodeHandleOutlivesItsContainerAndHoldsOnlyItsOwnElement) {
  Ptr<Tree> tree;
  without_a_trace([&] { tree = make<Tree>(); });
  const auto handle = make<Tree::node_type>();
  const Hidden neighbour = box_in([&](auto& box) { (*tree)[2] = box; });
  const Hidden own = box_in([&](auto& box) {
    (*tree)[1] = box;
    *handle = tree->extract(1);
    tree.reset();
  });
  EXPECT_TRUE(survives(own));
  EXPECT_FALSE(neighbour.is_allocated());
  without_a_trace([&] { *handle = {}; });
  EXPECT_FALSE(survives(own));
}

TEST(StdContainers, ListsThatOnceSplicedDoNotHoldEachOthersElements) {
  auto from = std::make_unique<List>();
  const auto to = std::make_unique<List>();
  const Hidden stays = box_in([&](auto& box) { from->push_back(box); });
  const Hidden moves = box_in([&](auto& box) {
    to->splice(to->end(), *from, from->insert(from->end(), box));
    from.reset();
  });
  EXPECT_TRUE(survives(moves));
  EXPECT_FALSE(stays.is_allocated());
}

TEST(StdContainers, SplicingAWholeListDoesNotVisitItsNodes) {
  List a(200'000);
  List b(1);
  for (int i = 0; i < 1'000'000; ++i) {  // In linear time this would take hours.
    b.splice(b.begin(), a);
    a.swap(b);
  }
  EXPECT_EQ(a.size(), 200'001U);
}

TEST(StdContainers, ElementsAreDestroyedOnceAndAFailedCopyLeavesNone) {
  using Elements = std::map<int, Fragile, std::less<>, Allocator<std::pair<const int, Fragile>>>;
  {
    Elements map{{1, Fragile(1)}, {2, Fragile(2)}, {3, Fragile(3)}};
    container_test::fail_each_copy([&] { EXPECT_EQ(Elements(map), map); }, [] {});
    container_test::fail_each_copy([&] { map.emplace(4, map[1]); }, [&] { EXPECT_EQ(map.size(), 3U); });
    without_a_trace([&] { make<Elements>(map); });
    const auto handle = map.extract(1);
  }
  collect_thoroughly();
  EXPECT_EQ(Fragile::alive, 0);
}

// Compares numbers, and throws from the call that `fuse` counts down to.
struct FusedEqual {
  static inline int fuse = -1;
  bool operator()(int a, int b) const {
    if (fuse >= 0 && fuse-- == 0) throw std::runtime_error("fuse");
    return a == b;
  }
};

TEST(StdContainers, AMergeThatThrowsLeavesEachNodeWithItsContainer) {
  using Many = std::unordered_multimap<int, Ptr<Box>, std::hash<int>, FusedEqual>;
  for (const bool keep_source : {false, true}) {
    std::array<std::unique_ptr<Many>, 2> maps{std::make_unique<Many>(), std::make_unique<Many>()};
    Watcher watcher;
    without_a_trace([&] {
      for (int i = 0; i < 40; ++i) maps[i % 2]->emplace(i / 2, watcher.make<Box>());
      FusedEqual::fuse = 10;
      EXPECT_THROW(maps[0]->merge(*maps[1]), std::runtime_error);
      maps[!keep_source].reset();
    });
    collect();
    EXPECT_EQ(watcher.alive_after_a_cycle(), std::ssize(*maps[keep_source]));
    maps[keep_source]->clear();
  }
}

// The container is old, or no cycle scans more of it than its Ptrs.
TEST(StdContainers, AMinorCycleFindsAYoungNodeWhereverTheContainerLies) {
  const ManualCycles manual;
  static Tree global;
  const auto unmanaged = std::make_unique<Tree>();
  const Ptr<Tree> managed = make<Tree>();
  for (Tree* const tree : {&global, unmanaged.get(), managed.get()}) {
    for (int key = 0; key < 8; ++key) {
      const Hidden box = box_in([&](auto& made) { (*tree)[key] = made; });
      gc::testing::collect_minor();
      EXPECT_TRUE(box.is_allocated());
      collect_thoroughly();
    }
  }
}

// Nothing that the marker will scan leads to the nodes of a container, and `pass(from, to)` then moves some of them,
// with no store of an element, to one that the marker has finished with.
template <typename C, typename Pass>
void expect_nodes_survive(Pass pass) {
  const ManualCycles manual;
  const Ptr<C> to = make<C>();
  Hidden from;
  const Hidden box = box_in([&](auto& made) {
    if constexpr (requires { typename C::key_type; }) {
      from = Hidden(make<C>(C{{1, made}}).get());
    } else {
      from = Hidden(make<C>(C{made}).get());
    }
  });
  HaltedCycle cycle(Checkpoint::drained);
  ASSERT_FALSE(box.is_marked());
  without_a_trace([&] { pass(*from.reveal<C>(), *to); });
  cycle.finish();
  EXPECT_TRUE(box.is_allocated());
}

TEST(StdContainers, NodesThatPassToAScannedContainerAreMarked) {
  using Forward = std::forward_list<Ptr<Box>>;
  const auto move = [](auto& from, auto& to) { to = std::move(from); };
  const auto swap = [](auto& from, auto& to) { to.swap(from); };
  const auto merge = [](auto& from, auto& to) { to.merge(from); };
  expect_nodes_survive<std::deque<Ptr<Box>>>(move);
  expect_nodes_survive<Tree>(move);
  expect_nodes_survive<Table>(swap);
  expect_nodes_survive<Table>(merge);
  expect_nodes_survive<List>(merge);
  expect_nodes_survive<Tree>([](auto& from, auto& to) { to.insert(from.extract(1)); });
  expect_nodes_survive<List>([](auto& from, auto& to) { to.splice(to.end(), from); });
  expect_nodes_survive<List>([](auto& from, auto& to) { to.splice(to.end(), from, from.begin()); });
  expect_nodes_survive<Forward>([](auto& from, auto& to) { to.splice_after(to.before_begin(), from); });
}

// The container's stack has been scanned, which queued its first node. That is zeroed before the marker gets to it.
TEST(StdContainers, ErasingANodeThatAwaitsItsScanLosesNoneBehindIt) {
  const ManualCycles manual;
  const auto list = std::make_unique<std::list<std::array<Ptr<Box>, 200>>>();  // Too large to be kept as a spare.
  const Hidden box = box_in([&](auto& made) {
    list->resize(2);
    list->back()[0] = made;
  });
  HaltedCycle cycle(Checkpoint::threads_scanned);
  without_a_trace([&] { list->pop_front(); });
  cycle.finish();
  EXPECT_TRUE(box.is_allocated());
}

TEST(StdContainers, RelatedContainersCanBeUsedByDifferentThreads) {
  const ConstantCollection collection;
  List moved_from{make<Box>(42)};
  List successor = std::move(moved_from);
  List copy = successor;
  List spliced(2, copy.front());
  successor.splice(successor.end(), spliced, spliced.begin());
  const Tree shared{{1, make<Box>(42)}};
  std::vector<std::jthread> threads;
  for (List* const list : {&moved_from, &successor, &copy, &spliced}) {  // NOLINT(bugprone-use-after-move)
    threads.emplace_back([list, &shared] {
      const auto churn = [&] {
        for (int i = 0; i < 50; ++i) list->push_back(make<Box>(Tree(shared).at(1)->value));
        for (; list->size() > 5; list->pop_front()) ASSERT_EQ(list->front()->value, 42);
      };
      for (int round = 0; round < 100; ++round) churn(), blocking(churn);
    });
  }
}

}  // namespace
}  // namespace tern::test
