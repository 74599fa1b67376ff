// Owners are destroyed first, and what a destructor passes on lives.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

std::atomic<long> used_whole = 0;
std::atomic<long> used_destroyed = 0;

struct Witness {
  Witness() = default;
  Witness(const Witness&) = default;
  Witness& operator=(const Witness&) = default;
  ~Witness() { static_cast<volatile bool&>(is_whole) = false; }
  void use() const { ++(static_cast<const volatile bool&>(is_whole) ? used_whole : used_destroyed); }

  bool is_whole = true;
};

// Its destructor uses each kind of member that has a part in the managed heap.
struct Owner {
  explicit Owner(bool is_in_cycle) {
    const Ptr<Owner> self = is_in_cycle ? Ptr<Owner>(this) : nullptr;
    on_close = [self, witness = Witness()] { witness.use(); };
    mail.send({self, {}});
    batch = Slice<Item>(1, {self, {}});
    list.push_back({self, {}});
    // An element whose own destructor uses its own Function.
    nested = Slice<Closer>(1);
    nested[0].on_close = [self, witness = Witness()] { witness.use(); };
  }
  ~Owner() {
    on_close();
    mail.recv()->witness.use();
    batch[0].witness.use();
    list[0].witness.use();
    log->use();
  }

  struct Item {
    Ptr<Owner> owner;
    Witness witness;
  };
  struct Closer {
    ~Closer() { on_close(); }
    Function<void()> on_close;
  };
  static constexpr long kUses = 6;

  Function<void()> on_close;
  Chan<Item> mail{1};
  Slice<Item> batch;
  Vector<Item> list;
  Slice<Closer> nested;
  Ptr<Witness> log = make<Witness>();
};

class OwnMembers : public testing::TestWithParam<std::tuple<bool, long>> {};

TEST_P(OwnMembers, AreWholeInTheDestructor) {
  const auto [is_in_cycle, count] = GetParam();
  const long objects = base::is_sanitized() ? count / 20 : count;
  without_a_trace([&, cycle = is_in_cycle] {
    for (long i = 0; i < objects; ++i) make<Owner>(cycle);
  });
  collect_thoroughly();
  EXPECT_EQ(used_destroyed, 0);
  EXPECT_EQ(used_whole, objects * Owner::kUses);
}

INSTANTIATE_TEST_SUITE_P(Destructor, OwnMembers,
                         testing::Combine(testing::Bool(), testing::Values(200'000, 2'000'000)));

// A vertex of a random graph. Some have destructors, and some of their edges lie in unmanaged blocks.
struct Vertex {
  Vector<Ptr<Vertex>> edges;
};
std::vector<std::atomic<int>> destroyed_at;
std::atomic<int> clock = 0;
struct Destructible : Vertex {
  ~Destructible() { EXPECT_EQ(destroyed_at[id].exchange(++clock), 0); }
  size_t id = 0;
  std::vector<std::function<void()>> hidden_edges;
};

// The model.
struct RandomGraph {
  explicit RandomGraph(std::mt19937& random) : size(2 + random() % 60), edges(size), has_destructor(size) {
    std::ranges::generate(has_destructor, [&] { return random() % 3 != 0; });
    // Edges lead to higher groups, or within a group. Only the first kind may be hidden, or a cycle would stay.
    const size_t group = 1 + random() % 6;
    for (size_t count = random() % (3 * size); count > 0; --count) {
      size_t from = random() % size;
      size_t to = random() % size;
      if (from / group > to / group) std::swap(from, to);
      edges[from].push_back({to, from / group != to / group && has_destructor[from] != 0 && random() % 2 == 0});
    }
  }

  std::vector<char> reached_from(size_t start) const {
    std::vector<char> seen(size);
    for (std::vector<size_t> open{start}; !open.empty();) {
      const size_t at = open.back();
      open.pop_back();
      if (std::exchange(seen[at], 1) != 0) continue;
      for (const Edge& edge : edges[at]) open.push_back(edge.to);
    }
    return seen;
  }

  Ptr<Vertex> build(size_t kept) const {
    Vector<Ptr<Vertex>> all;
    for (size_t id = 0; id < size; ++id) {
      all.push_back(has_destructor[id] != 0 ? make<Destructible>() : make<Vertex>());
      if (has_destructor[id] != 0) static_cast<Destructible&>(*all[id]).id = id;
    }
    for (size_t id = 0; id < size; ++id) {
      for (const Edge& edge : edges[id]) {
        edge.is_hidden ? void(static_cast<Destructible&>(*all[id]).hidden_edges.emplace_back([to = all[edge.to]] {}))
                       : all[id]->edges.push_back(all[edge.to]);
      }
    }
    return all[kept];
  }

  struct Edge {
    size_t to;
    bool is_hidden;
  };
  size_t size;
  std::vector<std::vector<Edge>> edges;
  std::vector<char> has_destructor;
};

TEST(Destructor, RunsOwnersFirstAndOnlyForTheDeadInRandomGraphs) {
  const ManualCycles manual;
  gc::testing::always_unwind(true);
  static std::function<void()> holder;
  std::mt19937 random(5);
  for (int round = 0; round < 400; ++round) {
    const RandomGraph graph(random);
    const size_t kept = random() % graph.size;
    destroyed_at = std::vector<std::atomic<int>>(graph.size);
    without_a_trace([&] { holder = [root = graph.build(kept)] {}; });
    round % 2 == 0 ? collect() : gc::testing::collect_minor();
    const std::vector<char> is_live = graph.reached_from(kept);
    for (size_t id = 0; id < graph.size; ++id) {
      ASSERT_EQ(destroyed_at[id] != 0, graph.has_destructor[id] != 0 && is_live[id] == 0) << round << ": " << id;
    }

    holder = nullptr;
    collect();
    for (size_t owner = 0; owner < graph.size; ++owner) {
      if (graph.has_destructor[owner] == 0) continue;
      ASSERT_NE(destroyed_at[owner], 0) << round << ": " << owner;
      const std::vector<char> is_owned = graph.reached_from(owner);
      for (size_t id = 0; id < graph.size; ++id) {
        if (graph.has_destructor[id] == 0 || is_owned[id] == 0 || graph.reached_from(id)[owner] != 0) continue;
        ASSERT_LT(destroyed_at[owner], destroyed_at[id]) << round << ": " << owner << " owns " << id;
      }
    }
  }
}

TEST(Destructor, MayPassOnAnObjectThatItOwnsAndThatHasADestructor) {
  struct Buffer {
    Ptr<Witness> witness = make<Witness>();
  };
  static Vector<Ptr<Witness>> passed_on;
  static Vector<Ptr<Buffer>> passed_on_within;
  static Mutex mutex;
  struct Connection {
    ~Connection() {
      const std::lock_guard guard(mutex);
      passed_on.push_back(witness);
      passed_on_within.push_back(buffer);
    }
    Ptr<Witness> witness = make<Witness>();
    Ptr<Buffer> buffer = make<Buffer>();
  };
  without_a_trace([] {
    for (int i = 0; i < 1000; ++i) make<Connection>();
  });
  collect_thoroughly();
  gc::testing::collect_minor();
  const std::lock_guard guard(mutex);
  for (const Ptr<Witness>& witness : passed_on) witness->use();
  for (const Ptr<Buffer>& buffer : passed_on_within) buffer->witness->use();
  EXPECT_EQ(used_whole, 2000);
  EXPECT_EQ(used_destroyed, 0);
}

TEST(Destructor, ThatBlocksDelaysOnlyWhatItOwns) {
  static std::atomic<int> destroyed = 0;
  static const Chan<Unit> release(0);
  struct Link {
    ~Link() {
      if (blocks) release.recv();
      ++destroyed;
    }
    Ptr<Link> next;
    bool blocks;
  };
  const ManualCycles manual;
  constexpr int kPairs = 5000;
  without_a_trace([] {
    for (int i = 0; i < kPairs; ++i) make<Link>(make<Link>(nullptr, false), i % 100 == 37);
  });
  const std::jthread collector(collect);
  EXPECT_TRUE(eventually([] { return destroyed == 2 * (kPairs - kPairs / 100); })) << destroyed;
  collect();
  EXPECT_EQ(destroyed, 2 * (kPairs - kPairs / 100));
  release.close();
  collect_thoroughly();
  EXPECT_EQ(destroyed, 2 * kPairs);
}

TEST(Destructor, ThatBlocksKeepsAllThatItOwnsThroughMinorCycles) {
  static std::atomic<bool> is_blocked = false;
  static std::atomic<int> found_whole = 0;
  static const Chan<Unit> release(0);
  struct Link {
    ~Link() {
      if (next) is_blocked = true, release.recv();
      if (gc::testing::is_allocated(data.get())) ++found_whole;
    }
    Ptr<Link> next;
    Ptr<long> data;
  };
  const ManualCycles manual;
  without_a_trace([] { make<Link>(make<Link>(nullptr, make<long>()), make<long>()); });
  const std::jthread collector(collect);
  ASSERT_TRUE(eventually([] { return is_blocked.load(); }));
  gc::testing::collect_minor();
  gc::testing::collect_minor();
  release.close();
  collect_thoroughly();
  EXPECT_EQ(found_whole, 2);
}

}  // namespace
}  // namespace tern::test
