// Map<K, V>: a hash map with its elements in managed memory, so that cycles through it are collected.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tern/gc/hash.h"
#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/sequence.h"
#include "tern/gc/internal/table.h"

namespace tern {

// As std::unordered_map, without an allocator, buckets or node handles. It differs in these ways:
//  - Elements lie in one array, so an insertion may move them all and invalidate references as well as iterators,
//    unless reserve() made room. Its own arguments may refer to elements. Erasing moves nothing.
//  - The order of iteration differs between maps and between runs. begin() and ++ step over empty slots.
//  - If the keys are text, any kind of text finds them, with no conversion.
//  - If the hash function throws while the map grows, the map may be left empty.
//  - It is trivially destructible if K and V are complete and trivially destructible.
// Hasher and KeyEqual default to Hash<K> and Equal<K>.
template <typename K, typename V, typename Hasher, typename KeyEqual>
class Map {
 public:
  using key_type = K;
  using mapped_type = V;
  using value_type = std::pair<const K, V>;
  using size_type = size_t;
  using difference_type = ptrdiff_t;
  using hasher = Hasher;
  using key_equal = KeyEqual;
  using reference = value_type&;
  using const_reference = const value_type&;
  using pointer = value_type*;
  using const_pointer = const value_type*;
  using iterator = gc::TableIterator<value_type>;
  using const_iterator = gc::TableIterator<const value_type>;

 private:
  using Table = gc::Table<value_type>;

  static constexpr bool kTransparent = requires {
    typename Hasher::is_transparent;
    typename KeyEqual::is_transparent;
  };

  // Whether a Q can be looked up as it is. Anything else is converted to a K first.
  template <typename Q>
  static constexpr bool kFinds =
      std::is_same_v<std::remove_cvref_t<Q>, K> ||
      std::conjunction_v<std::bool_constant<kTransparent>, std::negation<std::is_convertible<Q, const_iterator>>,
                         std::is_invocable<const Hasher&, const Q&>>;

 public:
  constexpr Map() = default;
  explicit Map(size_t count, const Hasher& hash = Hasher(), const KeyEqual& equal = KeyEqual())
      : hash_(hash), equal_(equal) {
    reserve(count);
  }
  template <gc::LegacyIterator I>
  Map(I first, I last, size_t count = 0, const Hasher& hash = Hasher(), const KeyEqual& equal = KeyEqual())
      : Map(count, hash, equal) {
    insert(first, last);
  }
  Map(std::initializer_list<value_type> values, size_t count = 0, const Hasher& hash = Hasher(),
      const KeyEqual& equal = KeyEqual())
      : Map(values.begin(), values.end(), std::max(count, values.size()), hash, equal) {}

  Map(const Map& other) : Map(other.size(), other.hash_, other.equal_) {
    other.table_.for_each([&](const value_type& element) { table_.add(hash_(element.first), element); });
  }
  Map(Map&& other) noexcept : table_(std::move(other.table_)), hash_(other.hash_), equal_(other.equal_) {}  // NOLINT

  Map& operator=(const Map& other) {
    if (this != &other) Map(other).swap(*this);
    return *this;
  }
  Map& operator=(Map&& other) noexcept {
    Map(std::move(other)).swap(*this);
    return *this;
  }
  Map& operator=(std::initializer_list<value_type> values) { return *this = Map(values, 0, hash_, equal_); }

  ~Map()
    requires(gc::kDiesUntouched<K> && gc::kDiesUntouched<V>)
  = default;
  ~Map() {
    if constexpr (!std::is_trivially_destructible_v<value_type>) Table(std::move(table_)).clear();
  }

  iterator begin() noexcept { return table_.begin(); }
  const_iterator begin() const noexcept { return table_.begin(); }
  const_iterator cbegin() const noexcept { return begin(); }
  iterator end() noexcept { return {}; }
  const_iterator end() const noexcept { return {}; }
  const_iterator cend() const noexcept { return {}; }

  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  size_t size() const noexcept { return table_.size(); }
  static constexpr size_t max_size() noexcept { return Table::max_size(); }

  // In these, Q is K or something that stands for one. The default lets a key be given in braces.

  template <typename Q = K>
  TERN_INLINE iterator find(const Q& key) {
    return locate(key);
  }
  template <typename Q = K>
  TERN_INLINE const_iterator find(const Q& key) const {
    return locate(key);
  }
  template <typename Q = K>
  TERN_INLINE bool contains(const Q& key) const {
    return find(key) != end();
  }
  template <typename Q = K>
  size_t count(const Q& key) const {
    return contains(key) ? 1 : 0;
  }
  template <typename Q = K>
  std::pair<iterator, iterator> equal_range(const Q& key) {
    const iterator found = find(key);
    return {found, found == end() ? found : std::next(found)};
  }
  template <typename Q = K>
  std::pair<const_iterator, const_iterator> equal_range(const Q& key) const {
    return const_cast<Map&>(*this).equal_range(key);
  }
  template <typename Q = K>
  V& at(const Q& key) {
    const iterator found = find(key);
    if (found == end()) gc::throw_missing_key();
    return found->second;
  }
  template <typename Q = K>
  const V& at(const Q& key) const {
    return const_cast<Map&>(*this).at(key);
  }
  template <typename Q = K>
  TERN_INLINE V& operator[](Q&& key) {
    return try_emplace(std::forward<Q>(key)).first->second;
  }

  template <typename Q = K, typename... Args>
    requires(!std::is_convertible_v<Q, const_iterator>)
  TERN_INLINE std::pair<iterator, bool> try_emplace(Q&& key, Args&&... args) {
    if constexpr (kFinds<Q>) {
      const size_t hash = hash_(std::as_const(key));
      if (const iterator found = locate(key, hash); found != end()) return {found, false};
      if (table_.room() == 0) [[unlikely]] {
        return {grow_and_add(hash, std::forward<Q>(key), std::forward<Args>(args)...), true};
      }
      return {add(table_, hash, std::forward<Q>(key), std::forward<Args>(args)...), true};
    } else {
      return try_emplace(K(std::forward<Q>(key)), std::forward<Args>(args)...);
    }
  }
  template <typename Q = K, typename Value = V>
  std::pair<iterator, bool> insert_or_assign(Q&& key, Value&& value) {
    const auto result = try_emplace(std::forward<Q>(key), std::forward<Value>(value));
    // NOLINTNEXTLINE(bugprone-use-after-move): try_emplace takes nothing unless it inserts.
    if (!result.second) result.first->second = std::forward<Value>(value);
    return result;
  }

  template <typename... Args>
  std::pair<iterator, bool> emplace(Args&&... args) {
    if constexpr (sizeof...(Args) == 2) {
      return try_emplace(std::forward<Args>(args)...);
    } else {
      std::pair<K, V> element(std::forward<Args>(args)...);
      return try_emplace(std::move(element.first), std::move(element.second));
    }
  }
  // Braces make a pair whose key can be moved from.
  template <typename Pair = std::pair<K, V>>
    requires std::is_constructible_v<value_type, Pair>
  std::pair<iterator, bool> insert(Pair&& element) {
    if constexpr (requires { std::get<1>(element); }) {
      // NOLINTNEXTLINE(bugprone-use-after-move): each member is taken once.
      return try_emplace(std::get<0>(std::forward<Pair>(element)), std::get<1>(std::forward<Pair>(element)));
    } else {
      return emplace(value_type(std::forward<Pair>(element)));
    }
  }
  template <gc::LegacyIterator I>
  void insert(I first, I last) {
    for (; first != last; ++first) insert(*first);
  }
  void insert(std::initializer_list<value_type> values) { insert_range(values); }
  template <std::ranges::input_range R>
  void insert_range(R&& range) {
    for (auto&& element : range) insert(std::forward<decltype(element)>(element));
  }

  // Hints are ignored.
  template <typename Pair = std::pair<K, V>>
    requires std::is_constructible_v<value_type, Pair>
  iterator insert(const_iterator /*hint*/, Pair&& element) {
    return insert(std::forward<Pair>(element)).first;
  }
  template <typename... Args>
  iterator emplace_hint(const_iterator /*hint*/, Args&&... args) {
    return emplace(std::forward<Args>(args)...).first;
  }
  template <typename Q = K, typename... Args>
  iterator try_emplace(const_iterator /*hint*/, Q&& key, Args&&... args) {
    return try_emplace(std::forward<Q>(key), std::forward<Args>(args)...).first;
  }
  template <typename Q = K, typename Value = V>
  iterator insert_or_assign(const_iterator /*hint*/, Q&& key, Value&& value) {
    return insert_or_assign(std::forward<Q>(key), std::forward<Value>(value)).first;
  }

  template <typename Q = K>
    requires(!std::is_convertible_v<Q, const_iterator>)
  TERN_INLINE size_t erase(const Q& key) {
    const iterator found = find(key);
    if (found == end()) return 0;
    table_.remove(found);
    return 1;
  }
  iterator erase(const_iterator position) {
    iterator next = Table::unconst(position);
    table_.remove(next);
    return empty() ? end() : ++next;
  }
  iterator erase(const_iterator first, const_iterator last) {
    while (first != last) first = erase(first);
    return Table::unconst(last);
  }
  void clear() noexcept { table_.clear(); }

  // Moves in the elements of `source` whose keys are not here.
  template <typename OtherHasher, typename OtherEqual>
  void merge(Map<K, V, OtherHasher, OtherEqual>& source) {
    erase_if(source, [&](value_type& element) {
      return try_emplace(std::move_if_noexcept(const_cast<K&>(element.first)), std::move_if_noexcept(element.second))
          .second;
    });
  }
  template <typename OtherHasher, typename OtherEqual>
  void merge(Map<K, V, OtherHasher, OtherEqual>&& source) {
    merge(source);
  }

  // Makes room for `count` elements in all.
  void reserve(size_t count) {
    if (count > size() + table_.room()) move_to(Table(count, table_.seed()));
  }
  // Rebuilds the table for `count` elements, or for those it has. rehash(0) gives spare memory back.
  void rehash(size_t count) {
    count = std::max(count, size());
    move_to(count == 0 ? Table() : Table(count, table_.seed()));
  }
  size_t bucket_count() const noexcept { return table_.capacity(); }
  float load_factor() const noexcept { return empty() ? 0 : static_cast<float>(size()) / bucket_count(); }
  float max_load_factor() const noexcept { return bucket_count() < gc::kGroupSize ? 1 : 0.875F; }
  void max_load_factor(float /*ignored*/) noexcept {}

  Hasher hash_function() const { return hash_; }
  KeyEqual key_eq() const { return equal_; }

  void swap(Map& other) noexcept {
    using std::swap;
    table_.swap(other.table_);
    swap(hash_, other.hash_);
    swap(equal_, other.equal_);
  }
  friend void swap(Map& a, Map& b) noexcept { a.swap(b); }

  friend bool operator==(const Map& a, const Map& b) {
    return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const value_type& element) {
             const const_iterator found = b.find(element.first);
             return found != b.end() && *found == element;
           });
  }

 private:
  template <typename Q>
  TERN_INLINE iterator locate(const Q& key, size_t hash) const {
    return table_.find(hash, [&](const value_type& element) { return equal_(element.first, key); });
  }
  template <typename Q>
  TERN_INLINE iterator locate(const Q& key) const {
    if constexpr (kFinds<const Q&>) {
      return locate(key, hash_(key));
    } else {
      return locate<K>(key);
    }
  }

  template <typename Q, typename... Args>
  TERN_INLINE static iterator add(Table& table, size_t hash, Q&& key, Args&&... args) {
    return table.add(hash, std::piecewise_construct, std::forward_as_tuple(std::forward<Q>(key)),
                     std::forward_as_tuple(std::forward<Args>(args)...));
  }

  // The new element comes first, because its arguments may be old ones. A table that is short of room only through
  // tombstones keeps its size, if that frees enough to pay for the rehash.
  template <typename... Args>
  [[gnu::noinline]] iterator grow_and_add(size_t hash, Args&&... args) {
    Table larger(std::max(size() + size() / 4 + 1, table_.limit()), table_.seed());
    const iterator added = add(larger, hash, std::forward<Args>(args)...);
    move_to(std::move(larger));
    return added;
  }

  // Elements are copied if a move could throw, so that a failure leaves the old table whole.
  void move_to(Table target) {
    constexpr bool kMoves = (std::is_nothrow_move_constructible_v<K> && std::is_nothrow_move_constructible_v<V>) ||
                            !std::is_copy_constructible_v<K> || !std::is_copy_constructible_v<V>;
    gc::Rollback rollback([&] {
      target.clear();
      if constexpr (kMoves) table_.clear();
    });
    if constexpr (kMoves) {
      table_.drain([&](value_type& element) {
        target.add(hash_(element.first), std::move(const_cast<K&>(element.first)), std::move(element.second));
      });
    } else {
      table_.for_each([&](const value_type& element) { target.add(hash_(element.first), element); });
    }
    rollback.dismiss();
    table_.swap(target);
    if constexpr (!kMoves && !std::is_trivially_destructible_v<value_type>) target.clear();
  }

  Table table_;
  [[no_unique_address]] Hasher hash_;
  [[no_unique_address]] KeyEqual equal_;
};

template <gc::LegacyIterator I, typename Pair = typename std::iterator_traits<I>::value_type>
Map(I, I) -> Map<std::remove_const_t<typename Pair::first_type>, typename Pair::second_type>;
template <typename K, typename V>
Map(std::initializer_list<std::pair<K, V>>) -> Map<std::remove_const_t<K>, V>;

// Returns how many elements it removed.
template <typename K, typename V, typename Hasher, typename KeyEqual, typename Predicate>
size_t erase_if(Map<K, V, Hasher, KeyEqual>& map, Predicate predicate) {
  const size_t before = map.size();
  for (auto position = map.begin(); position != map.end();) {
    position = predicate(*position) ? map.erase(position) : std::next(position);
  }
  return before - map.size();
}

}  // namespace tern
