// Slice<T>: a window on a managed array.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <new>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/elements.h"
#include "tern/gc/internal/sequence.h"
#include "tern/gc/make.h"
#include "tern/gc/vector.h"

namespace tern {

// As std::span, but it keeps its whole array alive. Copies share the elements, and a const Slice does not make them
// const. Elements that have destructors are destroyed by the collector, when the array dies. Comparisons go by the
// elements. A size that is too large throws std::length_error, and a window out of bounds std::out_of_range.
template <typename T>
class Slice : public gc::Sequence<Slice<T>, T, T>, gc::ComparedByElements<Slice<T>> {
  using Value = std::remove_cv_t<T>;

 public:
  using element_type = T;

  constexpr Slice() noexcept = default;

  // Each of these makes a new array. With only a count, its elements are value-initialised.
  explicit Slice(size_t count) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_pointer_v<T> ||
                  (gc::kCopiesAsWords<Value> && !gc::kPointerFree<Value>)) {
      create(count, [](void*) {});  // Zeros already, and a large array's pages stay untouched.
    } else {
      create(count, [](void* at) { ::new (at) Value(); });
    }
  }
  Slice(size_t count, const T& value) {
    create(count, [&](void* at) { ::new (at) Value(value); });
  }
  template <gc::LegacyIterator I>
  Slice(I first, I last) {
    if constexpr (std::forward_iterator<I> || std::sized_sentinel_for<I, I>) {
      create(std::ranges::distance(first, last), [&](void* at) { ::new (at) Value(*first++); });
    } else {
      Vector<Value> all(first, last);
      *this = Slice(std::make_move_iterator(all.begin()), std::make_move_iterator(all.end()));
    }
  }
  Slice(std::initializer_list<Value> values) : Slice(values.begin(), values.end()) {}

  Slice(const Slice&) noexcept = default;
  Slice& operator=(const Slice&) noexcept = default;
  Slice(Slice&& other) noexcept : data_(std::move(other.data_)), size_(std::exchange(other.size_, 0)) {}
  Slice& operator=(Slice&& other) noexcept {
    data_ = std::move(other.data_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  template <typename U>
    requires std::is_same_v<const U, T> && (!std::is_const_v<U>)
  Slice(const Slice<U>& other) noexcept : data_(gc::Adopt{}, other.data()), size_(other.size()) {}

  T* data() const noexcept { return data_.get(); }
  size_t size() const noexcept { return size_; }
  size_t size_bytes() const noexcept { return size_ * sizeof(T); }

  // The elements from `from` up to but not including `to`. An empty window holds no array.
  [[nodiscard]] Slice sub(size_t from, size_t to) const {
    if (to > size_) gc::throw_out_of_range("Slice::sub", to, size_);
    if (from > to) gc::throw_out_of_range("Slice::sub", from, to);
    Slice window;
    if (from != to) window.data_ = {gc::Adopt{}, data() + from};
    window.size_ = to - from;
    return window;
  }
  [[nodiscard]] Slice sub(size_t from) const { return sub(from, size_); }
  [[nodiscard]] Slice first(size_t count) const { return sub(0, count); }
  [[nodiscard]] Slice last(size_t count) const {
    if (count > size_) gc::throw_out_of_range("Slice::last", count, size_);
    return sub(size_ - count);
  }

  // A copy of the elements in an array of their own, which lets a large array go.
  [[nodiscard]] Slice<Value> clone() const { return Slice<Value>(this->cbegin(), this->cend()); }

 private:
  template <typename Construct>
  void create(size_t count, Construct construct) {
    if (count == 0) return;
    if (count > this->max_size()) gc::throw_length_error("Slice");
    if constexpr (std::is_trivially_destructible_v<T>) {
      data_ = gc::allocate_array<Value>(count);
      auto* const elements = const_cast<Value*>(data());
      for (size_t i = 0; i < count; ++i) construct(elements + i);
    } else {
      const Ptr<gc::ArrayHeader> header = gc::allocate_destructible_array<Value>(count);
      auto* const elements = static_cast<Value*>(header->elements);
      for (; header->constructed < count; ++header->constructed) construct(elements + header->constructed);
      data_ = {gc::Adopt{}, elements};
    }
    size_ = count;
  }

  Ptr<T> data_;
  size_t size_ = 0;
};

template <gc::LegacyIterator I>
Slice(I, I) -> Slice<typename std::iterator_traits<I>::value_type>;
template <typename T>
Slice(std::initializer_list<T>) -> Slice<T>;

}  // namespace tern

template <typename T>
inline constexpr bool std::ranges::enable_borrowed_range<tern::Slice<T>> = true;
template <typename T>
inline constexpr bool std::ranges::enable_view<tern::Slice<T>> = true;
