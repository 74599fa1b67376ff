// tern::Allocator in containers that Tern does not wrap.
#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <boost/container/deque.hpp>
#include <boost/container/flat_map.hpp>
#include <boost/container/list.hpp>
#include <boost/container/map.hpp>
#include <boost/container/small_vector.hpp>
#include <memory>
#include <random>

#include "gc/collections/container_support.h"
#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

using container_test::Watcher;
using Item = std::pair<int, Ptr<void>>;
using Entry = std::pair<const int, Ptr<void>>;
using FlatMap = absl::flat_hash_map<int, Ptr<void>, absl::Hash<int>, std::equal_to<>, Allocator<Entry>>;
using NodeMap = absl::node_hash_map<int, Ptr<void>, absl::Hash<int>, std::equal_to<>, Allocator<Entry>>;
using BoostList = boost::container::list<Item, Allocator<Item>>;

template <typename C>
void add(C& container, int key, const Ptr<void>& object) {
  container.insert(container.end(), typename C::value_type(key, object));
}

template <typename C>
void expect_cycles_collected() {
  Watcher watcher;
  auto outside = std::make_unique<C>();
  without_a_trace([&] {
    const Ptr<C> hub = watcher.make<C>();
    for (int i = 0; i < 50; ++i) {
      const Ptr<C> spoke = watcher.make<C>();
      for (int key = 0; key < 5; ++key) add(*spoke, key, hub);
      add(*hub, i, spoke);
    }
    for (int key = 0; key < 5; ++key) add(*outside, key, hub);
  });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 51);
  without_a_trace([&] { outside.reset(); });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 0);
}

// In malloc's memory, where nothing but the allocator holds the blocks. Each element's object repeats its key.
template <typename C, bool kMoveAssignable>
void rearrange() {
  std::minstd_rand random(1);
  std::unique_ptr<C> containers[] = {std::make_unique<C>(), std::make_unique<C>()};
  for (int step = 0; step < 1500; ++step) {
    const size_t first = random() % 2;
    C& a = *containers[first];
    C& b = *containers[1 - first];
    for (const auto& [key, object] : a) ASSERT_EQ(*static_pointer_cast<int>(object), key);
    switch (random() % 16) {
      case 0:
        a = b;
        break;
      case 1:
        if constexpr (kMoveAssignable) a = std::move(b);
        b.clear();  // NOLINT(bugprone-use-after-move)
        break;
      case 2:
        a.swap(b);
        break;
      case 3:
        containers[1 - first] = std::make_unique<C>(std::move(a));
        a.clear();  // NOLINT(bugprone-use-after-move)
        break;
      case 4:
        containers[first] = std::make_unique<C>();
        break;
      default:
        if (!a.empty()) a.erase(a.begin());
        for (int key = step * 10, end = key + step % 7; key < end; ++key) add(a, key, make<int>(key));
    }
    if (step % 50 == 0) gc::testing::collect_minor();
  }
}

template <typename C, bool kMoveAssignable = true>
void expect_managed() {
  expect_cycles_collected<C>();
  const FreshProcess process({{"GOGC", "1"}, {"GODEBUG", "gccheckmark=1,clobberfree=1"}});
  EXPECT_PASSES_ALONE((rearrange<C, kMoveAssignable>()));
}

TEST(Allocator, AbseilFlatHashMap) { expect_managed<FlatMap>(); }
TEST(Allocator, AbseilNodeHashMap) { expect_managed<NodeMap>(); }
TEST(Allocator, AbseilBtreeMap) { expect_managed<absl::btree_map<int, Ptr<void>, std::less<int>, Allocator<Entry>>>(); }
// Its move assignment takes the other's array and leaves the allocators as they were.
TEST(Allocator, AbseilInlinedVector) { expect_managed<absl::InlinedVector<Item, 2, Allocator<Item>>, false>(); }
TEST(Allocator, BoostDeque) { expect_managed<boost::container::deque<Item, Allocator<Item>>>(); }
TEST(Allocator, BoostFlatMap) {
  expect_managed<boost::container::flat_map<int, Ptr<void>, std::less<>, Allocator<Item>>>();
}
TEST(Allocator, BoostList) { expect_managed<BoostList>(); }
TEST(Allocator, BoostMap) { expect_managed<boost::container::map<int, Ptr<void>, std::less<>, Allocator<Entry>>>(); }
TEST(Allocator, BoostSmallVector) { expect_managed<boost::container::small_vector<Item, 2, Allocator<Item>>>(); }

TEST(Allocator, AnErasedElementRetainsNothing) {
  Watcher watcher;
  FlatMap map;
  without_a_trace([&] {
    map = {{1, watcher.make<Box>()}, {2, watcher.make<Box>()}};
    map.erase(1);
  });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 1);
}

TEST(Allocator, AnEmptyContainerAllocatesNothing) {
  collect();
  const uint64_t before = mem_stats().total_alloc;
  FlatMap map;
  BoostList list;
  const BoostList moved = std::move(list);
  collect();
  EXPECT_EQ(mem_stats().total_alloc, before);
}

TEST(Allocator, AlignsAndRefusesAnImpossibleSize) {
  Allocator<container_test::Aligned> allocator;
  container_test::Aligned* const room = allocator.allocate(3);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(room) % alignof(container_test::Aligned), 0U);
  allocator.deallocate(room, 3);
  EXPECT_THROW(static_cast<void>(allocator.allocate(SIZE_MAX / 2)), std::bad_array_new_length);
}

TEST(Allocator, ContainersThatShareOneExchangeNodesAndWorkOnDifferentThreads) {
  const ConstantCollection collection;
  auto first = std::make_unique<BoostList>();
  BoostList lists[] = {BoostList(first->get_allocator()), BoostList(first->get_allocator())};
  add(*first, 7, make<int>(7));
  lists[0].splice(lists[0].end(), *first);
  first.reset();
  std::vector<std::jthread> threads;
  for (BoostList& list : lists) {
    threads.emplace_back([&list] {
      for (int key = 0; key < 20'000; ++key) {
        add(list, key, make<int>(key));
        ASSERT_EQ(*static_pointer_cast<int>(list.front().second), list.front().first);
        if (list.size() > 20) list.pop_front();
      }
    });
  }
}

TEST(Allocator, ANodeThatPassedBetweenUnequalOnesIsReported) {
  const FreshProcess process;
  const auto merge = [] {
    NodeMap from{{1, nullptr}};
    NodeMap().merge(from);
  };
  EXPECT_EXIT(merge(), testing::ExitedWithCode(2), "must share an allocator");
}

}  // namespace
}  // namespace tern::test
