// An array for the collector's own bookkeeping. It never calls malloc, and says so when there is no memory to grow.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <type_traits>

#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"

namespace tern::gc {

// Growing may move the elements. Capacity that has never been used takes no memory.
template <typename T>
class GrowingArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) const { return items_[index]; }
  T& back() const { return items_[size_ - 1]; }
  std::span<T> items() const { return {items_, size_}; }

  [[nodiscard]] TERN_INLINE bool reserve(size_t count) { return count <= capacity_ || grow(count); }
  [[nodiscard]] TERN_INLINE bool try_push(const T& item) { return reserve(size_ + 1) && (push(item), true); }

  // These two need the room to be reserved.
  TERN_INLINE void push(const T& item) { items_[size_++] = item; }
  void append_zeros(size_t count) {
    base::fill(items_ + size_, count * sizeof(T), 0);
    size_ += count;
  }

  T pop() { return items_[--size_]; }
  void truncate(size_t count) { size_ = count; }

  // Empties it, and gives its memory back. It keeps some room, for the day when the kernel has none to give.
  void release() {
    size_ = 0;
    if (items_ == nullptr) return;
    static_cast<void>(resize_mapping(kSmallest));
    base::discard(reinterpret_cast<std::byte*>(items_), bytes_);
  }

  void unmap() {
    if (items_ != nullptr) base::unreserve(reinterpret_cast<std::byte*>(items_), bytes_);
    *this = {};
  }

 private:
  static constexpr size_t kSmallest = size_t{64} << 10;

  [[gnu::noinline]] bool grow(size_t count) {
    return resize_mapping(std::max({base::align_up(count * sizeof(T), kSmallest), 2 * bytes_, kSmallest}));
  }

  bool resize_mapping(size_t bytes) {
    void* const moved = base::try_remap_zeroed(items_, bytes_, bytes);
    if (moved == nullptr) return false;
    items_ = static_cast<T*>(moved);
    bytes_ = bytes;
    capacity_ = bytes / sizeof(T);
    return true;
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  size_t bytes_ = 0;
};

}  // namespace tern::gc
