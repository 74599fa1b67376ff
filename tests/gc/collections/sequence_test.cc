// Vector, std::vector<Ptr<T>>, Slice and String.
#include <array>
#include <list>
#include <numeric>
#include <optional>
#include <queue>
#include <ranges>
#include <span>
#include <sstream>
#include <unordered_set>
#include <variant>

#include "gc/collections/container_support.h"
#include "tern/gc/slice.h"
#include "tern/gc/vector.h"

namespace tern::container_test {
namespace {

struct Node {
  Vector<Ptr<Node>> children;
  std::vector<Ptr<Node>> peers;
  Slice<Ptr<Node>> window;
  Vector<Slice<Node>> slices;
  String name;
};

struct Tree {
  int value = 0;
  Vector<Tree> children;
  Vector<std::pair<String, Tree>> named;
  Vector<std::optional<Tree>> optional;
  Vector<std::array<Tree, 2>> pairs;
};

static_assert(std::is_trivially_destructible_v<Node>);
static_assert(std::is_trivially_destructible_v<Vector<Vector<std::pair<int, String>>>>);
static_assert(!std::is_trivially_destructible_v<Vector<std::string>>);
static_assert(std::ranges::contiguous_range<Vector<bool>> && std::ranges::contiguous_range<String>);
static_assert(std::ranges::view<Slice<int>> && std::ranges::borrowed_range<Slice<int>>);
static_assert(std::is_nothrow_move_constructible_v<std::vector<Ptr<Node>>>);
static_assert(!std::three_way_comparable<Vector<Aligned>>);

// Does the same random thing to `vector` and to `model`.
template <typename Container>
void step(Dice& dice, Container& vector, std::vector<int>& model) {
  using T = typename Container::value_type;
  const int number = dice.below(1000);
  const int at = dice.below(model.size() + 1);
  const int count = dice.below(model.size() - at + 1);
  const bool inside = at < std::ssize(model);
  const std::vector<int> part(model.begin() + at, model.begin() + at + count);
  switch (dice.below(model.size() > 600 ? 3 : 16)) {
    case 0:
      EXPECT_EQ(vector.erase(vector.begin() + at, vector.begin() + at + count), vector.begin() + at);
      model.erase(model.begin() + at, model.begin() + at + count);
      break;
    case 1:
      vector.assign(vector.begin() + at, vector.begin() + at + count);
      model = part;
      break;
    case 2:
      EXPECT_EQ(erase_if(vector, [](const T& value) { return number_of(value) % 7 == 0; }),
                std::erase_if(model, [](int value) { return value % 7 == 0; }));
      break;
    case 3:
      vector.insert(vector.begin() + at, element<T>(number));
      model.insert(model.begin() + at, number);
      break;
    case 4:
      vector.insert(vector.begin() + count, vector.begin() + at, vector.begin() + at + count);
      model.insert(model.begin() + count, part.begin(), part.end());
      break;
    case 5:
      if (!inside) break;
      vector.insert(vector.begin() + count, number % 9, vector[at]);
      model.insert(model.begin() + count, number % 9, model[at]);
      break;
    case 6:
      if (!inside) break;
      vector.shrink_to_fit();
      vector.emplace(vector.begin() + count, vector[at]);
      model.emplace(model.begin() + count, model[at]);
      break;
    case 7:
      vector.resize(number / 4, element<T>(number));
      model.resize(number / 4, number);
      break;
    case 8:
      std::ranges::sort(vector, {}, [](const T& value) { return number_of(value); });
      std::ranges::sort(model);
      break;
    case 9:
      vector = Container(vector);
      vector.reserve(number);
      EXPECT_GE(vector.capacity(), size_t(number));
      break;
    case 10:
      if (!inside) break;
      vector.erase(vector.begin() + at);
      model.erase(model.begin() + at);
      break;
    case 11:
      if (!inside) break;
      vector.pop_back();
      model.pop_back();
      break;
    default:
      for (int i = 0; i < number % 20; ++i) {
        vector.push_back(element<T>(number + i));
        model.push_back(number + i);
      }
  }
}

template <typename Container>
class VectorProperty : public testing::Test {};
using Vectors = testing::Types<Vector<int>, std::vector<Ptr<int>>, Vector<std::string>, Vector<Aligned>>;
TYPED_TEST_SUITE(VectorProperty, Vectors);

TYPED_TEST(VectorProperty, MatchesStdVectorUnderConstantCollection) {
  const ConstantCollection collection;
  const Ptr<TypeParam> vector = make<TypeParam>();
  std::vector<int> model;
  Dice dice(1);
  for (int i = 0; i < 3000 || !collection.has_cycled(); ++i) {
    step(dice, *vector, model);
    ASSERT_EQ(numbers_of(*vector), model) << "step " << i;
  }
}

TEST(Vector, AThrowingCopyChangesNothing) {
  Vector<Fragile> vector(5, Fragile(7));
  const std::list<Fragile> more(40, Fragile(8));
  std::vector<int> before;
  const auto unchanged = [&] { EXPECT_EQ(numbers_of(vector), before); };
  const auto attempt = [&](auto change) {
    vector.resize(vector.capacity());
    before = numbers_of(vector);
    fail_each_copy(change, unchanged);
  };
  attempt([&] { vector.push_back(vector[0]); });
  attempt([&] { vector.reserve(vector.capacity() + 1); });
  attempt([&] { vector.resize(vector.size() + 3, vector[0]); });
  attempt([&] { vector.append_range(more); });
  attempt([&] { EXPECT_EQ(Vector<Fragile>(vector), vector); });
}

TEST(Vector, DestroysElementsAtOnce) {
  const int before = Fragile::alive;
  {
    Vector<Fragile> vector(100);
    vector.erase(vector.begin(), vector.begin() + 10);
    vector.pop_back();
    EXPECT_EQ(Fragile::alive - before, 89);
  }
  EXPECT_EQ(Fragile::alive, before);
}

TEST(Vector, HoldsMoveOnlyElements) {
  Vector<std::unique_ptr<int>> vector;
  for (int i = 0; i < 100; ++i) vector.insert(vector.begin(), std::make_unique<int>(i));
  vector.erase(vector.begin());
  const Vector<std::unique_ptr<int>> moved = std::move(vector);
  EXPECT_EQ(*moved.front(), 98);
  EXPECT_EQ(*moved.back(), 0);
}

TEST(Vector, TakesThePlaceOfOneOfItsOwnElements) {
  Tree tree;
  tree.children.emplace_back().children.emplace_back().children.resize(3);
  tree.children = tree.children[0].children;
  ASSERT_EQ(tree.children.size(), 1U);
  tree.children = std::move(tree.children[0].children);
  EXPECT_EQ(tree.children.size(), 3U);
}

TEST(Vector, TakesAnyRange) {
  std::istringstream text("1 2 3");
  Vector vector(std::istream_iterator<int>(text), std::istream_iterator<int>{});
  vector.insert_range(vector.begin() + 1, std::views::iota(7, 9));
  vector.append_range(vector);
  EXPECT_EQ(vector, (Vector{1, 7, 8, 2, 3, 1, 7, 8, 2, 3}));
  EXPECT_EQ(erase(vector, vector[0]), 2U);
  vector.assign(2, vector[1]);
  EXPECT_EQ(std::span<const int>(vector).back(), 8);
  EXPECT_LT(vector, (Vector{8, 9}));
  EXPECT_EQ(*vector.rbegin(), *--vector.cend());
}

TEST(Vector, RefusesImpossibleSizesAndIndices) {
  Vector<int64_t> vector{1};
  EXPECT_THROW(vector.reserve(SIZE_MAX / 4), std::length_error);
  EXPECT_THROW(vector.insert(vector.end(), SIZE_MAX, 0), std::length_error);
  EXPECT_THROW(vector.resize(vector.max_size()), std::bad_alloc);
  EXPECT_THROW(vector.at(1), std::out_of_range);
  EXPECT_EQ(vector, Vector<int64_t>{1});
}

TEST(Vector, VacatedSlotsHoldNothing) {
  Watcher watcher;
  Vector<std::variant<int, Ptr<int>>> vector;
  Watcher::apart([&] {
    for (int i = 0; i < 100; ++i) vector.emplace_back(watcher.make<int>(i));
    vector.erase(vector.begin(), vector.begin() + 20);
    vector.resize(51);
    vector.pop_back();
  });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 50);
  vector.clear();
  EXPECT_EQ(watcher.alive_after_a_cycle(), 0);
}

TEST(Sequences, CyclesThroughThemAreCollected) {
  Watcher watcher;
  Watcher::apart([&] {
    const Ptr<Node> node = watcher.make<Node>();
    node->children.push_back(node);
    node->peers.push_back(node);
    node->window = {node};
  });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 0);
}

TEST(StdVectorOfPtr, WorksWithTheStandardLibrary) {
  const Ptr<int> one = make<int>(1);
  std::vector<Ptr<int>> vector({one, nullptr, one}, std::allocator<Ptr<int>>());
  std::vector copy(vector.begin(), vector.end());
  EXPECT_TRUE(copy == vector && copy <= vector);
  EXPECT_EQ(std::erase(copy, nullptr), 1U);
  std::swap(copy, vector);
  fill_n(back_inserter(vector), 2, make<int>(5));
  EXPECT_EQ(numbers_of(vector), (std::vector{1, 1, 5, 5}));

  const auto by_value = [](const Ptr<int>& a, const Ptr<int>& b) { return *a < *b; };
  std::priority_queue<Ptr<int>, std::vector<Ptr<int>>, decltype(by_value)> queue(vector.begin(), vector.end());
  queue.push(make<int>(9));
  EXPECT_EQ(*queue.top(), 9);

  const Vector<Ptr<int>> ours = vector;
  vector = {};
  vector = ours;
  EXPECT_EQ(vector.size(), 4U);
}

TEST(Slice, MatchesStdSpanUnderConstantCollection) {
  const ConstantCollection collection;
  Dice dice(2);
  for (int round = 0; round < 200 || !collection.has_cycled(); ++round) {
    std::vector<int> backing(dice.below(300));
    Slice<Ptr<int>> slice(backing.size());
    for (std::span<int> model(backing); !model.empty();) {
      for (size_t i = 0; i < model.size(); ++i) slice[i] = make<int>(model[i] = dice.below(1000));
      const int from = dice.below(model.size() / 4 + 1);
      const int count = dice.below(model.size() - from);
      model = model.subspan(from, count);
      slice = slice.sub(from, from + count);
      if (count % 3 == 0) slice = slice.clone();
      ASSERT_EQ(numbers_of(slice), numbers_of(model));
    }
  }
}

TEST(Slice, WindowsShareAndClonesDoNot) {
  const Slice whole{1, 2, 3, 4};
  const Slice<const int> tail = whole.last(2);
  const Slice<int> clone = tail.clone();
  whole.sub(1)[1] = 9;
  EXPECT_EQ(numbers_of(tail), (std::vector{9, 4}));
  EXPECT_EQ(clone, (Slice{3, 4}));
  EXPECT_LT(whole.first(2), clone);
  EXPECT_EQ(Slice<double>(3), Slice<double>(3, 0.0));
  EXPECT_EQ(Slice<std::string>(2).back(), "");
}

TEST(Slice, RefusesImpossibleSizesAndWindows) {
  const Slice<int> slice(4);
  EXPECT_THROW((void)slice.sub(0, 5), std::out_of_range);
  EXPECT_THROW((void)slice.sub(3, 2), std::out_of_range);
  EXPECT_THROW((void)slice.last(5), std::out_of_range);
  EXPECT_TRUE(slice.sub(4).empty());
  EXPECT_THROW(Slice<int>(SIZE_MAX / 2), std::length_error);
}

TEST(Slice, ElementsAreDestroyedOnceTheLastWindowGoes) {
  collect();
  const int before = Fragile::alive;
  Slice<Fragile> window;
  Watcher::apart([&] {
    const Fragile original(3);
    Fragile::fuse = 5;
    EXPECT_THROW(Slice<Fragile>(10, original), std::runtime_error);
    window = Slice<Fragile>(100, original).sub(99);
  });
  collect();
  EXPECT_EQ(Fragile::alive - before, 100);
  Watcher::apart([&] { window = {}; });
  collect();
  EXPECT_EQ(Fragile::alive, before);
}

TEST(String, MatchesStdStringUnderConstantCollection) {
  const ConstantCollection collection;
  Dice dice(3);
  Vector<String> strings(8);
  std::vector<std::string> models(8);
  for (int i = 0; i < 20000 || !collection.has_cycled(); ++i) {
    const int a = dice.below(8);
    const int b = dice.below(8);
    const int from = dice.below(models[b].size() + 1);
    const int count = dice.below(100);
    const char letter = "ab\0\xff"[dice.below(4)];
    if (dice.below(2) == 0) {
      strings[a] = strings[b].substr(from, count);
      models[a] = models[b].substr(from, count);
    } else {
      strings[a] = strings[b].substr(from) + letter + strings[a].substr(0, count) + "b";
      models[a] = models[b].substr(from) + letter + models[a].substr(0, count) + "b";
    }
    ASSERT_EQ(strings[a].str(), models[a]);
    ASSERT_EQ(strings[a] <=> strings[b], models[a] <=> models[b]);
    ASSERT_EQ(strings[a].find(strings[b]), models[a].find(models[b]));
    ASSERT_EQ(strings[a].rfind(letter, from), models[a].rfind(letter, from));
    ASSERT_EQ(std::hash<String>{}(strings[a]), std::hash<std::string>{}(models[a]));
  }
}

TEST(String, MixesWithOtherText) {
  const String text("hello");
  const std::string standard = "hello";
  EXPECT_TRUE(text == "hello" && "hello" == text && text == standard && standard == text && text.view() == text);
  EXPECT_TRUE("a" < text && text < std::string("z") && text != String());
  EXPECT_EQ(standard + text + '!' + std::string_view("?"), "hellohello!?");
  EXPECT_TRUE(text.starts_with("he") && text.ends_with('o') && text.contains("ll"));
  EXPECT_EQ(String(3, 'x'), "xxx");
  EXPECT_EQ(std::string(text.rbegin(), text.rend()), "olleh");
  EXPECT_EQ((std::ostringstream() << text).str(), "hello");
  EXPECT_TRUE(std::unordered_set<String>{text}.contains(text.clone()));
  EXPECT_THROW((void)text.substr(6), std::out_of_range);
  EXPECT_THROW(String(SIZE_MAX, 'x'), std::length_error);
}

TEST(String, ASubstringHoldsTheWholeAndACloneDoesNot) {
  Watcher watcher;
  String part;
  Watcher::apart([&] {
    const String whole(4096, 'x');
    watcher.watch(whole.data());
    part = whole.substr(4095);
  });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 1);
  Watcher::apart([&] { part = part.clone(); });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 0);
  EXPECT_EQ(part, "x");
}

}  // namespace
}  // namespace tern::container_test
