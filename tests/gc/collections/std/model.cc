// Runs the same random calls on each managed standard container and on the plain one, and compares all that they
// return.
//
//   std_model SEED [STEPS]
//
// Run it with GOGC=1 and GODEBUG=gccheckmark=1,clobberfree=1. It does without GoogleTest, whose library does not link
// with debug mode.
#include <algorithm>
#include <array>
#include <cstdio>
#include <iterator>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <variant>

#include "tern/base/fatal.h"
#include "tern/gc/testing.h"
#include "tern/tern.h"

namespace {

using tern::Ptr;

// Every element stands for a number. A plain container holds it as an int.
using Choice = std::variant<double, Ptr<int>>;
struct Named {
  Ptr<int> number;
  std::string name = std::string(40, 'x');
};

int number_of(int value) { return value; }
int number_of(const Ptr<int>& value) {
  if (!tern::gc::testing::is_allocated(value.get())) tern::base::fatal("an element's object was freed");
  return *value;
}
int number_of(const Choice& value) { return number_of(std::get<1>(value)); }
int number_of(const Named& value) { return number_of(value.number); }
template <typename K, typename V>
int number_of(const std::pair<K, V>& pair) {
  return number_of(pair.first) * 100 + number_of(pair.second);
}

struct ByNumber {
  bool operator()(const auto& a, const auto& b) const { return number_of(a) < number_of(b); }
};
struct SameNumber {
  bool operator()(const auto& a, const auto& b) const { return number_of(a) == number_of(b); }
};
struct HashOfNumber {
  size_t operator()(const auto& value) const { return static_cast<size_t>(number_of(value)); }
};

// Chooses the calls for one of the two sides, and writes down what they return.
class Script {
 public:
  explicit Script(unsigned seed) : random_(seed) {}

  [[gnu::noinline]] size_t below(size_t bound) { return random_() % bound; }

  template <typename T>
  [[gnu::noinline]] T any() {
    if constexpr (requires { typename T::first_type; }) {
      return T{any<std::remove_const_t<typename T::first_type>>(), any<typename T::second_type>()};
    } else if constexpr (std::is_same_v<T, int>) {
      return static_cast<int>(below(100));
    } else {
      return T{tern::make<int>(any<int>())};
    }
  }

  // One of the `count` iterators from `first` on.
  template <typename I>
  I among(I first, size_t count) {
    return std::next(first, static_cast<ptrdiff_t>(below(count)));
  }

  [[gnu::noinline]] void note(long result) { results.push_back(result); }
  void note(size_t result) { note(static_cast<long>(result)); }
  void note(bool result) { note(long{result}); }
  template <typename C>
  [[gnu::noinline]] void note(const C& container, typename C::const_iterator position) {
    note(std::distance(container.begin(), position));
  }
  template <typename C>
  [[gnu::noinline]] void note_all(const C& container) {
    for (const auto& element : container) note(long{number_of(element)});
    note(-1L);
  }

  std::vector<long> results;

 private:
  std::minstd_rand random_;
};

template <typename C>
size_t length(const C& container) {
  return static_cast<size_t>(std::distance(container.begin(), container.end()));
}

// Each function below makes one call, or a few that belong together.

template <typename C>
void copy_or_move(C& a, C& b, Script& script) {
  using T = typename C::value_type;
  switch (script.below(8)) {
    case 0:
      a = b;
      break;
    case 1:
      a = std::move(b);
      b = {script.any<T>(), script.any<T>()};
      break;
    case 2:
      return swap(a, b);
    case 3: {
      C moved(std::move(a), b.get_allocator());
      a.clear();  // NOLINT(bugprone-use-after-move)
      return moved.swap(b);
    }
    case 4:
      a = C(b.begin(), b.end());
      break;
    case 5:
      return script.note_all(C(a));
    default:
      script.note(std::erase_if(a, [odd = script.below(7)](const T& x) { return size_t(number_of(x)) % 7 == odd; }));
  }
}

template <typename C>
void change_two_ended(C& a, C& b, Script& script) {
  using T = typename C::value_type;
  const auto at = script.among(a.cbegin(), a.size() + 1);
  const auto left = static_cast<size_t>(std::distance(at, a.cend()));
  switch (script.below(10)) {
    case 0:
      return script.note(a, a.emplace(at, script.any<T>()));
    case 1:
      return script.note(a, a.insert(at, b.begin(), script.among(b.begin(), b.size() + 1)));
    case 2: {
      const size_t count = script.below(90);  // More than one of a deque's arrays holds.
      return script.note(a, a.insert(at, count, script.any<T>()));
    }
    case 3:
    case 4:
      return script.note(a, a.erase(at, script.among(at, left + 1)));
    case 5:
      if (left > 0) script.note(a, a.erase(at));
      return;
    case 6:
      if (left > 0) a.pop_back();
      return;
    case 7:
      if constexpr (requires { a.shrink_to_fit(); }) a.shrink_to_fit();
      return;
    default:
      a.push_back(script.any<T>());
      script.note(long{number_of(*a.crbegin())});
  }
}

template <typename C>
void change_sequence(C& a, Script& script) {
  using T = typename C::value_type;
  const size_t count = script.below(40);
  switch (script.below(8)) {
    case 0:
      return a.assign(count, script.any<T>());
    case 1:
      return a.resize(count, script.any<T>());
    default:
      if constexpr (requires { a.pop_front(); }) {
        a.push_front(script.any<T>());
        for (size_t i = count % 4; i > 0 && !a.empty(); --i) a.pop_front();
      }
  }
}

template <typename C>
void relink(C& a, C& b, Script& script) {
  switch (script.below(3)) {
    case 0:
      a.sort(ByNumber{});
      b.sort(ByNumber{});
      return a.merge(b, ByNumber{});
    case 1:
      return a.reverse();
    default:
      script.note(a.unique(SameNumber{}));
  }
}

template <typename C>
void splice(C& a, C& b, Script& script) {
  const auto at = script.among(a.cbegin(), a.size() + 1);
  const auto first = script.among(b.cbegin(), b.size() + 1);
  switch (script.below(4)) {
    case 0:
      return a.splice(at, b);
    case 1:
      if (first != b.cend()) a.splice(at, b, first);
      return;
    case 2:
      return a.splice(at, b, first, script.among(first, static_cast<size_t>(std::distance(first, b.cend())) + 1));
    default:
      if (at != a.cbegin()) a.splice(a.cbegin(), a, at, a.cend());
  }
}

template <typename C>
void change_after(C& a, C& b, Script& script) {
  using T = typename C::value_type;
  const auto at = script.among(a.cbefore_begin(), length(a) + 1);
  const auto before = script.among(b.cbefore_begin(), length(b) + 1);
  const auto last = script.among(std::next(before), static_cast<size_t>(std::distance(before, b.cend())));
  switch (script.below(7)) {
    case 0:
      return a.splice_after(at, b);
    case 1:
      if (std::next(before) != b.cend()) a.splice_after(at, b, before);
      return;
    case 2:
      return a.splice_after(at, b, before, last);
    case 3:
      if (std::next(at) != a.cend()) a.splice_after(a.cbefore_begin(), a, at);
      return;
    case 4:
      return script.note(b, b.erase_after(before, last));
    case 5:
      if (!b.empty()) script.note(a, a.insert_after(at, b.begin(), b.end()));
      return;
    default:
      script.note(a, a.emplace_after(at, script.any<T>()));
  }
}

template <typename C>
void change_by_key(C& a, C& b, typename C::node_type& node, Script& script) {
  using T = typename C::value_type;
  const auto key = script.any<typename C::key_type>();
  const auto at = script.among(a.cbegin(), a.size() + 1);
  switch (script.below(14)) {
    case 0:
      return script.note(a.erase(key));
    case 1:
      if (at != a.cend()) script.note(a, a.erase(at));
      return;
    case 2:
      script.note(a, a.find(key));
      script.note(a, a.equal_range(key).second);
      return script.note(a.count(key));
    case 3:
      node = at != a.cend() ? a.extract(at) : a.extract(key);
      return script.note(node.empty());
    case 4:
      if constexpr (requires { typename C::insert_return_type; }) {
        auto [position, inserted, refused] = a.insert(std::move(node));
        script.note(a, position);
        script.note(inserted);
        node = std::move(refused);
      } else {
        script.note(a, a.insert(std::exchange(node, {})));
      }
      return script.note(node.empty());
    case 5:
      script.note(a, a.insert(at, b.extract(key)));
      return;
    case 6:
      return a.merge(b);
    case 7:
      return a.insert(b.begin(), b.end());
    case 8:
      if constexpr (requires { a.at(key); }) {
        a[key] = script.any<typename C::mapped_type>();
        script.note(a, b.try_emplace(key, a.at(key)).second ? a.begin() : a.end());
      }
      return;
    case 9:
      if constexpr (requires { a.rehash(0); }) {
        a.rehash(script.below(200));
        script.note(a.bucket_size(a.bucket(key)));
      } else {
        script.note(a, a.erase(a.lower_bound(key), a.upper_bound(key)));
      }
      return;
    default:
      for (size_t i = script.below(8); i > 0; --i) a.insert(script.any<T>());
      script.note(a, a.emplace_hint(a.cend(), script.any<T>()));
  }
}

template <typename C>
struct HandleOf : std::type_identity<int> {};
template <typename C>
  requires requires { typename C::node_type; }
struct HandleOf<C> : std::type_identity<typename C::node_type> {};

template <typename C>
struct Side {
  void step(Script& script) {
    const size_t first = script.below(2);
    C& a = containers[first];
    C& b = containers[1 - first];
    const size_t family = script.below(16);
    if (family == 0) {
      copy_or_move(a, b, script);
    } else if constexpr (requires { typename C::key_type; }) {
      change_by_key(a, b, node, script);
    } else if (family < 5) {
      change_sequence(a, script);
    } else if (family < 7) {
      if constexpr (requires { a.reverse(); }) relink(a, b, script);
    } else if constexpr (requires { a.before_begin(); }) {
      change_after(a, b, script);
    } else if (family < 10) {
      if constexpr (requires { a.reverse(); }) splice(a, b, script);
    } else {
      change_two_ended(a, b, script);
    }
    if (length(a) > 400) a.clear();
    script.note_all(a);
    script.note_all(b);
  }

  std::array<C, 2> containers;
  typename HandleOf<C>::type node{};
};

// The managed side lies in each kind of memory in turn.
template <typename Managed, typename Plain>
void compare(const char* name, unsigned seed, int steps) {
  static Side<Managed> global;
  Side<Managed> local;
  const auto unmanaged = std::make_unique<Side<Managed>>();
  const auto managed = tern::make<Side<Managed>>();
  for (Side<Managed>* const side : {&global, &local, unmanaged.get(), managed.get()}) {
    Side<Plain> plain;
    Script tested(++seed);
    Script expected(seed);
    for (int step = 0; step < steps; ++step) {
      side->step(tested);
      plain.step(expected);
      if (tested.results != expected.results) tern::base::fatal("%s differs at step %d of seed %u", name, step, seed);
      tested.results.clear();
      expected.results.clear();
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) tern::base::fatal("usage: std_model SEED [STEPS]");
  const auto seed = static_cast<unsigned>(std::stoul(argv[1]));
  const int steps = argc > 2 ? std::stoi(argv[2]) : 2000;
  const std::jthread collector([](const std::stop_token& stop) {
    for (int cycle = 0; !stop.stop_requested(); ++cycle)
      (cycle % 3 == 0 ? tern::collect : tern::gc::testing::collect_minor)();
  });
  using std::pair, tern::Allocator;
  using Hash = HashOfNumber;
  using Same = SameNumber;

  compare<std::vector<Choice>, std::vector<int>>("vector", seed, steps);
  compare<std::deque<Ptr<int>>, std::deque<int>>("deque", seed, steps);
  compare<std::list<Named, Allocator<Named>>, std::list<int>>("list", seed, steps);
  compare<std::forward_list<Choice>, std::forward_list<int>>("forward_list", seed, steps);
  compare<std::map<int, Ptr<int>>, std::map<int, int>>("map", seed, steps);
  compare<std::unordered_multiset<Ptr<int>, Hash, Same>, std::unordered_multiset<int, Hash, Same>>("unordered_multiset",
                                                                                                   seed, steps);
#ifndef ONE_OF_EACH_FAMILY
  compare<std::set<Ptr<int>, ByNumber>, std::set<int>>("set", seed, steps);
  compare<std::multiset<Named, ByNumber, Allocator<Named>>, std::multiset<int>>("multiset", seed, steps);
  compare<std::multimap<Ptr<int>, int, ByNumber>, std::multimap<int, int>>("multimap", seed, steps);
  compare<std::unordered_set<Choice, Hash, Same>, std::unordered_set<int, Hash, Same>>("unordered_set", seed, steps);
  compare<std::unordered_map<int, Named, std::hash<int>, std::equal_to<>, Allocator<pair<const int, Named>>>,
          std::unordered_map<int, int>>("unordered_map", seed, steps);
  compare<std::unordered_multimap<int, Choice>, std::unordered_multimap<int, int>>("unordered_multimap", seed, steps);
#endif
  const tern::MemStats stats = tern::mem_stats();
  printf("%lu cycles (%lu minor): no difference\n", stats.num_gc, stats.num_minor_gc);
}
