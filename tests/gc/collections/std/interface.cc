// What compiles with a plain standard container compiles with a managed one, without warnings, and means the same.
//
// It is built in debug mode too, and so does without GoogleTest. gdb_test.py prints the containers of `show`.
#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <queue>
#include <ranges>
#include <stack>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>

#include "tern/base/fatal.h"
#include "tern/tern.h"

namespace {

using std::pair;
using tern::Allocator;
using tern::make;
using tern::Ptr;
using P = Ptr<int>;

struct Edge {
  Ptr<Edge> to;
  float weight;
};

// Which containers are managed. Only those of debug mode need a destructor for such elements.

template <typename... T>
constexpr bool kAllManaged = (tern::gc::Manages<std::allocator<T>, T> && ...);
static_assert(kAllManaged<P, pair<const int, P>, std::tuple<int, std::optional<const P>>, std::array<P, 2>,
                          std::variant<double, std::vector<P>>, pair<int, P[2]>, std::vector<Edge, Allocator<Edge>>,
                          tern::Weak<int>, tern::Function<void()>, tern::Vector<int>, tern::Slice<int>, tern::String,
                          tern::Map<int, int>, tern::Chan<int>, tern::Context, tern::Result<P>, tern::SelectCase>);
static_assert(!kAllManaged<Edge> && !kAllManaged<P*> && !kAllManaged<std::function<void(P)>> && !kAllManaged<int>);

#ifndef _GLIBCXX_DEBUG
static_assert(std::is_trivially_destructible_v<
              std::tuple<std::vector<std::variant<double, P>>, std::queue<P>, std::list<Edge, Allocator<Edge>>,
                         std::forward_list<tern::Function<void(std::string)>>, std::map<int, std::vector<P>>,
                         std::multiset<P>, std::unordered_map<tern::String, std::set<tern::Weak<std::string>>>>>);
static_assert(sizeof(std::vector<pair<int, P>>) == sizeof(std::vector<int>));
[[maybe_unused]] constinit std::vector<pair<int, P>> usable_before_main;
#endif
static_assert(!std::is_trivially_destructible_v<std::map<std::vector<int>, P>>);
static_assert(!std::is_trivially_destructible_v<std::set<P, std::function<bool(P, P)>>>);

// Generic code sees the same members and traits.

template <typename C>
constexpr std::array kFeatures{requires(C c){c.size();
}  // namespace
, requires(C c) { c.rbegin(); }, requires(C c) { c.reserve(1); }, requires(C c) { c.pop_front(); },
    requires(C c) { c.pop_back(); }, requires(C c) { c.data(); }, requires(C c) { c.sort(); },
    requires(C c) { c.merge(c); }, requires(C c) { c.at({}); }, requires(C c) { c.insert(*c.begin()); },
    requires(C c) { c < c; }, requires { typename C::reverse_iterator; }, requires { typename C::mapped_type; },
    requires { typename C::insert_return_type; }, requires { typename C::value_compare; },
    requires { typename C::local_iterator; }, std::ranges::bidirectional_range<C>, std::ranges::random_access_range<C>,
    std::regular<C>, std::is_convertible_v<size_t, C>, std::is_nothrow_default_constructible_v<C>,
    std::is_nothrow_move_constructible_v<C>, std::is_nothrow_move_assignable_v<C>, std::is_nothrow_swappable_v<C>,
    std::is_same_v<decltype(std::declval<C>().get_allocator()), std::allocator<typename C::value_type>>,
}
;
template <template <typename...> typename... Template>
constexpr bool kAlike = ((kFeatures<Template<P>> == kFeatures<Template<int*>>) && ...);
template <template <typename...> typename... Template>
constexpr bool kMapsAlike = ((kFeatures<Template<int, P>> == kFeatures<Template<int, int*>>) && ...);
static_assert(kAlike<std::vector, std::deque, std::list, std::forward_list>);
static_assert(kAlike<std::set, std::multiset, std::unordered_set, std::unordered_multiset>);
static_assert(kMapsAlike<std::map, std::multimap, std::unordered_map, std::unordered_multimap>);
static_assert(!std::three_way_comparable<std::map<int, tern::Function<void()>>>);
static_assert(std::is_same_v<std::map<int, P>::node_type, std::multimap<int, P, std::greater<>>::node_type>);

// Element types that are incomplete, or that must not be completed yet.

struct Recursive {
  std::vector<pair<P, Recursive>> pairs;
  std::list<Recursive, Allocator<Recursive>> list;
  std::forward_list<std::variant<P, Recursive>> choices;
  std::map<P, Recursive> map;
  std::string name = std::string(40, 'x');
};
template <typename T>
struct Tree {
  T value;
  std::vector<Tree> children;
  std::list<Tree> siblings;
};
template <typename T>
struct Graph {
  struct Vertex {
    std::vector<pair<P, Vertex>> next;
  };
  std::vector<pair<P, Vertex>> roots;
};
struct Outer {
  struct Inner {
    int count = 7;
  };
  std::vector<std::variant<Inner, P>> choices;
  std::map<P, Inner> map;
};

void use_incomplete_types() {
  Recursive root;
  root.list.emplace_back().map[nullptr].pairs.emplace_back().second.choices.emplace_front(Recursive());
  root.list = std::move(root.list.front().list);
  std::vector<Tree<P>> forest(1);
  forest[0].children.emplace_back().siblings.emplace_back();
  Graph<int>().roots.emplace_back().second.next.emplace_back();
  TERN_CHECK(std::get<0>(Outer().choices.emplace_back()).count == 7);
}

void use_elements_that_cannot_move() {
  std::vector<tern::AtomicPtr<int>> slots(3);
  std::deque<tern::AtomicPtr<int>> queue(2);
  std::map<int, tern::AtomicPtr<int>> map;
  map[1] = queue.emplace_back(make<int>(1)).load();
  slots[2] = map[1].load();
  std::list<pair<P, std::unique_ptr<int>>> owners(2);
  const auto moved = std::move(owners);
  TERN_CHECK(*slots[2].load() == 1 && moved.size() == 2);
}

void deduce_and_construct(const P& one) {
  const std::vector pairs{pair{1, one}, pair{2, one}};
  const std::allocator<pair<const int, P>> allocator;
  const std::map map(pairs.begin(), pairs.end(), allocator);
  const std::unordered_map hashed(pairs.begin(), pairs.end(), 50, std::hash<int>(), allocator);
  TERN_CHECK(map == (std::map{pair{2, one}, pair{1, one}}) && (map > std::map<int, P>({{1, one}}, allocator)));
  TERN_CHECK(hashed.bucket_count() >= 50 && (hashed == std::unordered_map<int, P>(map.begin(), map.end(), 0)));
  TERN_CHECK(std::list(2, one) == std::list({one, one}) && std::deque{one} < std::deque(2, one));
  TERN_CHECK(std::set{one}.contains(one) && (std::unordered_multiset{one, one}.count(one) == 2));

  std::list<P> list;
  const std::array two{one, one};
  list = {two.begin(), two.end()};
  TERN_CHECK(std::erase(list, one) == 2);
  list = {};

  // A comparison that can be neither made from nothing nor assigned.
  const auto less = [one](const P& a, const P& b) { return *a * *one < *b; };
  std::set<P, decltype(less)> set({one}, less);
  const auto moved = std::move(set);
  TERN_CHECK(moved.key_comp()(one, make<int>(2)) && moved.size() == 1);
}

struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

void look_up_and_convert(const P& one) {
  std::map<std::string, P, std::less<>> ordered{{"a", one}};
  std::unordered_map<std::string, P, TextHash, std::equal_to<>> hashed{{"a", one}};
  const std::string_view key = "a";
  TERN_CHECK(ordered.lower_bound(key) == ordered.find(key) && hashed.contains(key) && hashed.erase("a") == 1);
  TERN_CHECK(ordered.erase(ordered.begin()) == ordered.end());

  // Arguments are converted where the caller wrote them, or inside the standard library.
  std::map<pair<short, float>, P> map;
  map.insert({{1, 2}, one});
  map.insert_or_assign(map.end(), {3, 4}, nullptr);
  map.insert(pair{pair<short, float>{5, 6}, nullptr});
  TERN_CHECK(map.count({3, 4}) == 1 && map.extract({1, 2}).mapped() == one && map.erase({5, 6}) == 1);
  std::unordered_map<unsigned char, P> small;
  small.emplace(ordered.size(), one);
  small.reserve(10);
  TERN_CHECK(small.find(0)->second == one && small.begin(small.bucket(0))->first == 0);
  std::vector<pair<float, P>> weights;
  weights.emplace_back(ordered.size(), one);

  std::multimap<pair<short, float>, P, std::greater<>> merged;
  merged.merge(map);
  merged.merge(std::map<pair<short, float>, P>{{{3, 4}, one}});
  auto node = merged.extract(merged.begin());
  node.key().first = 9;
  TERN_CHECK(map.insert(std::move(node)).position->first.first == 9 && merged.size() == 1);
}

void use_adaptors(const P& one) {
  std::queue<P> queue{std::allocator<P>()};
  std::stack<P, std::list<P>> stack;
  std::priority_queue<pair<int, P>> heap;
  queue.push(one);
  stack.emplace(one);
  for (const int priority : {1, 3, 2}) heap.emplace(priority, one);
  TERN_CHECK(queue == std::queue(std::deque{one}) && stack.top() == one && heap.top().first == 3);
}

void use_ranges([[maybe_unused]] const P& one) {
#ifdef __cpp_lib_containers_ranges
  const auto two = std::views::repeat(one, 2);
  const auto fill = [&](auto sequence) {
    sequence.assign_range(two);
    if constexpr (requires { sequence.pop_front(); }) sequence.prepend_range(two);
    if constexpr (requires { sequence.pop_back(); }) {
      sequence.append_range(two);
      sequence.insert_range(sequence.end(), two);
    } else {
      sequence.insert_range_after(sequence.before_begin(), two);
    }
    return std::ranges::count(sequence, one);
  };
  TERN_CHECK(fill(std::vector(std::from_range, two)) == 6 && fill(std::ranges::to<std::deque>(two)) == 8);
  TERN_CHECK(fill(std::list(std::from_range, two)) == 8 && fill(std::forward_list(std::from_range, two)) == 6);
  std::multiset set(std::from_range, two);
  set.insert_range(two);
  auto hashed = std::views::enumerate(set) | std::ranges::to<std::unordered_map<long, P>>();
  hashed.insert_range(std::map<long, P>{{9, one}});
  std::queue<P> queue(std::from_range, two);
  queue.push_range(set);
  TERN_CHECK(hashed.size() == 5 && queue.size() == 6);
#endif
}

[[gnu::noinline]] void stop_for_the_debugger() { asm volatile("" ::: "memory"); }

[[gnu::noinline]] void show() {
  using Item = pair<int, P>;
  const std::vector<P> ptrs(2);
  const std::vector<Item> vector{{11, {}}, {12, {}}};
  const std::deque<Item> deque(vector.begin(), vector.end());
  const std::list<Item> list(vector.begin(), vector.end());
  const std::forward_list<Item> forward_list(vector.begin(), vector.end());
  const std::set<Item> set(vector.begin(), vector.end());
  const std::multimap<int, P, std::function<bool(int, int)>> multimap(vector.begin(), vector.end(), std::less<>());
  const std::unordered_map<int, P> unordered_map(vector.begin(), vector.end());
  const std::unordered_map<std::string, P> with_cached_hashes{{"11", {}}, {"12", {}}};
  const std::unordered_multiset<int, std::hash<int>, std::equal_to<>, Allocator<int>> unordered_multiset{11, 12};
  const std::queue<Item> queue(deque);
  stop_for_the_debugger();
}

}  // namespace

int main() {
  const P one = make<int>(1);
  use_incomplete_types();
  use_elements_that_cannot_move();
  deduce_and_construct(one);
  look_up_and_convert(one);
  use_adaptors(one);
  use_ranges(one);
  show();
}
