// What the specialisations of the standard containers share, except std::vector. Not for users.
//
// Each wraps libstdc++'s own container, whose allocator puts every block on the wrapper's BlockList. Most members only
// forward. Those that pass nodes to another container or a node handle also move their blocks, so no two containers
// ever share a list. The wrapped one lies in raw bytes, for a base or a member would force a destructor on the wrapper,
// and so on every object that has one.
//
// The members come in layers, here and in std_sequences.h and std_associative.h, so that each container has exactly
// those of the standard: generic code tells containers apart by them.
#pragma once

#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/blocks.h"
#include "tern/gc/internal/debugger_view.h"
#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/sequence.h"
#include "tern/gc/internal/std_elements.h"

// Opens the body of a specialisation. A base class cannot provide the assignment: `list = {first, last}` would be
// ambiguous between its own and the specialisation's.
#define TERN_INHERIT_LAYERS(name)                                            \
 public:                                                                     \
  using name::TopLayer::TopLayer;                                            \
  name& operator=(std::initializer_list<typename name::value_type> values) { \
    this->wrapped() = values;                                                \
    return *this;                                                            \
  }

namespace tern::gc::layers {

template <typename A>
struct Rebound;
template <template <typename> typename A, typename T>
struct Rebound<A<T>> : std::type_identity<BlockAllocator<T>> {};

template <typename Container>
struct HasTrivialFunctions : std::true_type {};
template <typename Container>
  requires requires { typename Container::key_compare; }
struct HasTrivialFunctions<Container> : std::is_trivially_destructible<typename Container::key_compare> {};
template <typename Container>
  requires requires { typename Container::hasher; }
struct HasTrivialFunctions<Container>
    : std::conjunction<std::is_trivially_destructible<typename Container::hasher>,
                       std::is_trivially_destructible<typename Container::key_equal>> {};

// The bottom layer of `Template<Arguments..., A>`.
template <template <typename...> typename Template, typename A, typename... Arguments>
class Container : ContainerRoom<Template<Arguments..., typename Rebound<A>::type>> {
 protected:
  using Specialised = Template<Arguments..., A>;
  using Wrapped = Template<Arguments..., typename Rebound<A>::type>;

 public:
  using value_type = typename Wrapped::value_type;
  using allocator_type = A;  // Accepted wherever the container takes one, and never used.
  using size_type = size_t;
  using difference_type = ptrdiff_t;
  using reference = value_type&;
  using const_reference = const value_type&;
  using pointer = value_type*;
  using const_pointer = const value_type*;
  using iterator = typename Wrapped::iterator;
  using const_iterator = typename Wrapped::const_iterator;

  Container() noexcept(std::is_nothrow_default_constructible_v<Wrapped>) : Container(Wrap{}) {}
  explicit Container(const A& /*unused*/) noexcept(std::is_nothrow_default_constructible_v<Wrapped>) : Container() {}
  Container(const Container& other) : Container(Wrap{}, other.wrapped()) {}
  Container(const Specialised& other, const A& /*unused*/) : Container(other) {}
  Container(Container&& other) noexcept(std::is_nothrow_move_constructible_v<Wrapped>) {
    if constexpr (kAllocatesWhenEmpty) {
      wrap();
      swap_contents(other);
    } else {
      wrap(std::move(other.wrapped()));
      block_list_.take(other.block_list_);
    }
  }
  Container(Specialised&& other, const A& /*unused*/) noexcept(std::is_nothrow_move_constructible_v<Wrapped>)
      : Container(std::move(other)) {}

  Container& operator=(const Container& other) {
    wrapped() = other.wrapped();
    return *this;
  }
  Container& operator=(Container&& other) noexcept(std::is_nothrow_move_assignable_v<Wrapped>) {
    if constexpr (kAllocatesWhenEmpty) {
      swap_contents(other);
      other.clear();
    } else {
      Container held(std::move(other));
      swap_contents(held);
      held.clear();  // Or a dead local would retain the old elements.
    }
    return *this;
  }

  ~Container()
    requires(HasTrivialFunctions<Wrapped>::value && AllSurelyDieUntouched<value_type>::value)
  = default;
  // The blocks are left to the collector as they are.
  ~Container() {
    if constexpr (!HasTrivialFunctions<Wrapped>::value) {
      std::destroy_at(&wrapped());
    } else if constexpr (!OnlyText<value_type>::value) {
      for (const value_type& element : wrapped()) std::destroy_at(std::addressof(element));
    }
    std::memset(static_cast<void*>(this), 0, sizeof *this);
    base::escape(this);
  }

  A get_allocator() const noexcept { return A(); }

  iterator begin() noexcept { return wrapped().begin(); }
  iterator end() noexcept { return wrapped().end(); }
  const_iterator begin() const noexcept { return wrapped().begin(); }
  const_iterator end() const noexcept { return wrapped().end(); }
  const_iterator cbegin() const noexcept { return begin(); }
  const_iterator cend() const noexcept { return end(); }

  [[nodiscard]] bool empty() const noexcept { return wrapped().empty(); }
  size_t max_size() const noexcept { return wrapped().max_size(); }
  void clear() noexcept { wrapped().clear(); }
  void swap(Specialised& other) noexcept(std::is_nothrow_swappable_v<Wrapped>) { swap_contents(other); }

  // These are better matches than the standard library's, which would look inside.
  friend bool operator==(const Specialised& a, const Specialised& b) { return a.wrapped() == b.wrapped(); }
  template <typename Same = Wrapped>
  friend auto operator<=>(const Specialised& a, const Specialised& b)
      -> decltype(std::declval<const Same&>() <=> std::declval<const Same&>()) {
    return a.wrapped() <=> b.wrapped();
  }

 protected:
  // Selects the constructor that takes the wrapped container's arguments, less the allocator.
  struct Wrap {
    explicit Wrap() = default;
  };
  template <typename... Args>
  explicit Container(Wrap /*tag*/, Args&&... args) {
    wrap(std::forward<Args>(args)...);
  }

  Wrapped& wrapped() noexcept { return *reinterpret_cast<Wrapped*>(this->container_bytes); }
  const Wrapped& wrapped() const noexcept { return *reinterpret_cast<const Wrapped*>(this->container_bytes); }
  BlockList& block_list() noexcept { return block_list_; }

  // Calls the wrapped container's merge, in time linear in the size of `source`.
  template <template <typename...> typename Source, typename... SourceArguments, typename... Compare>
  void merge_from(Container<Source, A, SourceArguments...>& source, Compare&... compare) {
    if (&source.block_list_ == &block_list_) return;
    NodesInTransit nodes(source.block_list_, block_list_);
    for (const value_type& element : source) nodes.add(std::addressof(element));
    const Rollback always([&] {
      for (const value_type& element : source) nodes.note_stayed(std::addressof(element));
    });
    wrapped().merge(source.wrapped(), std::move(compare)...);
  }

 private:
  template <template <typename...> typename, typename, typename...>
  friend class Container;

  // A deque does. Moving one would leave the source with blocks that the target allocated, or the reverse.
  static constexpr bool kAllocatesWhenEmpty = requires(Wrapped& container) { container.shrink_to_fit(); };

  template <typename... Args>
  TERN_INLINE void wrap(Args&&... args) {
    ::new (static_cast<void*>(this->container_bytes))
        Wrapped(std::forward<Args>(args)..., typename Wrapped::allocator_type(block_list_));
  }

  void swap_contents(Container& other) {
    wrapped().swap(other.wrapped());
    block_list_.swap(other.block_list_);
  }

  BlockList block_list_;
};

// All but forward_list.
template <typename Below>
class Sized : public Below {
 public:
  using Below::Below;

  size_t size() const noexcept { return this->wrapped().size(); }
};

// All but forward_list and the unordered ones.
template <typename Below>
class Reversible : public Below {
 public:
  using Below::Below;
  using reverse_iterator = std::reverse_iterator<typename Below::iterator>;
  using const_reverse_iterator = std::reverse_iterator<typename Below::const_iterator>;

  reverse_iterator rbegin() noexcept { return this->wrapped().rbegin(); }
  reverse_iterator rend() noexcept { return this->wrapped().rend(); }
  const_reverse_iterator rbegin() const noexcept { return this->wrapped().rbegin(); }
  const_reverse_iterator rend() const noexcept { return this->wrapped().rend(); }
  const_reverse_iterator crbegin() const noexcept { return rbegin(); }
  const_reverse_iterator crend() const noexcept { return rend(); }
};

}  // namespace tern::gc::layers
