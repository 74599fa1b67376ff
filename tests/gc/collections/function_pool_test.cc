#include <barrier>
#include <functional>
#include <set>

#include "gc/collections/container_support.h"
#include "tern/gc/function.h"
#include "tern/gc/pool.h"

namespace tern::container_test {
namespace {

static_assert(std::is_trivially_destructible_v<Function<void()>> && std::is_trivially_destructible_v<Pool<int>>);
static_assert(!std::is_constructible_v<Function<int(int)>, void (*)()>);

int twice(int value) { return 2 * value; }

TEST(Function, MatchesStdFunctionUnderConstantCollection) {
  const ConstantCollection collection;
  Dice dice(5);
  Vector<Function<int(int)>> functions(6);
  std::vector<std::function<int(int)>> models(6);
  for (int i = 0; i < 50000 || !collection.has_cycled(); ++i) {
    const int a = dice.below(6);
    const int b = dice.below(6);
    switch (dice.below(8)) {
      case 0:
        functions[a] = [base = make<int>(i), calls = 0](int x) mutable { return *base + x + ++calls; };
        models[a] = [base = i, calls = 0](int x) mutable { return base + x + ++calls; };
        break;
      case 1:
        functions[a] = b < 3 ? twice : nullptr;
        models[a] = b < 3 ? twice : nullptr;
        break;
      case 2:
        functions[a].swap(functions[b]);
        models[a].swap(models[b]);
        break;
      case 3:
        functions[a] = functions[b];
        models[a] = models[b];
        break;
      default:
        ASSERT_EQ(functions[a] ? functions[a](b) : -1, models[a] ? models[a](b) : -1);
    }
  }
}

TEST(Function, TakesEveryKindOfCallable) {
  const Function deduced = twice;
  EXPECT_EQ(deduced(2), 4);
  EXPECT_EQ(*deduced.target<int (*)(int)>(), &twice);
  EXPECT_EQ(deduced.target<int>(), nullptr);
  Function<void(int)>{twice}(1);

  Fragile object(3);
  Function<int&(Fragile&)>{&Fragile::value}(object) = 4;
  EXPECT_EQ(object.value, 4);

  const Function<int(std::unique_ptr<int>)> move_only = [own = std::make_unique<int>(1)](std::unique_ptr<int> given) {
    return *own + *given;
  };
  EXPECT_EQ(Function(move_only)(std::make_unique<int>(2)), 3);
}

TEST(Function, IsEmptyWhenItsSourceIs) {
  Function<int(int)> function = std::function<int(int)>();
  EXPECT_EQ(function, nullptr);
  EXPECT_EQ(function.target_type(), typeid(void));
  EXPECT_THROW(function(1), std::bad_function_call);
  function = twice;
  function = nullptr;
  EXPECT_FALSE(Function<long(int)>(function));
}

TEST(Function, ACycleThroughItsCapturesIsCollected) {
  struct Button {
    Function<void()> on_click;
  };
  Watcher watcher;
  collect();
  const int before = Fragile::alive;
  Watcher::apart([&] {
    const Ptr<Button> button = watcher.make<Button>();
    button->on_click = [button, fragile = Fragile()] {};
  });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 0);
  EXPECT_EQ(Fragile::alive, before);
}

// Cycles run only when a test asks for one.
class PoolTest : public testing::Test {
  void SetUp() override {
    percent_ = set_gc_percent(-1);
    collect();
  }
  void TearDown() override { set_gc_percent(percent_); }

  int percent_ = 0;
};

std::set<int> drain(Pool<int>& pool) {
  std::set<int> items;
  while (const Ptr<int> item = pool.try_get()) EXPECT_TRUE(items.insert(*item).second);
  return items;
}

TEST_F(PoolTest, GivesBackWhatWasPut) {
  Pool<int> pool;
  pool.put(nullptr);
  EXPECT_EQ(pool.try_get(), nullptr);
  for (int i = 0; i < 1000; ++i) pool.put(make<int>(i));
  EXPECT_EQ(drain(pool).size(), 1000U);
}

TEST_F(PoolTest, AnEmptyOneMakesAnItemIfItCan) {
  EXPECT_EQ(*Pool<int>([] { return make<int>(7); }).get(), 7);
  EXPECT_EQ(*Pool<int>().get(), 0);
  EXPECT_EQ(Pool<std::reference_wrapper<int>>().get(), nullptr);
}

TEST_F(PoolTest, AnotherThreadStealsAllButOneItemAndAfterACycleThatToo) {
  Pool<int> pool;
  attach_thread();
  Watcher::apart([&] {
    for (int i = 0; i < 10; ++i) pool.put(make<int>(i));
  });
  EXPECT_EQ(drain(pool).size(), 9U);
  collect();
  EXPECT_EQ(drain(pool), std::set{0});
}

constinit Pool<int> global_pool;

TEST_F(PoolTest, IdleItemsAreGoneAfterTwoCyclesWhereverThePoolIs) {
  Pool<int> local;
  const Ptr<Pool<int>> managed = make<Pool<int>>();
  Watcher watcher;
  for (int round = 0; round < 3; ++round) {
    Watcher::apart([&] {
      for (Pool<int>* pool : {&global_pool, &local, managed.get()}) {
        for (int i = 0; i < 10; ++i) pool->put(watcher.make<int>(i));
      }
    });
    EXPECT_EQ(watcher.alive_after_a_cycle(), 30);
    EXPECT_EQ(watcher.alive_after_a_cycle(), 0);
    collect();
  }
}

TEST_F(PoolTest, AnItemInUseOutlastsAnyNumberOfCycles) {
  Pool<int> pool;
  pool.put(make<int>(5));
  for (int cycle = 0; cycle < 5; ++cycle) {
    collect();
    pool.put(pool.try_get());
  }
  EXPECT_EQ(drain(pool), std::set{5});
}

TEST_F(PoolTest, KeepsTheItemsOfManyThreads) {
  constexpr int kThreads = 80;
  Pool<int> pool;
  pool.put(make<int>(-1));
  {
    std::barrier turn(kThreads);
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, i] {
        pool.put(make<int>(i));
        turn.arrive_and_wait();
      });
    }
  }
  collect();
  EXPECT_EQ(drain(pool).size(), kThreads + 1U);
}

TEST(Pool, NeverGivesAnItemToTwoThreadsUnderConstantCollection) {
  struct Item {
    std::atomic<bool> in_use{false};
    Ptr<int> payload = make<int>(42);
  };
  const ConstantCollection collection;
  Pool<Item> pool;
  std::vector<std::jthread> threads;
  for (int seed = 1; seed <= 4; ++seed) {
    threads.emplace_back([&, seed] {
      Dice dice(seed);
      for (int i = 0; i < 50000 || !collection.has_cycled(); ++i) {
        Ptr<Item> held[3];
        const auto use = [&] {
          for (Ptr<Item>& item : std::span(held, 1 + dice.below(3))) {
            item = pool.get();
            ASSERT_FALSE(item->in_use.exchange(true));
            ASSERT_EQ(*item->payload, 42);
          }
          for (const Ptr<Item>& item : held) {
            if (item) item->in_use = false;
            pool.put(item);
          }
        };
        if (seed == 1) {
          const base::BlockingScope blocking;
          use();
        } else {
          use();
        }
      }
    });
  }
}

}  // namespace
}  // namespace tern::container_test
