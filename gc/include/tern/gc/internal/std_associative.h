// The specialisations of std::set and std::map, and of their multi and unordered forms. std_container.h says how they
// work.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/std_container.h"

namespace tern::gc::layers {

// libstdc++'s handle, and a hold on its node. That is on no list, so the container may be gone when it is freed.
template <typename WrappedHandle, typename A>
class NodeHandle : public WrappedHandle {
 public:
  using allocator_type = A;

  constexpr NodeHandle() noexcept = default;
  NodeHandle(NodeHandle&& other) noexcept : WrappedHandle(std::move(other.wrapped())) { block_.take(other.block_); }
  NodeHandle& operator=(NodeHandle&& other) noexcept {
    NodeHandle(std::move(other)).swap(*this);
    return *this;
  }
  ~NodeHandle() {
    wrapped() = WrappedHandle();
    block_.set(nullptr);
  }

  A get_allocator() const noexcept { return A(); }

  void swap(NodeHandle& other) noexcept {
    wrapped().swap(other);
    Link held;
    held.take(block_);
    block_.take(other.block_);
    other.block_.take(held);
  }
  friend void swap(NodeHandle& a, NodeHandle& b) noexcept { a.swap(b); }

 private:
  template <typename>
  friend class Associative;

  NodeHandle(WrappedHandle&& handle, BlockList& from) noexcept : WrappedHandle(std::move(handle)) {
    if (this->empty()) return;
    if constexpr (requires { this->key(); }) {
      from.extract_node(std::addressof(this->key()), block_);
    } else {
      from.extract_node(std::addressof(this->value()), block_);
    }
  }

  WrappedHandle& wrapped() noexcept { return *this; }

  Link block_;
};

template <typename Iterator, typename Handle>
struct InsertedNode {
  Iterator position{};
  bool inserted = false;
  Handle node;
};

template <typename Container>
concept IsTransparent = requires { typename Container::key_compare::is_transparent; } || requires {
  typename Container::hasher::is_transparent;
  typename Container::key_equal::is_transparent;
};

// Gives a parameter the deduced type K if lookup is transparent. Otherwise it is the key, to which the caller converts.
template <bool kTransparent>
struct KeyParameter {
  template <typename K, typename Key>
  using Type = Key;
};
template <>
struct KeyParameter<true> {
  template <typename K, typename Key>
  using Type = K;
};

// All eight.
template <typename Below>
class Associative : public Sized<Below> {
 protected:
  using typename Below::Wrapped;

 public:
  using Sized<Below>::Sized;
  using typename Below::const_iterator;
  using typename Below::iterator;
  using typename Below::value_type;
  using key_type = typename Wrapped::key_type;
  using node_type = NodeHandle<typename Wrapped::node_type, typename Below::allocator_type>;

 protected:
  static constexpr bool kHasUniqueKeys = requires { typename Wrapped::insert_return_type; };
  static constexpr bool kHasMappedValues = requires { typename Wrapped::mapped_type; };
  using ValueInsertion = std::conditional_t<kHasUniqueKeys, std::pair<iterator, bool>, iterator>;
  using NodeInsertion = std::conditional_t<kHasUniqueKeys, InsertedNode<iterator, node_type>, iterator>;
  template <typename K>
  using KeyOrLike = typename KeyParameter<IsTransparent<Wrapped>>::template Type<K, key_type>;

 public:
  template <typename... Args>
  ValueInsertion emplace(Args&&... args) {
    return this->wrapped().emplace(std::forward<Args>(args)...);
  }
  template <typename... Args>
  iterator emplace_hint(const_iterator hint, Args&&... args) {
    return this->wrapped().emplace_hint(hint, std::forward<Args>(args)...);
  }

  ValueInsertion insert(const value_type& value) { return this->wrapped().insert(value); }
  ValueInsertion insert(value_type&& value) { return this->wrapped().insert(std::move(value)); }
  template <typename Pair>
    requires kHasMappedValues && std::is_constructible_v<value_type, Pair>
  ValueInsertion insert(Pair&& value) {
    return this->wrapped().insert(std::forward<Pair>(value));
  }
  iterator insert(const_iterator hint, const value_type& value) { return this->wrapped().insert(hint, value); }
  iterator insert(const_iterator hint, value_type&& value) { return this->wrapped().insert(hint, std::move(value)); }
  template <typename Pair>
    requires kHasMappedValues && std::is_constructible_v<value_type, Pair>
  iterator insert(const_iterator hint, Pair&& value) {
    return this->wrapped().insert(hint, std::forward<Pair>(value));
  }
  template <typename I>
  void insert(I first, I last) {
    this->wrapped().insert(first, last);
  }
  void insert(std::initializer_list<value_type> values) { this->wrapped().insert(values); }
#ifdef __cpp_lib_containers_ranges
  template <RangeOf<value_type> R>
  void insert_range(R&& range) {
    this->wrapped().insert_range(std::forward<R>(range));
  }
#endif

  NodeInsertion insert(node_type&& node) {
    if constexpr (kHasUniqueKeys) {
      auto result = this->wrapped().insert(std::move(node.wrapped()));
      if (result.inserted) {
        adopt(node);
      } else {
        node.wrapped() = std::move(result.node);
      }
      return {result.position, result.inserted, std::move(node)};
    } else {
      const iterator position = this->wrapped().insert(std::move(node.wrapped()));
      adopt(node);
      return position;
    }
  }
  iterator insert(const_iterator hint, node_type&& node) {
    // Given a hint, some versions of the unordered containers destroy a node that they do not insert.
    if constexpr (kHasUniqueKeys && requires { typename Wrapped::hasher; }) {
      NodeInsertion result = insert(std::move(node));
      node = std::move(result.node);
      return result.position;
    } else {
      const iterator position = this->wrapped().insert(hint, std::move(node.wrapped()));
      if (node.empty()) adopt(node);
      return position;
    }
  }
  node_type extract(const_iterator at) { return {this->wrapped().extract(at), this->block_list()}; }
  template <typename K = key_type>
    requires(!std::is_convertible_v<const K&, const_iterator>)
  node_type extract(const KeyOrLike<K>& key) {
    return {this->wrapped().extract(key), this->block_list()};
  }

  // From any container with the same kind of node.
  template <typename Source>
    requires std::same_as<typename std::remove_reference_t<Source>::node_type, node_type>
  void merge(Source&& source) {
    this->merge_from(source);
  }

  iterator erase(const_iterator at) { return this->wrapped().erase(at); }
  iterator erase(iterator at)
    requires(!std::same_as<iterator, const_iterator>)
  {
    return this->wrapped().erase(at);
  }
  iterator erase(const_iterator first, const_iterator last) { return this->wrapped().erase(first, last); }
  template <typename K = key_type>
    requires(!std::is_convertible_v<const K&, const_iterator>)
  size_t erase(const KeyOrLike<K>& key) {
    return this->wrapped().erase(key);
  }

  template <typename K = key_type>
  iterator find(const KeyOrLike<K>& key) {
    return this->wrapped().find(key);
  }
  template <typename K = key_type>
  const_iterator find(const KeyOrLike<K>& key) const {
    return this->wrapped().find(key);
  }
  template <typename K = key_type>
  std::pair<iterator, iterator> equal_range(const KeyOrLike<K>& key) {
    return this->wrapped().equal_range(key);
  }
  template <typename K = key_type>
  std::pair<const_iterator, const_iterator> equal_range(const KeyOrLike<K>& key) const {
    return this->wrapped().equal_range(key);
  }
  template <typename K = key_type>
  size_t count(const KeyOrLike<K>& key) const {
    return this->wrapped().count(key);
  }
  template <typename K = key_type>
  bool contains(const KeyOrLike<K>& key) const {
    return this->wrapped().contains(key);
  }

 private:
  // The wrapped container has taken the handle's node, if it had one.
  void adopt(node_type& node) noexcept {
    if (Block* const block = node.block_.get()) this->block_list().add(block);
    node.block_.set(nullptr);
  }
};

// set, map, multiset and multimap.
template <template <typename...> typename Template, typename A, typename... Arguments>
class Ordered : public Reversible<Associative<Container<Template, A, Arguments...>>> {
  using Below = Reversible<Associative<Container<Template, A, Arguments...>>>;

 protected:
  using TopLayer = Ordered;
  using typename Below::Wrap;
  using typename Below::Wrapped;
  template <typename K>
  using KeyOrLike = typename KeyParameter<IsTransparent<Wrapped>>::template Type<K, typename Below::key_type>;

 public:
  using typename Below::const_iterator;
  using typename Below::iterator;
  using typename Below::key_type;
  using typename Below::value_type;
  using key_compare = typename Wrapped::key_compare;
  using value_compare = typename Wrapped::value_compare;

  using Below::Below;
  Ordered() = default;
  explicit Ordered(const key_compare& less, const A& /*unused*/ = A()) : Below(Wrap{}, less) {}
  template <LegacyIterator I>
  Ordered(I first, I last, const key_compare& less = key_compare(), const A& /*unused*/ = A())
      : Below(Wrap{}, first, last, less) {}
  template <LegacyIterator I>
  Ordered(I first, I last, const A& /*unused*/) : Ordered(first, last) {}
  Ordered(std::initializer_list<value_type> values, const key_compare& less = key_compare(), const A& /*unused*/ = A())
      : Below(Wrap{}, values, less) {}
  Ordered(std::initializer_list<value_type> values, const A& /*unused*/) : Ordered(values) {}
#ifdef __cpp_lib_containers_ranges
  template <RangeOf<value_type> R>
  Ordered(std::from_range_t tag, R&& range, const key_compare& less = key_compare(), const A& /*unused*/ = A())
      : Below(Wrap{}, tag, std::forward<R>(range), less) {}
  template <RangeOf<value_type> R>
  Ordered(std::from_range_t tag, R&& range, const A& /*unused*/) : Ordered(tag, std::forward<R>(range)) {}
#endif

  key_compare key_comp() const { return this->wrapped().key_comp(); }
  value_compare value_comp() const { return this->wrapped().value_comp(); }

  template <typename K = key_type>
  iterator lower_bound(const KeyOrLike<K>& key) {
    return this->wrapped().lower_bound(key);
  }
  template <typename K = key_type>
  const_iterator lower_bound(const KeyOrLike<K>& key) const {
    return this->wrapped().lower_bound(key);
  }
  template <typename K = key_type>
  iterator upper_bound(const KeyOrLike<K>& key) {
    return this->wrapped().upper_bound(key);
  }
  template <typename K = key_type>
  const_iterator upper_bound(const KeyOrLike<K>& key) const {
    return this->wrapped().upper_bound(key);
  }
};

// The four unordered ones.
template <template <typename...> typename Template, typename A, typename... Arguments>
class Hashed : public Associative<Container<Template, A, Arguments...>> {
  using Below = Associative<Container<Template, A, Arguments...>>;

 protected:
  using TopLayer = Hashed;
  using typename Below::Wrap;
  using typename Below::Wrapped;

 public:
  using typename Below::value_type;
  using hasher = typename Wrapped::hasher;
  using key_equal = typename Wrapped::key_equal;
  using local_iterator = typename Wrapped::local_iterator;
  using const_local_iterator = typename Wrapped::const_local_iterator;

  using Below::Below;
  Hashed() = default;
  explicit Hashed(size_t buckets, const hasher& hash = hasher(), const key_equal& equal = key_equal(),
                  const A& /*unused*/ = A())
      : Below(Wrap{}, buckets, hash, equal) {}
  Hashed(size_t buckets, const A& /*unused*/) : Hashed(buckets) {}
  Hashed(size_t buckets, const hasher& hash, const A& /*unused*/) : Hashed(buckets, hash) {}

  template <LegacyIterator I>
  Hashed(I first, I last, size_t buckets = 0, const hasher& hash = hasher(), const key_equal& equal = key_equal(),
         const A& /*unused*/ = A())
      : Below(Wrap{}, first, last, buckets, hash, equal) {}
  template <LegacyIterator I>
  Hashed(I first, I last, const A& /*unused*/) : Hashed(first, last) {}
  template <LegacyIterator I>
  Hashed(I first, I last, size_t buckets, const A& /*unused*/) : Hashed(first, last, buckets) {}
  template <LegacyIterator I>
  Hashed(I first, I last, size_t buckets, const hasher& hash, const A& /*unused*/)
      : Hashed(first, last, buckets, hash) {}

  Hashed(std::initializer_list<value_type> values, size_t buckets = 0, const hasher& hash = hasher(),
         const key_equal& equal = key_equal(), const A& /*unused*/ = A())
      : Below(Wrap{}, values, buckets, hash, equal) {}
  Hashed(std::initializer_list<value_type> values, const A& /*unused*/) : Hashed(values) {}
  Hashed(std::initializer_list<value_type> values, size_t buckets, const A& /*unused*/) : Hashed(values, buckets) {}
  Hashed(std::initializer_list<value_type> values, size_t buckets, const hasher& hash, const A& /*unused*/)
      : Hashed(values, buckets, hash) {}

#ifdef __cpp_lib_containers_ranges
  template <RangeOf<value_type> R>
  Hashed(std::from_range_t tag, R&& range, size_t buckets = 0, const hasher& hash = hasher(),
         const key_equal& equal = key_equal(), const A& /*unused*/ = A())
      : Below(Wrap{}, tag, std::forward<R>(range), buckets, hash, equal) {}
  template <RangeOf<value_type> R>
  Hashed(std::from_range_t tag, R&& range, const A& /*unused*/) : Hashed(tag, std::forward<R>(range)) {}
  template <RangeOf<value_type> R>
  Hashed(std::from_range_t tag, R&& range, size_t buckets, const A& /*unused*/)
      : Hashed(tag, std::forward<R>(range), buckets) {}
  template <RangeOf<value_type> R>
  Hashed(std::from_range_t tag, R&& range, size_t buckets, const hasher& hash, const A& /*unused*/)
      : Hashed(tag, std::forward<R>(range), buckets, hash) {}
#endif

  hasher hash_function() const { return this->wrapped().hash_function(); }
  key_equal key_eq() const { return this->wrapped().key_eq(); }

  using Below::begin;
  using Below::cbegin;
  using Below::cend;
  using Below::end;
  local_iterator begin(size_t index) { return this->wrapped().begin(index); }
  local_iterator end(size_t index) { return this->wrapped().end(index); }
  const_local_iterator begin(size_t index) const { return this->wrapped().begin(index); }
  const_local_iterator end(size_t index) const { return this->wrapped().end(index); }
  const_local_iterator cbegin(size_t index) const { return begin(index); }
  const_local_iterator cend(size_t index) const { return end(index); }

  size_t bucket(const typename Below::key_type& key) const { return this->wrapped().bucket(key); }
  size_t bucket_size(size_t index) const { return this->wrapped().bucket_size(index); }
  size_t bucket_count() const noexcept { return this->wrapped().bucket_count(); }
  size_t max_bucket_count() const noexcept { return this->wrapped().max_bucket_count(); }
  float load_factor() const noexcept { return this->wrapped().load_factor(); }
  float max_load_factor() const noexcept { return this->wrapped().max_load_factor(); }
  void max_load_factor(float factor) { this->wrapped().max_load_factor(factor); }
  void rehash(size_t buckets) { this->wrapped().rehash(buckets); }
  void reserve(size_t count) { this->wrapped().reserve(count); }
};

// map and unordered_map.
template <typename Below>
class UniqueMap : public Below {
 protected:
  using TopLayer = UniqueMap;

 public:
  using Below::Below;
  using typename Below::const_iterator;
  using typename Below::iterator;
  using typename Below::key_type;
  using mapped_type = typename Below::Wrapped::mapped_type;
  using insert_return_type = typename Below::NodeInsertion;

  mapped_type& operator[](const key_type& key) { return this->wrapped()[key]; }
  mapped_type& operator[](key_type&& key) { return this->wrapped()[std::move(key)]; }
  mapped_type& at(const key_type& key) { return this->wrapped().at(key); }
  const mapped_type& at(const key_type& key) const { return this->wrapped().at(key); }

  template <typename... Args>
  std::pair<iterator, bool> try_emplace(const key_type& key, Args&&... args) {
    return this->wrapped().try_emplace(key, std::forward<Args>(args)...);
  }
  template <typename... Args>
  std::pair<iterator, bool> try_emplace(key_type&& key, Args&&... args) {
    return this->wrapped().try_emplace(std::move(key), std::forward<Args>(args)...);
  }
  template <typename... Args>
  iterator try_emplace(const_iterator hint, const key_type& key, Args&&... args) {
    return this->wrapped().try_emplace(hint, key, std::forward<Args>(args)...);
  }
  template <typename... Args>
  iterator try_emplace(const_iterator hint, key_type&& key, Args&&... args) {
    return this->wrapped().try_emplace(hint, std::move(key), std::forward<Args>(args)...);
  }

  template <typename Mapped>
  std::pair<iterator, bool> insert_or_assign(const key_type& key, Mapped&& value) {
    return this->wrapped().insert_or_assign(key, std::forward<Mapped>(value));
  }
  template <typename Mapped>
  std::pair<iterator, bool> insert_or_assign(key_type&& key, Mapped&& value) {
    return this->wrapped().insert_or_assign(std::move(key), std::forward<Mapped>(value));
  }
  template <typename Mapped>
  iterator insert_or_assign(const_iterator hint, const key_type& key, Mapped&& value) {
    return this->wrapped().insert_or_assign(hint, key, std::forward<Mapped>(value));
  }
  template <typename Mapped>
  iterator insert_or_assign(const_iterator hint, key_type&& key, Mapped&& value) {
    return this->wrapped().insert_or_assign(hint, std::move(key), std::forward<Mapped>(value));
  }
};

}  // namespace tern::gc::layers

template <typename K, typename Less, tern::gc::Manages<K> A>
class TERN_NEVER_PACKED tern::gc::unchecked::set<K, Less, A>
    : public tern::gc::layers::Ordered<tern::gc::unchecked::set, A, K, Less> {
  TERN_INHERIT_LAYERS(set)
  using insert_return_type = typename set::NodeInsertion;
};

template <typename K, typename Less, tern::gc::Manages<K> A>
class TERN_NEVER_PACKED tern::gc::unchecked::multiset<K, Less, A>
    : public tern::gc::layers::Ordered<tern::gc::unchecked::multiset, A, K, Less> {
  TERN_INHERIT_LAYERS(multiset)
};

template <typename K, typename V, typename Less, tern::gc::ManagesPairs<K, V> A>
class TERN_NEVER_PACKED tern::gc::unchecked::map<K, V, Less, A>
    : public tern::gc::layers::UniqueMap<tern::gc::layers::Ordered<tern::gc::unchecked::map, A, K, V, Less>> {
  TERN_INHERIT_LAYERS(map)
};

template <typename K, typename V, typename Less, tern::gc::ManagesPairs<K, V> A>
class TERN_NEVER_PACKED tern::gc::unchecked::multimap<K, V, Less, A>
    : public tern::gc::layers::Ordered<tern::gc::unchecked::multimap, A, K, V, Less> {
  TERN_INHERIT_LAYERS(multimap)
  using mapped_type = V;
};

template <typename K, typename Hasher, typename Equal, tern::gc::Manages<K> A>
class TERN_NEVER_PACKED tern::gc::unchecked::unordered_set<K, Hasher, Equal, A>
    : public tern::gc::layers::Hashed<tern::gc::unchecked::unordered_set, A, K, Hasher, Equal> {
  TERN_INHERIT_LAYERS(unordered_set)
  using insert_return_type = typename unordered_set::NodeInsertion;
};

template <typename K, typename Hasher, typename Equal, tern::gc::Manages<K> A>
class TERN_NEVER_PACKED tern::gc::unchecked::unordered_multiset<K, Hasher, Equal, A>
    : public tern::gc::layers::Hashed<tern::gc::unchecked::unordered_multiset, A, K, Hasher, Equal> {
  TERN_INHERIT_LAYERS(unordered_multiset)
};

template <typename K, typename V, typename Hasher, typename Equal, tern::gc::ManagesPairs<K, V> A>
class TERN_NEVER_PACKED tern::gc::unchecked::unordered_map<K, V, Hasher, Equal, A>
    : public tern::gc::layers::UniqueMap<
          tern::gc::layers::Hashed<tern::gc::unchecked::unordered_map, A, K, V, Hasher, Equal>> {
  TERN_INHERIT_LAYERS(unordered_map)
};

template <typename K, typename V, typename Hasher, typename Equal, tern::gc::ManagesPairs<K, V> A>
class TERN_NEVER_PACKED tern::gc::unchecked::unordered_multimap<K, V, Hasher, Equal, A>
    : public tern::gc::layers::Hashed<tern::gc::unchecked::unordered_multimap, A, K, V, Hasher, Equal> {
  TERN_INHERIT_LAYERS(unordered_multimap)
  using mapped_type = V;
};
