// How a container that knows nothing of the collector keeps its nodes in the managed heap. Not for users.
//
// Its links are raw pointers, which it moves with no barrier. A marker that relied on them could lose a subtree to a
// rotation, a minor cycle would miss a young node under an old one, and a container in malloc's memory would hold
// nothing at all. So nothing relies on them. Each block begins with a link of our own, which has the barrier, and the
// container holds the first block likewise:
//
//     container ==> block ==> block ==> block          ==> has the barrier
//                       ^--------+ ^-------+           --> only for unlinking
//
// To the collector that is a plain list of Ptrs. A block is on it from before the container sees it until the container
// has given it back. Whenever one leaves a list for another, a Link on the stack or in a node handle holds it
// meanwhile.
//
// The marker also follows the raw links, as it does any word. They only lead to what is alive anyway, and let it mark a
// tree or a hash table many nodes at a time. But a stale one would retain what it points at. So a block is zeroed when
// it is given back, an extracted node loses its links, and a deque's map, which keeps old entries, is not scanned
// once it has grown.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <new>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/allocation.h"
#include "tern/gc/internal/barrier.h"
#include "tern/gc/internal/elements.h"
#include "tern/gc/internal/text_elements.h"

namespace tern::gc {

struct Block;

// A Ptr<Block>, for ptr.h includes this file.
class Link {
 public:
  constexpr Link() noexcept = default;
  TERN_INLINE explicit Link(Block* block) noexcept { set(block); }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  Block* get() const noexcept { return block_; }
  TERN_INLINE void set(Block* block) noexcept {
    block_ = block;
    write_barrier(this, block);
  }
  TERN_INLINE void take(Link& other) noexcept {
    set(other.block_);
    other.set(nullptr);
  }

 private:
  Block* block_ = nullptr;
};

// A pointer that the collector does not take for one. It retains nothing, and costs a marker no look-up.
template <typename T>
class Unseen {
 public:
  constexpr Unseen() noexcept = default;
  Unseen(T* address) noexcept : negated_(-reinterpret_cast<uintptr_t>(address)) {}

  operator T*() const noexcept { return reinterpret_cast<T*>(-negated_); }
  T* operator->() const noexcept { return *this; }

 private:
  uintptr_t negated_ = 0;
};

struct Block {
  Link next;
  Unseen<Block> previous;  // The first block's is the last. Null while it is on no list.
};

// A block of a fixed size has a type of its own in the heap, so it is allocated inline, and reports can name it.
template <typename Node>
struct NodeBlock {
  Block block;
  alignas(Node) std::byte room[sizeof(Node)];
};

// One of a deque's arrays. Its iterators point at the end, which must not be the start of another block.
template <typename T>
struct DequeArray {
  alignas(T) std::byte elements[unchecked::__deque_buf_size(sizeof(T)) * sizeof(T) + 1];
};

// Every node of libstdc++'s has this.
template <typename Node>
using ElementOf = std::remove_pointer_t<decltype(std::declval<Node&>()._M_valptr())>;

template <typename Node>
  requires kOwnsOnlyText<ElementOf<Node>>
inline constexpr size_t (*kFreeText<NodeBlock<Node>>)(std::byte*, size_t) = [](std::byte* slot, size_t /*size*/) {
  return gc::free_text<ElementOf<Node>>(
      *std::launder(reinterpret_cast<Node*>(slot + offsetof(NodeBlock<Node>, room)))->_M_valptr());
};
template <typename T>
  requires kOwnsOnlyText<T>
inline constexpr size_t (*kFreeText<NodeBlock<DequeArray<T>>>)(std::byte*, size_t) =
    [](std::byte* slot, size_t /*size*/) {
      return gc::free_text_in<T>(slot + offsetof(NodeBlock<DequeArray<T>>, room), sizeof(DequeArray<T>::elements));
    };

// The size and kind of any other block.
struct ArrayShape {
  template <typename T>
  static constexpr ArrayShape of(size_t count, bool scanned) {
    if (count > max_elements<T>()) std::__throw_bad_array_new_length();
    return {count * sizeof(T), alignof(T), scanned};
  }

  size_t size;
  size_t alignment;
  bool scanned;
};

// Makes a block that is on no list, and has `held` hold it. Returns its room.
std::byte* allocate_array_block(const ArrayShape& shape, Link& held);
Block* block_of_array(void* room, const ArrayShape& shape) noexcept;
// Leaves nothing in a block's room that could retain an object.
void wipe_array(void* room, const ArrayShape& shape) noexcept;

// The blocks of one container. It is as safe between threads as a plain container is.
class BlockList {
 public:
  bool empty() const noexcept { return first_.get() == nullptr; }

  TERN_INLINE void add(Block* block) noexcept {
    if (Block* const first = first_.get()) {
      Block* const last = std::exchange(first->previous, block);
      block->previous = last;
      last->next.set(block);
    } else {
      block->previous = block;
      first_.set(block);
    }
  }
  // The caller holds it, to keep it or to have it last until this returns.
  void remove(const Link& held) noexcept;

  // Into an empty list.
  TERN_INLINE void take(BlockList& other) noexcept {
    first_.take(other.first_);
    spare_ = std::exchange(other.spare_, nullptr);
  }
  void swap(BlockList& other) noexcept {
    BlockList held;
    held.take(*this);
    take(other);
    other.take(held);
  }

  // These are for nodes that pass between containers, and take the address of the element in one.
  void take_all(BlockList& from) noexcept;
  void take_node(BlockList& from, const void* element) noexcept;
  void extract_node(const void* element, Link& holder) noexcept;

  // A container that erases and inserts in turn gets its own blocks back, without making work for the collector.
  TERN_INLINE void* reuse() noexcept {
    Spare* const spare = spare_;
    if (spare != nullptr) {
      spare_ = std::exchange(*spare, {}).next;
      base::escape(spare);  // Or the node's constructor lets the compiler drop the zeroing.
    }
    return spare;
  }
  // Takes back a block of the one size that reuse() gives out. `list` is not read if the block is on none.
  static void recycle(BlockList* list, Block* block, void* room, size_t size) noexcept;

  void* allocate_array(const ArrayShape& shape);
  void free_array(void* room, const ArrayShape& shape) noexcept;

 private:
  // In the room of a block that is free but still on the list. It ends before any string there has its capacity.
  struct Spare {
    Unseen<Spare> next;
    size_t bytes;  // With those after it.
  };

  void drop_spares() noexcept;

  Link first_;
  Unseen<Spare> spare_;
};

// Holds the nodes of a container while it merges into another, which may stop at any of them.
class NodesInTransit {
 public:
  NodesInTransit(BlockList& from, BlockList& to) noexcept : from_(from), to_(to) {}
  // Puts each node on the list of `to`, except those that stayed.
  ~NodesInTransit();

  void add(const void* element) noexcept;
  static void note_stayed(const void* element) noexcept;

 private:
  BlockList& from_;
  BlockList& to_;
  Link first_;
};

// The allocator of the libstdc++ container inside a specialisation, whose elements are `Element`s. Every copy serves
// the list of that one container. They claim to be equal all the same, because the specialisation moves blocks to the
// right list whenever nodes change hands.
template <typename T, typename Element = T>
class BlockAllocator {
 public:
  using value_type = T;
  using is_always_equal = std::true_type;
  template <typename U>
  struct rebind {
    using other = BlockAllocator<U, Element>;
  };

  BlockAllocator() = default;  // Only so that the container can be asked what its own default constructor throws.
  explicit BlockAllocator(BlockList& list) noexcept : list_(&list) {}
  template <typename U>
  BlockAllocator(const BlockAllocator<U, Element>& other) noexcept : list_(other.list_) {}

  TERN_INLINE T* allocate(size_t count) {
    if constexpr (kIsIndex) {
      if (is_first_index(count)) return allocate_inline<T[kFirstIndex]>();
      return static_cast<T*>(list_->allocate_array(index_shape(count)));
    } else {
      if (void* const room = list_->reuse()) return static_cast<T*>(room);
      return allocate_inline<Node>();
    }
  }

  void deallocate(T* room, size_t count) noexcept {
    if constexpr (kIsIndex) {
      list_->free_array(room, index_shape(count));
    } else {
      auto* const block = reinterpret_cast<std::byte*>(room) - offsetof(NodeBlock<Node>, room);
      BlockList::recycle(list_, reinterpret_cast<Block*>(block), room, sizeof(Node));
    }
  }

  template <typename... Args>
    requires kOwnsOnlyText<Element> && std::is_constructible_v<Element, Args...>
  void construct(Element* place, Args&&... args) noexcept(std::is_nothrow_constructible_v<Element, Args...>) {
    gc::construct_element(place, std::forward<Args>(args)...);
  }
  void destroy(Element* element) noexcept { vacate(element, 1); }

  static constexpr size_t max_size() noexcept { return max_elements<T>(); }

  template <typename U>
  bool operator==(const BlockAllocator<U, Element>& /*other*/) const noexcept {
    return true;
  }

 private:
  template <typename, typename>
  friend class BlockAllocator;

  // A T is a node, an element of a deque, or an entry of an index: a hash table's buckets or a deque's map.
  static constexpr bool kIsIndex = std::is_pointer_v<T> && !std::is_same_v<T, Element>;
  static constexpr bool kIsDequeMap = std::is_same_v<T, Element*>;
  using Node = std::conditional_t<std::is_same_v<T, Element>, DequeArray<T>, T>;

  // The entries that libstdc++ starts an index with. Most containers never need more. Any number would be correct.
  static constexpr size_t kFirstIndex = kIsDequeMap ? 8 : 13;

  // A deque's first map is scanned too, as long as the arrays that its old entries retain are small.
  static constexpr bool is_first_index(size_t count) {
    return count == kFirstIndex && (!kIsDequeMap || unchecked::__deque_buf_size(sizeof(Element)) > 1);
  }
  static constexpr ArrayShape index_shape(size_t count) {
    return ArrayShape::of<T>(count, !kIsDequeMap || is_first_index(count));
  }

  template <typename Room>
  TERN_INLINE T* allocate_inline() {
    auto* const node = reinterpret_cast<NodeBlock<Room>*>(KindOf<NodeBlock<Room>>::allocate());
    list_->add(&node->block);
    return reinterpret_cast<T*>(node->room);
  }

  Unseen<BlockList> list_;  // A node handle has a copy, and must not retain the container.
};

}  // namespace tern::gc
