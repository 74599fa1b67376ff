// Allocator<T>: keeps the elements of any allocator-aware container in managed memory.
#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include "tern/gc/atomic_ptr.h"
#include "tern/gc/internal/blocks.h"
#include "tern/gc/ptr.h"

namespace tern {
namespace gc {

// Holds the blocks that an Allocator and all its copies have given out. It allocates nothing until one is copied or
// used. Its copies may be used by different threads at once.
class SharedBlocks {
 public:
  constexpr SharedBlocks() noexcept = default;
  SharedBlocks(const SharedBlocks& other) noexcept : shared_(other.share()) {}
  SharedBlocks(SharedBlocks&& other) noexcept : shared_(other.shared_.load()) {}
  SharedBlocks& operator=(const SharedBlocks& other) noexcept {
    shared_ = other.share();
    return *this;
  }
  SharedBlocks& operator=(SharedBlocks&& other) noexcept;

  void swap(SharedBlocks& other) noexcept { shared_ = other.shared_.exchange(shared_.load()); }
  bool operator==(const SharedBlocks& other) const noexcept { return shared_.load() == other.shared_.load(); }

  void* allocate(const ArrayShape& shape);
  void deallocate(void* room, const ArrayShape& shape) noexcept;

 private:
  struct Shared;

  Ptr<Shared> share() const;

  mutable AtomicPtr<Shared> shared_;
};

// What Allocator<void> rebinds to, which is how Boost's small_vector makes its allocator. That container propagates an
// allocator even when it keeps its array, so it gets one that stays where it is.
template <typename T>
class StationaryAllocator : public Allocator<T> {
 public:
  using propagate_on_container_move_assignment = std::false_type;
  using propagate_on_container_swap = std::false_type;
  template <typename U>
  struct rebind {
    using other = std::conditional_t<std::is_void_v<U>, Allocator<void>, StationaryAllocator<U>>;
  };

  StationaryAllocator() = default;
  template <typename U>
  StationaryAllocator(const Allocator<U>& other) noexcept : Allocator<T>(other) {}

  StationaryAllocator select_on_container_copy_construction() const noexcept { return {}; }
};

}  // namespace gc

// Cycles are collected through a container that has one, whatever its element type:
//
//     std::vector<Edge, tern::Allocator<Edge>> edges;
//
// With a standard container there is nothing more to know. In any other, a block lives until it is deallocated, or
// until nothing reaches the allocator that gave it out, nor any copy of that. Only copies are equal, so as the standard
// requires, two containers that exchange nodes must have been given the same allocator. Freeing a block through another
// ends the process with a report.
template <typename T>
class Allocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  using is_always_equal = std::false_type;
  template <typename U>
  struct rebind {
    using other = std::conditional_t<std::is_void_v<T> && !std::is_void_v<U>, gc::StationaryAllocator<U>, Allocator<U>>;
  };

  constexpr Allocator() noexcept = default;
  template <typename U>
  Allocator(const Allocator<U>& other) noexcept : blocks_(other.blocks_) {}

  [[nodiscard]] T* allocate(size_t count) {
    static_assert(!std::is_base_of_v<std::_Sp_counted_base<>, T>,
                  "a shared_ptr would not keep managed memory alive: use make<T>() and Ptr<T>");
    return static_cast<T*>(blocks_.allocate(shape(count)));
  }
  void deallocate(T* room, size_t count) noexcept { blocks_.deallocate(room, shape(count)); }

  // Also zeroes the element, so that spare capacity keeps nothing alive.
  template <typename U>
  void destroy(U* element) noexcept {
    gc::vacate(const_cast<std::remove_cv_t<U>*>(element), 1);
  }

  // A copy of a container shares nothing with the original.
  Allocator select_on_container_copy_construction() const noexcept { return {}; }

  template <typename U>
  bool operator==(const Allocator<U>& other) const noexcept {
    return blocks_ == other.blocks_;
  }
  friend void swap(Allocator& a, Allocator& b) noexcept { a.blocks_.swap(b.blocks_); }

 private:
  template <typename>
  friend class Allocator;

  // Containers allocate raw room under any type, but an array of scalars holds no Ptr, and may hold stale links.
  static constexpr gc::ArrayShape shape(size_t count) { return gc::ArrayShape::of<T>(count, !std::is_scalar_v<T>); }

  gc::SharedBlocks blocks_;
};

}  // namespace tern
