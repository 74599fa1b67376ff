#include "tern/gc/map.h"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "gc/collections/container_support.h"

namespace tern::container_test {
namespace {

struct Node {
  Map<int, Ptr<Node>> links;
};

struct Trie {
  Map<String, Trie> children;
};

static_assert(std::is_trivially_destructible_v<Node>);
static_assert(!std::is_trivially_destructible_v<Map<int, std::string>>);
static_assert(std::ranges::forward_range<Map<int, int>> && std::ranges::forward_range<const Map<int, int>>);

// Long probes and many tombstones.
struct FewHashes {
  size_t operator()(int key) const { return key % 5; }
};

template <typename Container>
std::map<int, int> contents_of(const Container& map) {
  std::map<int, int> contents;
  for (const auto& [key, value] : map) EXPECT_TRUE(contents.emplace(number_of(key), number_of(value)).second);
  return contents;
}

// Does the same random thing to `map` and to `model`.
template <typename Container>
void step(Dice& dice, int keys, Container& map, std::unordered_map<int, int>& model) {
  using V = typename Container::mapped_type;
  const int key = dice.below(keys);
  const int value = dice.below(1000);
  const auto real_key = element<typename Container::key_type>(key);
  const auto found = map.find(real_key);
  ASSERT_EQ(found != map.end(), model.contains(key));
  if (found != map.end()) {
    ASSERT_EQ(number_of(found->second), model[key]);
  }
  switch (value == 0 ? 7 + dice.below(5) : dice.below(7)) {
    case 0:
      map[real_key] = element<V>(value);
      model[key] = value;
      break;
    case 1:
      ASSERT_EQ(map.insert({real_key, element<V>(value)}).second, model.insert({key, value}).second);
      break;
    case 2:
      ASSERT_EQ(map.insert_or_assign(real_key, element<V>(value)).second, model.insert_or_assign(key, value).second);
      break;
    case 3:  // The argument is an element.
      if (map.empty()) break;
      model.emplace(key, number_of(map.begin()->second));
      ASSERT_EQ(number_of(map.emplace(real_key, map.begin()->second).first->second), model[key]);
      break;
    case 4:
      if (found != map.end()) map.erase(found);
      model.erase(key);
      break;
    case 7:
      map.rehash(dice.below(2) * key);
      break;
    case 8:
      ASSERT_TRUE(Container(map) == map);
      map = Container(map);
      break;
    case 9:
      ASSERT_EQ(erase_if(map, [](const auto& pair) { return number_of(pair.first) % 3 == 0; }),
                std::erase_if(model, [](const auto& pair) { return pair.first % 3 == 0; }));
      break;
    case 10:
      map.clear();
      model.clear();
      break;
    default:
      ASSERT_EQ(map.erase(real_key), model.erase(key));
  }
  ASSERT_EQ(map.size(), model.size());
}

template <typename Container>
class MapProperty : public testing::Test {};
using Maps = testing::Types<Map<int, int, FewHashes>, Map<String, Ptr<int>>, Map<std::string, Aligned>>;
TYPED_TEST_SUITE(MapProperty, Maps);

TYPED_TEST(MapProperty, MatchesUnorderedMapUnderConstantCollection) {
  const ConstantCollection collection;
  Dice dice(4);
  for (int round = 0; round < 12 || !collection.has_cycled(); ++round) {
    const Ptr<TypeParam> map = make<TypeParam>();
    std::unordered_map<int, int> model;
    for (int i = 1; i <= 5000; ++i) {
      ASSERT_NO_FATAL_FAILURE(step(dice, 2 << round % 12, *map, model));
      if (i % 500 == 0) {
        ASSERT_EQ(contents_of(*map), contents_of(model));
      }
    }
  }
}

TEST(Map, FindsTextWithoutAllocating) {
  Map<String, int> map{{"one", 1}, {"two", 2}};
  const uint64_t before = mem_stats().total_alloc;
  const std::string two = "two";
  for (int i = 0; i < 100000; ++i) {
    ++map["one"];
    ASSERT_EQ(map.at(two) + map.count(std::string_view("three")) + map.erase("four"), 2U);
  }
  EXPECT_LT(mem_stats().total_alloc - before, 100000U);
  EXPECT_EQ(map.at(String("one")), 100001);
  EXPECT_THROW(map.at("three"), std::out_of_range);

  Map<std::string, int> standard;
  standard[std::string_view("one")] = 1;
  EXPECT_TRUE(standard.contains(String("one")));
}

TEST(Map, OffersTheRestOfTheStandardInterface) {
  Map<int64_t, std::string> map{{1, "a"}, {2, "b"}, {1, "ignored"}};
  map.emplace(std::piecewise_construct, std::tuple(3), std::tuple(2, 'c'));
  map.emplace_hint(map.end(), std::pair(4, "d"));
  map.try_emplace(map.begin(), 5, 2, 'e');
  const std::map<int64_t, std::string> more{{5, "ignored"}, {6, "f"}};
  std::ranges::copy(more, std::inserter(map, map.end()));
  Map other(more.begin(), more.end());
  other[7] = "g";
  map.merge(other);
  EXPECT_EQ(other.size(), 2U);
  EXPECT_EQ(other.at(6), "f");
  const auto [first, last] = map.equal_range(2);
  map.erase(first, last);
  EXPECT_EQ(map, (Map<int64_t, std::string>{{1, "a"}, {3, "cc"}, {4, "d"}, {5, "ee"}, {6, "f"}, {7, "g"}}));
  EXPECT_NE(map, other);
  EXPECT_THROW(map.reserve(SIZE_MAX), std::length_error);
  EXPECT_THROW(map.reserve(map.max_size()), std::bad_alloc);
  EXPECT_EQ(map.erase(map.begin(), map.end()), map.end());
  EXPECT_TRUE(map.empty());
}

TEST(Map, HoldsMoveOnlyKeysAndValues) {
  Map<std::unique_ptr<int>, std::unique_ptr<int>> map;
  for (int i = 0; i < 100; ++i) map.insert({std::make_unique<int>(i), std::make_unique<int>(-i)});
  int sum = 0;
  for (const auto& [key, value] : map) sum += *key - *map.at(key);
  EXPECT_EQ(sum, 9900);
}

TEST(Map, TakesThePlaceOfOneOfItsOwnValues) {
  Trie trie;
  trie.children["a"].children["b"].children["c"];
  trie.children = trie.children["a"].children;
  trie.children = std::move(trie.children["b"].children);
  EXPECT_EQ(trie.children.begin()->first, "c");
}

TEST(Map, AThrowingCopyChangesNothingAndElementsAreDestroyedAtOnce) {
  const int before = Fragile::alive;
  {
    Map<int, Fragile> map;
    for (int key = 0; key < 60; ++key) {
      const std::map<int, int> contents = contents_of(map);
      fail_each_copy([&] { map.emplace(key, Fragile(key)); }, [&] { EXPECT_EQ(contents_of(map), contents); });
    }
    fail_each_copy([&] { EXPECT_EQ((Map<int, Fragile>(map)), map); }, [] {});
    map.erase(0);
    EXPECT_EQ(Fragile::alive - before, 59);
  }
  EXPECT_EQ(Fragile::alive, before);
}

TEST(Map, ReservedRoomKeepsReferencesValid) {
  for (const int count : {1, 8, 9, 14, 15, 896, 897}) {
    Map<int, int> map(count);
    const int* const first = &map[0];
    for (int key = 1; key < count; ++key) map[key] = key;
    EXPECT_EQ(first, &map[0]) << count;
  }
}

// If begin() searched from the first slot each time, this would run past the test's time limit.
TEST(Map, CanBeEmptiedFromItsBeginningWhileItIsAddedTo) {
  constexpr int kCount = 1'000'000;
  Map<int, int> map(4 * kCount);
  for (int key = 0; key < kCount; ++key) map[key] = 1;
  int taken = 0;
  for (; !map.empty(); map.erase(map.begin())) {
    taken += map.begin()->second;
    if (taken % 100'000 == 0) map[-taken] = 1;
  }
  EXPECT_EQ(taken, kCount + 10);
}

TEST(Map, AnElementsConstructorMayReadTheMap) {
  struct Ranked {
    explicit Ranked(const Map<int, Ranked>& map) : rank(std::ranges::distance(map.begin(), map.end())) {}
    ptrdiff_t rank;
  };
  for (int round = 0; round < 20; ++round) {
    Map<int, Ranked> map(1000);
    for (int key = 0; key < 10; ++key) EXPECT_EQ(map.try_emplace(key, map).first->second.rank, key);
  }
}

TEST(Map, ChurnAtASteadySizeDoesNotGrowIt) {
  Map<int, int> map;
  for (int key = 0; key < 200000; ++key) {
    map[key] = key;
    map.erase(key - 1300);
  }
  EXPECT_EQ(map.bucket_count(), 2048U);
}

TEST(Map, ErasedElementsAndCyclesAreCollected) {
  Watcher watcher;
  Node root;
  Watcher::apart([&] {
    for (int key = 0; key < 100; ++key) {
      const Ptr<Node> node = root.links[key] = watcher.make<Node>();
      node->links[0] = node;
    }
    for (int key = 0; key < 40; ++key) root.links.erase(key);
  });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 60);
  Watcher::apart([&] { root.links.clear(); });
  EXPECT_EQ(watcher.alive_after_a_cycle(), 0);
}

struct CountingEqual {
  static inline int calls = 0;
  bool operator()(uint64_t a, uint64_t b) const {
    ++calls;
    return a == b;
  }
};

TEST(Map, PatternedKeysDoNotCollide) {
  constexpr int kKeys = 7000;
  for (int shift = 0; shift <= 51; ++shift) {
    Map<uint64_t, int, Hash<uint64_t>, CountingEqual> map;
    CountingEqual::calls = 0;
    for (uint64_t i = 0; i < kKeys; ++i) map[i << shift] = 0;
    EXPECT_LT(CountingEqual::calls, kKeys / 4) << "shift " << shift;
  }
}

TEST(Hash, EveryBitAndTheLengthOfATextCount) {
  std::unordered_set<size_t> hashes;
  for (size_t size = 0; size <= 70; ++size) {
    std::string text(size, '\0');
    ASSERT_TRUE(hashes.insert(hash_bytes(text)).second);
    for (size_t bit = 0; bit < size * 8; ++bit) {
      text[bit / 8] = static_cast<char>(1 << bit % 8);
      ASSERT_TRUE(hashes.insert(hash_bytes(text)).second) << size << " " << bit;
      text[bit / 8] = 0;
    }
  }
}

TEST(HashDeathTest, DiffersBetweenProcesses) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // The child starts afresh, and inherits the parent's variable.
  const std::string own = std::to_string(hash_bytes("key"));
  setenv("TERN_TEST_FIRST_HASH", own.c_str(), /*replace=*/0);
  EXPECT_EXIT(_exit(own == getenv("TERN_TEST_FIRST_HASH") ? 1 : 0), testing::ExitedWithCode(0), "");
}

TEST(Map, AStringFindsItsKeyHoweverItWasMade) {
  const std::string text(200, 'x');
  Map<String, size_t> map;
  for (size_t size = 0; size < 100; ++size) map[String(size, 'x')] = size;
  for (size_t size = 0; size < 100; ++size) {
    const std::string_view part(text.data(), size);
    for (const String& key :
         {String(part), String(text).substr(7, size), String(part.substr(size / 2)) + part.substr(0, size / 2)}) {
      ASSERT_EQ(key.size(), size);
      ASSERT_EQ(map.at(key), size);
    }
    ASSERT_EQ(map.at(part), size);
  }
}

}  // namespace
}  // namespace tern::container_test
