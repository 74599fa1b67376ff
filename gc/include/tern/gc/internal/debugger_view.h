// What gdb's printers for libstdc++ read of a container, under the names that they look for. Not for users.
//
// They choose by the class's name, so they take a specialisation for the real thing. That lies in raw bytes, and one of
// these is laid over it. No code reads them. libstdc++'s ABI fixes the offsets.
#pragma once

#include <cstddef>

#include "tern/gc/internal/fwd.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace tern::gc {

template <typename Container>
struct DebuggerView;

template <typename T, typename A>
struct DebuggerView<unchecked::forward_list<T, A>> {
  void* allocator;
  struct {
    void* _M_next;
  } _M_head;
};

template <typename T, typename A>
struct DebuggerView<unchecked::list<T, A>> {
  void* allocator;
  struct Node {
    Node *_M_next, *_M_prev;
  } _M_node;
};

template <typename T, typename A>
struct DebuggerView<unchecked::deque<T, A>> {
  void* allocator;
  T** _M_map;
  size_t _M_map_size;
  struct {
    T *_M_cur, *_M_first, *_M_last, **_M_node;
  } _M_start, _M_finish;
};

template <typename Container>
  requires requires { typename Container::key_compare; }
struct DebuggerView<Container> {
  struct {
    std::byte allocator_and_comparison[sizeof(Container) - sizeof(std::_Rb_tree_header)];
    std::_Rb_tree_node_base _M_header;
    size_t _M_node_count;
  } _M_impl;
};

template <bool kCachesHashes>
struct HashTraitsView {};

// The printer takes the type of a node from the second template argument and the tenth. GCC describes only named ones.
template <typename Container, typename Element, typename T2, typename T3, typename T4, typename T5, typename T6,
          typename T7, typename T8, typename Traits>
struct HashTableView : Traits {
  static constexpr size_t kFromFirstNode = 3 * sizeof(void*) + sizeof(std::__detail::_Prime_rehash_policy);

  std::byte functions_and_buckets[sizeof(Container) - kFromFirstNode];
  struct {
    void* _M_nxt;
  } _M_before_begin;
  size_t _M_element_count;
};

template <typename Container>
struct ViewOf : std::type_identity<DebuggerView<Container>> {};
template <typename Container>
  requires requires { typename Container::hasher; }
struct ViewOf<Container>
    : std::type_identity<HashTableView<
          Container, typename Container::value_type, void, void, void, void, void, void, void,
          HashTraitsView<std::__cache_default<typename Container::key_type, typename Container::hasher>::value>>> {};

// Room for a container whose destructor may never run.
template <typename Container>
struct ContainerRoom {
  union {
    alignas(Container) std::byte container_bytes[sizeof(Container)];
    typename ViewOf<Container>::type _M_impl, _M_t, _M_h;  // For a sequence, a tree and a hash table.
  };
};

}  // namespace tern::gc
// NOLINTEND(readability-identifier-naming)
