// Built with _GLIBCXX_ASSERTIONS, which checks Tern's containers as it does the standard's.
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "tern/tern.h"

namespace tern {
namespace {

// A type of this file's own, so that the linker cannot take an unchecked copy of a member from the runtime.
enum Item { one = 1, two, three };

class BoundsDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

#define EXPECT_STOP(statement, report) EXPECT_EXIT(statement, testing::ExitedWithCode(2), report)

TEST_F(BoundsDeathTest, AnIndexPastTheEndIsReportedWithTheSize) {
  Vector<Item> vector{one, two, three};
  vector.reserve(100);
  EXPECT_STOP(vector[3], "index 3 is out of range for a size of 3");
  EXPECT_STOP(std::as_const(vector)[-1], "index -1 is out of range for a size of 3");
  EXPECT_STOP(Slice<Item>(10).first(4)[7], "index 7 is out of range for a size of 4");
  EXPECT_STOP(String("text")[4], "index 4 is out of range for a size of 4");
  EXPECT_STOP(std::vector<Ptr<Item>>(2)[5], "index 5 is out of range for a size of 2");
}

TEST_F(BoundsDeathTest, TheReportNamesTheLine) {
  const std::string place = "bounds_test.cc:" + std::to_string(__LINE__ + 1) + ": ";
  EXPECT_STOP(Vector<Item>().pop_back(), place);
}

TEST_F(BoundsDeathTest, AnEmptyContainerHasNoEnds) {
  Vector<Item> vector;
  EXPECT_STOP(vector.front(), "front\\(\\) of an empty container");
  EXPECT_STOP(vector.back(), "back\\(\\) of an empty container");
  EXPECT_STOP(vector.pop_back(), "pop_back\\(\\) of an empty container");
  EXPECT_STOP(std::as_const(vector).front(), "front\\(\\) of an empty container");
  EXPECT_STOP(Slice<Item>().front(), "front\\(\\) of an empty container");
  EXPECT_STOP(String().back(), "back\\(\\) of an empty container");
}

TEST_F(BoundsDeathTest, APositionMustLieInTheVector) {
  Vector<Item> vector{one, two, three};
  vector.reserve(100);
  const auto end = vector.end();
  EXPECT_STOP(vector.erase(end), "erase: index 3 is out of range for a size of 3");
  EXPECT_STOP(vector.erase(end - 1, end + 1), "erase: index 4 is out of range for a size of 3");
  EXPECT_STOP(vector.erase(end - 1, end - 2), "erase: the range from index 2 to 1 runs backwards");
  EXPECT_STOP(vector.insert(end + 1, one), "insert: index 4 is out of range for a size of 3");
  EXPECT_STOP(vector.insert(end + 2, 2, one), "insert: index 5 is out of range for a size of 3");
  EXPECT_STOP(vector.insert(end + 3, {one}), "insert: index 6 is out of range for a size of 3");
  vector.reserve(10'000);
  EXPECT_STOP(vector.emplace(end, one), "insert: index -?[0-9]+ is out of range for a size of 3");
}

TEST_F(BoundsDeathTest, AMapsIteratorMustBeAtOneOfItsElements) {
  Map<Item, int> map{{one, 1}, {two, 2}};
  Map<Item, int> other = map;
  EXPECT_STOP(*map.find(three), "a Map's iterator was used at end\\(\\)");
  EXPECT_STOP(map.find(three)->second = 3, "a Map's iterator was used at end\\(\\)");
  EXPECT_STOP(++map.end(), "a Map's iterator was used at end\\(\\)");
  EXPECT_STOP(map.erase(map.end()), "a Map's iterator was used at end\\(\\)");
  EXPECT_STOP(map.erase(other.begin()), "belongs to another Map, or to this one before it grew");
  const auto erased = map.find(one);
  map.erase(erased);
  EXPECT_STOP(*erased, "after its element was erased");
  EXPECT_STOP(map.erase(erased), "after its element was erased");
}

TEST(Bounds, TheFirstAndLastValidPositionsPass) {
  Vector<Item> vector;
  vector.erase(vector.begin(), vector.end());
  vector.insert(vector.end(), {two, two});
  vector.insert(vector.begin(), one);
  vector.insert(vector.end(), three);
  vector.erase(vector.end(), vector.end());
  vector.erase(vector.end() - 2);
  EXPECT_EQ(vector, (Vector<Item>{vector.front(), two, vector.back()}));
  EXPECT_EQ(vector[2], three);

  Map<Item, int> map{{one, 1}, {two, 2}, {three, 3}};
  map.erase(map.find(two));
  EXPECT_EQ(map.begin()->second + std::next(map.begin())->second, 4);
  EXPECT_EQ(map.erase(map.begin(), map.end()), map.end());
  EXPECT_TRUE(map.empty());
}

}  // namespace
}  // namespace tern
