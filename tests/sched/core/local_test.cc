// What each goroutine has to itself: Local values and Labels.
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "sched/support.h"
#include "tern/sched/internal/profiling.h"

namespace tern::test {
namespace {

constinit Local<std::string> request_id(inherited);

// Calls a function when it is destroyed.
struct Farewell {
  ~Farewell() {
    if (say) say();
  }
  std::function<void()> say;
};

TEST(Local, EachGoroutineAndThreadHasItsOwnWhereverItRuns) {
  const Procs procs(4);
  const Local<int> number;
  const auto work = [&](int mine) {
    EXPECT_EQ(number.get(), nullptr);
    EXPECT_EQ(*number, 0);
    const int* const address = &(*number = mine);
    for (int round = 0; round < 50; ++round) {
      round % 10 == 0 ? sleep(10us) : yield();
      EXPECT_EQ(number.get(), address);
      EXPECT_EQ(blocking([&] { return *number; }), mine);
    }
  };
  work(-1);
  {
    WaitGroup group;
    for (int i = 1; i <= 200; ++i) group.go(work, i);
    const std::jthread thread(work, -2);
  }
  EXPECT_EQ(*number, -1);
}

TEST(Local, AnInheritedValueIsCopiedAtGoAndPassedOn) {
  on_both([] {
    const Chan<Unit> gate(0);
    ErrGroup group;
    *request_id = "before";
    group.go([=] {
      gate.recv();
      EXPECT_EQ(*request_id, "before");
      request_id->append(", child");
      WaitGroup().go([] { EXPECT_EQ(*request_id, "before, child"); });
    });
    *request_id = "after";
    gate.close();
    group.wait();
    EXPECT_EQ(*request_id, "after");
    request_id.reset();
    WaitGroup().go([] { EXPECT_EQ(request_id.get(), nullptr); });
  });
}

TEST(Local, ACallbackInheritsNothingFromWhoeverSetsItOff) {
  run([] {
    *request_id = "the canceller's";
    const Chan<bool> has_value(1);
    const Context context = Context().with_cancel();
    context.on_cancel([=] { has_value.send(request_id.get() != nullptr); });
    context.cancel();
    EXPECT_FALSE(*has_value.recv());
  });
}

TEST(Local, AGoroutineMayDeclineItsInheritance) {
  run([] {
    *request_id = "the first request's";
    const Labels labels({{"route", "/cart"}});
    WaitGroup().go({.inherits = false}, [] {
      EXPECT_EQ(request_id.get(), nullptr);
      std::array<char, sched::kMaxLabelText> buffer;
      EXPECT_EQ(sched::running_labels(buffer), "");
    });
    WaitGroup().go({.name = "heir"}, [] { EXPECT_EQ(*request_id, "the first request's"); });
  });
}

TEST(Local, ACopyThatThrowsStartsNothingAndLeaksNothing) {
  struct Uncopyable {
    Uncopyable() = default;
    Uncopyable(const Uncopyable& /*other*/) { throw std::length_error("no copy"); }
  };
  const auto token = std::make_shared<int>();
  run([&] {
    const Local<Uncopyable> older(inherited);
    const Local<std::shared_ptr<int>> newer(inherited);
    older.emplace();
    newer.emplace(token);
    WaitGroup group;
    EXPECT_THROW(group.go([] { ADD_FAILURE(); }), std::length_error);
    EXPECT_EQ(token.use_count(), 2);
  });
  EXPECT_EQ(token.use_count(), 1);
}

TEST(Local, ValuesDieOnTheirOwnerNewestFirstAndMayWait) {
  const Local<Farewell> first;
  const Local<Farewell> second;
  const Local<Farewell> late;
  std::string order;
  const auto work = [&] {
    const auto say = [&order, id = goroutine_id()](char name) {
      sleep(100us);
      EXPECT_EQ(goroutine_id(), id);
      order += name;
    };
    first->say = [=] { say('1'); };
    second->say = [&, say] {
      say('2');
      EXPECT_NE(second.get(), nullptr);
      second.reset();
      late->say = [=] { say('L'); };
    };
  };
  WaitGroup().go(work);
  EXPECT_EQ(order, "2L1");
  std::thread(work).join();
  EXPECT_EQ(order, "2L12L1");
}

TEST(Local, AThreadLocalsDestructorMayUseOneAfterTheOthersAreGone) {
  const auto token = std::make_shared<int>();
  const Local<std::shared_ptr<int>> held;
  std::thread([&] {
    thread_local const Farewell last{[&] { held.emplace(token); }};
    held.emplace(token);
  }).join();
  EXPECT_EQ(token.use_count(), 1);
}

TEST(Local, EmplaceMayReadTheValueThatItReplaces) {
  struct alignas(128) Wide {  // mimalloc 2.0.9 itself gets 256 wrong.
    explicit Wide(std::string from) : text(std::move(from)) {}
    std::string text;
  };
  const Local<Wide> wide;
  const Wide& old = wide.emplace(std::string(100, 'x'));
  EXPECT_EQ(wide.emplace(old.text).text, std::string(100, 'x'));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(wide.get()) % 128, 0);
  wide.reset();
  EXPECT_EQ(wide.get(), nullptr);
}

TEST(Local, OneAtTheAddressOfADeadOneStartsAfresh) {
  std::optional<Local<int>> local(std::in_place);
  run([&] {
    **local = 1;
    WaitGroup().go([&] { local.emplace(); });
    EXPECT_EQ(**local, 0);
  });
}

TEST(Local, HoldsItsPtrsUntilTheLastHeirEnds) {
  const auto token = std::make_shared<int>();
  const auto live = [&] { return token.use_count() - 1; };
  constexpr int kObjects = 100;
  const Local<Ptr<std::shared_ptr<int>>> held(inherited);
  const Chan<Unit> gate(0);
  WaitGroup heirs;
  for (int i = 0; i < kObjects; ++i) {
    WaitGroup().go([&] {
      *held = make<std::shared_ptr<int>>(token);
      heirs.go([=] { gate.recv(); });
    });
  }
  collect();
  collect();
  EXPECT_EQ(live(), kObjects);
  gate.close();
  heirs.wait();
  // A stale word may keep a few.
  EXPECT_TRUE(eventually([&] { return collect(), live() < kObjects / 10; }));
}

using LabelMap = std::map<std::string, std::string>;

LabelMap decoded(std::string_view text) {
  LabelMap labels;
  for (const auto& [key, value] : sched::decode_labels(text)) EXPECT_TRUE(labels.emplace(key, value).second) << key;
  return labels;
}

LabelMap own_labels() {
  std::array<char, sched::kMaxLabelText> buffer;
  return decoded(sched::running_labels(buffer));
}

TEST(Labels, NestAndAreInheritedForLife) {
  on_both([] {
    const Chan<Unit> gate(0);
    WaitGroup group;
    {
      const Labels outer({{"route", "/cart"}});
      {
        const Labels inner({{"route", std::string("/pay")}, {"tenant", "a"}});
        group.go([=] {
          gate.recv();
          EXPECT_EQ(own_labels(), (LabelMap{{"route", "/pay"}, {"tenant", "a"}}));
        });
      }
      EXPECT_EQ(own_labels(), (LabelMap{{"route", "/cart"}}));
    }
    EXPECT_EQ(own_labels(), LabelMap());
    gate.close();
  });
}

TEST(Labels, AgreeWithAModelWhenScopesEndInAnyOrder) {
  std::mt19937 random(1);
  std::vector<std::pair<std::unique_ptr<Labels>, LabelMap>> scopes;
  for (int step = 0; step < 2000; ++step) {
    if (random() % 8 >= scopes.size()) {
      LabelMap added;
      for (size_t i = random() % 4; i > 0; --i) {
        added[std::string(random() % 5, 'k')] = std::string(random() % 150, static_cast<char>(random()));
      }
      std::vector<Labels::Label> list;
      for (const auto& [key, value] : added) list.push_back({key, value});
      scopes.emplace_back(std::make_unique<Labels>(list), added);
    } else {
      scopes.erase(scopes.begin() + static_cast<ptrdiff_t>(random() % scopes.size()));
    }
    LabelMap expected;
    for (const auto& scope : scopes) {
      for (const auto& [key, value] : scope.second) expected[key] = value;
    }
    ASSERT_EQ(own_labels(), expected) << step;
  }
}

TEST(Labels, AreCutBetweenCharactersAndLeftOutWhole) {
  const std::string full(255, 'x');
  const std::string split = std::string(254, 'x') + "é";
  const Labels labels({{"a", split}, {"b", full + "y"}, {"c", full}, {"d", full}, {"e", "fits"}});
  EXPECT_EQ(own_labels(), (LabelMap{{"a", full.substr(1)}, {"b", full}, {"c", full}, {"e", "fits"}}));
}

TEST(Labels, AProfileNeverSeesATextThatIsBeingReplaced) {
  const Loops loops(4, [](int /*index*/) {
    for (char letter = 'a'; letter <= 'z'; ++letter) {
      const std::string text(100, letter);
      const Labels labels({{text, text}});
      WaitGroup().go([] { yield(); });
    }
  });
  int seen = 0;
  ASSERT_TRUE(eventually([&] {
    visit_goroutines([&](const sched::GoroutineInfo& goroutine) {
      for (const auto& [key, value] : sched::decode_labels(goroutine.labels)) {
        EXPECT_EQ(key, value);
        EXPECT_EQ(key, std::string(100, key.at(0)));
        ++seen;
      }
    });
    return seen > 300;
  }));
}

}  // namespace
}  // namespace tern::test
