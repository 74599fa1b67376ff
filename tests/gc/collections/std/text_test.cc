// Containers of strings and Ptrs have no destructor, and their text is freed all the same: once, and not too soon.
#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "helpers/collector.h"
#include "tern/base/empty_function.h"
#include "tern/tern.h"

namespace {

// No other block has this size, so these are the strings' own.
constexpr size_t kLength = 1234;
std::atomic<long> texts = 0;

}  // namespace

// NOLINTBEGIN(misc-new-delete-overloads,readability-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(size_t size) {
  auto* const block = static_cast<size_t*>(std::malloc(size + alignof(std::max_align_t)));
  if ((*block = size) == kLength + 1) ++texts;
  return block + alignof(std::max_align_t) / sizeof(size_t);
}
// A preloaded allocator has its own of this, whose blocks would come to the operators below.
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return operator new(size); }
[[gnu::noinline]] void operator delete(void* room) noexcept {
  if (room == nullptr) return;
  size_t* const block = static_cast<size_t*>(room) - alignof(std::max_align_t) / sizeof(size_t);
  if (*block == kLength + 1) --texts;
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* room, size_t /*size*/) noexcept { operator delete(room); }
// NOLINTEND(misc-new-delete-overloads,readability-inconsistent-declaration-parameter-name)

namespace tern::test {
namespace {

std::string long_text(char letter = 'x') { return std::string(kLength, letter); }

using Value = std::variant<double, std::string, Ptr<Box>>;
using Nested = std::tuple<std::optional<std::string>, std::array<Value, 2>, Ptr<Box>>;

static_assert(std::is_trivially_destructible_v<std::unordered_map<std::string, Value>>);
static_assert(std::is_trivially_destructible_v<std::map<std::string, std::vector<Nested>>>);
static_assert(!std::is_trivially_destructible_v<std::vector<std::pair<std::vector<int>, Ptr<Box>>>>);

template <typename Container>
class TextIn : public testing::Test {};
using Containers = testing::Types<std::vector<Value>, std::deque<Value>, std::list<Value>, std::forward_list<Value>,
                                  std::map<std::string, Value>, std::unordered_multimap<std::string, Value>>;
TYPED_TEST_SUITE(TextIn, Containers);

// Returns how many long strings it has added.
template <typename Container>
long add(Container& container, int number) {
  const Value value = number % 3 == 0 ? Value(long_text()) : number % 3 == 1 ? Value("short") : Value(make<Box>());
  if constexpr (requires { container.emplace(std::string(), value)->second; } || requires { container[""]; }) {
    container.emplace(long_text().replace(0, 8, std::to_string(10'000'000 + number)), value);
    return number % 3 == 0 ? 2 : 1;
  } else {
    if constexpr (requires { container.push_back(value); }) {
      container.push_back(value);
    } else {
      container.push_front(value);
    }
    return number % 3 == 0 ? 1 : 0;
  }
}

TYPED_TEST(TextIn, LastsAsLongAsTheContainerAndIsFreedOnce) {
  static std::optional<Ptr<TypeParam>> kept;
  for (const int count : {1, 40, 5000}) {
    long expected = 0;
    without_a_trace([&] {
      kept = make<TypeParam>();
      for (int i = 0; i < count; ++i) add(**kept, i);
      (*kept)->clear();  // Which leaves spare blocks, and room in others.
      EXPECT_EQ(texts, 0);
      for (int i = 0; i < count / 2 + 1; ++i) expected += add(**kept, i);
      TypeParam local = **kept;
      keep_alive(local);
    });
    gc::testing::collect_minor();
    collect();
    EXPECT_EQ(texts, expected);
    *kept = nullptr;
    collect_thoroughly();
    EXPECT_EQ(texts, 0);
  }
  EXPECT_EQ(mem_stats().destructors_run, 0U);
}

TEST(Text, IsFreedFromAnyDepthOfAnElementAndThroughCycles) {
  struct Node {
    std::map<int, std::vector<Nested>> parts;
    std::unordered_map<std::string, Ptr<Node>> peers;
  };
  without_a_trace([] {
    const Ptr<Node> node = make<Node>();
    node->peers[long_text()] = node;
    node->parts[1].push_back({long_text(), {Value(1.5), Value(long_text())}, nullptr});
    node->parts[1].emplace_back();
    EXPECT_EQ(texts, 3);
  });
  collect();
  EXPECT_EQ(texts, 0);
}

TEST(Text, ThatAnElementOnlyRefersToIsLeftAlone) {
  const std::string other = long_text();
  without_a_trace([&] {
    std::list<std::tuple<const std::string&, std::string, Ptr<Box>>> local;
    local.emplace_back(other, other, nullptr);
  });
  collect();
  EXPECT_EQ(texts, 1);
}

TEST(Text, OfAnElementWhoseConstructorThrewIsNotFreedAgain) {
  struct Throws {
    operator std::string() const { throw std::runtime_error("no"); }
  };
  const auto fail_in = [](auto container) {
    for (int i = 0; i < 3; ++i) {
      EXPECT_THROW(container.emplace_back(long_text(), Throws()), std::runtime_error);
      container.emplace_back();
      container.pop_back();
    }
    EXPECT_THROW(container.emplace_back(long_text(), Throws()), std::runtime_error);
  };
  using Pair = std::pair<std::string, std::string>;
  without_a_trace([&] {
    fail_in(std::vector<Pair, Allocator<Pair>>());
    fail_in(std::deque<Pair, Allocator<Pair>>());
    fail_in(std::list<Pair, Allocator<Pair>>());
  });
  collect();
  EXPECT_EQ(texts, 0);
}

TEST(Text, IsWholeWhileItsOwnersDestructorRuns) {
  static std::atomic<bool> was_whole = false;
  struct Owner {
    ~Owner() {
      collect();
      was_whole = texts == 1 && names.begin()->first == long_text();
    }
    std::map<std::string, Ptr<Box>> names{{long_text(), nullptr}};
  };
  without_a_trace([] { make<Owner>(); });
  collect();
  EXPECT_TRUE(eventually([] { return was_whole.load(); }));
  EXPECT_TRUE(eventually([] { return collect(), texts == 0; }));
}

TEST(Text, InDroppedContainersTakesBoundedMemory) {
  long most = 0;
  for (int i = 0; i < (base::is_sanitized() ? 50'000 : 1'000'000); ++i) {
    std::vector<Value> local{long_text()};
    most = std::max(most, texts.load());
  }
  EXPECT_LT(most * kLength, base::is_sanitized() ? 64 * kMiB : 48 * kMiB);
}

TEST(EmptyFunction, IsToldFromOneThatDoesSomething) {
  // As an optimiser would make them, whatever this build's flags are.
  alignas(16) static constexpr uint8_t kCode[] = {0xf3, 0x0f, 0x1e, 0xfa, 0xc3, 0xe9, 0xf6, 0xff, 0xff,
                                                  0xff, 0xe9, 0xfb, 0xff, 0xff, 0xff, 0xf3, 0xa4, 0xc3};
  const auto is_empty_at = [](size_t offset) {
    return base::is_empty_function(reinterpret_cast<void (*)(void*)>(const_cast<uint8_t*>(kCode + offset)));
  };
  EXPECT_TRUE(is_empty_at(0));
  EXPECT_TRUE(is_empty_at(5)) << "a jump to that";
  EXPECT_FALSE(is_empty_at(10)) << "an endless loop";
  EXPECT_FALSE(is_empty_at(15)) << "a copy";
}

#ifdef __OPTIMIZE__
TEST(Destructor, ThatIsOnlyThereToBeVirtualCostsNoCycle) {
  if (base::is_sanitized() || gc::kChecked) GTEST_SKIP() << "instrumented code is not empty";
  struct Shape {
    virtual ~Shape() = default;
    Ptr<Shape> next;
  };
  Hidden shape;
  without_a_trace([&] { shape = Hidden(make<Shape>().get()); });
  collect();
  EXPECT_FALSE(shape.is_allocated());
}
#endif

}  // namespace
}  // namespace tern::test
