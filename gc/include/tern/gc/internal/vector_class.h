// The definition of Vector. Include tern/gc/vector.h, which has its contract.
//
// The collector may scan the array at any moment. Elements that move within it do so one by one, through their own
// barriers: after a memmove, a Ptr could have passed from the unscanned part to the scanned one with nothing else
// holding it. Only a move to a new array goes in bulk, as the old one holds everything meanwhile.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <new>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/bounds.h"
#include "tern/gc/internal/elements.h"
#include "tern/gc/internal/sequence.h"

namespace tern {

template <typename T>
class Vector : public gc::Sequence<Vector<T>, T, const T>, gc::ComparedByElements<Vector<T>> {
  static_assert(!std::is_const_v<T>,
                "a Vector's elements cannot be const: make the Vector const, or use Slice<const T>");
  using Base = gc::Sequence<Vector, T, const T>;

 public:
  using typename Base::const_iterator;
  using typename Base::iterator;

  constexpr Vector() noexcept = default;
  explicit Vector(size_t count) { resize(count); }
  Vector(size_t count, const T& value) { resize(count, value); }
  template <gc::LegacyIterator I>
  Vector(I first, I last) : Vector() {
    append(first, last);
  }
  Vector(std::initializer_list<T> values) : Vector(values.begin(), values.end()) {}
  Vector(const Vector& other) : Vector(other.begin(), other.end()) {}
  Vector(Vector&& other) noexcept
      : data_(std::move(other.data_)),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}

  // Both work if `other` lies inside one of this vector's elements.
  Vector& operator=(const Vector& other) {
    if (this != &other) assign(other.begin(), other.end());
    return *this;
  }
  Vector& operator=(Vector&& other) noexcept {
    Vector(std::move(other)).swap(*this);
    return *this;
  }
  Vector& operator=(std::initializer_list<T> values) {
    assign(values);
    return *this;
  }

  ~Vector()
    requires gc::kDiesUntouched<T>
  = default;
  ~Vector() {
    if constexpr (!std::is_trivially_destructible_v<T>) {
      clear();
      data_ = nullptr;
    }
  }

  T* data() noexcept { return data_.get(); }
  const T* data() const noexcept { return data_.get(); }
  size_t size() const noexcept { return size_; }
  size_t capacity() const noexcept { return capacity_; }

  void reserve(size_t count) {
    if (count > capacity_) reallocate(count, 0, [](T*) {});
  }
  void shrink_to_fit() {
    if (size_ == 0) {
      *this = Vector();
    } else if (size_ < capacity_) {
      reallocate(size_, 0, [](T*) {});
    }
  }

  template <typename... Args>
  TERN_INLINE T& emplace_back(Args&&... args) {
    const size_t size = size_;
    if (size == capacity_) [[unlikely]] {
      return grow_and_emplace(std::forward<Args>(args)...);
    }
    T* const element = ::new (static_cast<void*>(data() + size)) T(std::forward<Args>(args)...);
    size_ = size + 1;
    return *element;
  }
  TERN_INLINE void push_back(const T& value) { emplace_back(value); }
  TERN_INLINE void push_back(T&& value) { emplace_back(std::move(value)); }
  void pop_back() {
    gc::check_not_empty("pop_back", size_);
    truncate(size_ - 1);
  }
  void clear() noexcept { truncate(0); }

  void resize(size_t count) { resize_with(count); }
  void resize(size_t count, const T& value) { resize_with(count, value); }

  template <gc::RangeOf<T> R>
  void append_range(R&& range) {
    append(std::ranges::begin(range), std::ranges::end(range));
  }

  template <typename... Args>
  iterator emplace(const_iterator position, Args&&... args) {
    const ptrdiff_t index = position - this->cbegin();
    gc::check_position("insert", index, size_);
    emplace_back(std::forward<Args>(args)...);
    T* const place = data() + index;
    if (T* const last = data() + size_ - 1; place != last) {
      T value(std::move(*last));
      std::move_backward(place, last, last + 1);
      *place = std::move(value);
    }
    return iterator(place);
  }
  iterator insert(const_iterator position, const T& value) { return emplace(position, value); }
  iterator insert(const_iterator position, T&& value) { return emplace(position, std::move(value)); }
  iterator insert(const_iterator position, size_t count, const T& value) {
    return insert_appended(position, [&] { append_copies(count, value); });
  }
  template <gc::LegacyIterator I>
  iterator insert(const_iterator position, I first, I last) {
    return insert_appended(position, [&] { append(first, last); });
  }
  iterator insert(const_iterator position, std::initializer_list<T> values) { return insert_range(position, values); }
  template <gc::RangeOf<T> R>
  iterator insert_range(const_iterator position, R&& range) {
    return insert_appended(position, [&] { append_range(range); });
  }

  void assign(size_t count, const T& value) {
    if (count > capacity_) return Vector(count, value).swap(*this);
    const T copy(value);
    clear();
    append_copies(count, copy);
  }
  template <gc::LegacyIterator I>
  void assign(I first, I last) {
    replace_with(first, last);
  }
  void assign(std::initializer_list<T> values) { assign_range(values); }
  template <gc::RangeOf<T> R>
  void assign_range(R&& range) {
    replace_with(std::ranges::begin(range), std::ranges::end(range));
  }

  iterator erase(const_iterator position) {
    gc::check_index("erase", position - this->cbegin(), size_);
    return erase(position, position + 1);
  }
  iterator erase(const_iterator first, const_iterator last) {
    gc::check_range("erase", first - this->cbegin(), last - this->cbegin(), size_);
    T* const gap = data() + (first - this->cbegin());
    if (first != last) truncate(std::move(gap + (last - first), data() + size_, gap) - data());
    return iterator(gap);
  }

  void swap(Vector& other) noexcept {
    data_.swap(other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }
  friend void swap(Vector& a, Vector& b) noexcept { a.swap(b); }

 private:
  template <typename I, typename End>
  static constexpr bool kIsArray = std::contiguous_iterator<I> && std::sized_sentinel_for<End, I> &&
                                   std::is_same_v<std::remove_cvref_t<std::iter_reference_t<I>>, T>;

  void truncate(size_t count) noexcept { gc::vacate(data() + count, std::exchange(size_, count) - count); }

  // Calls `construct(address)` for each of `count` slots. If one throws, none stays constructed.
  template <typename Construct>
  static void construct_each(T* first, size_t count, Construct construct) {
    size_t done = 0;
    gc::Rollback rollback([&] { gc::vacate(first, done); });
    for (; done < count; ++done) construct(static_cast<void*>(first + done));
    rollback.dismiss();
  }

  // Moves to an array of at least `capacity`, in which `fill(address)` constructs `added` more elements. It does so
  // first, because its arguments may be old elements.
  template <typename Fill>
  void reallocate(size_t capacity, size_t added, Fill fill) {
    if (capacity > this->max_size()) gc::throw_length_error("Vector");
    Ptr<T> array(gc::Adopt{},
                 static_cast<T*>(gc::allocate_elements(capacity, sizeof(T), alignof(T), !gc::kPointerFree<T>)));
    fill(array.get() + size_);
    if constexpr (gc::kCopiesAsWords<T>) {
      gc::copy_words(array.get(), data(), size_);
    } else {
      gc::Rollback rollback([&] { gc::vacate(array.get() + size_, added); });
      construct_each(array.get(), size_, [from = data()](void* at) mutable {  //
        ::new (at) T(std::move_if_noexcept(*from++));
      });
      rollback.dismiss();
    }
    gc::vacate(data(), size_);
    data_ = std::move(array);
    size_ += added;
    capacity_ = capacity;
  }

  // `fill(address)` constructs `count` elements at the end, or throws and leaves none.
  template <typename Fill>
  void extend(size_t count, Fill fill) {
    if (count <= capacity_ - size_) {
      fill(data() + size_);
      size_ += count;
      return;
    }
    if (count > this->max_size() - size_) gc::throw_length_error("Vector");
    reallocate(size_ + std::max(size_, count), count, fill);
  }

  template <typename... Args>
  [[gnu::noinline]] T& grow_and_emplace(Args&&... args) {
    extend(1, [&](void* at) { ::new (at) T(std::forward<Args>(args)...); });
    return this->back();
  }

  template <typename... Value>
  void append_copies(size_t count, const Value&... value) {
    extend(count, [&](T* first) { construct_each(first, count, [&](void* at) { ::new (at) T(value...); }); });
  }

  template <typename... Value>
  void resize_with(size_t count, const Value&... value) {
    if (count <= size_) return truncate(count);
    append_copies(count - size_, value...);
  }

  template <typename I, typename End>
  void append(I first, End last) {
    if constexpr (kIsArray<I, End> && gc::kCopiesAsWords<T>) {
      const size_t count = last - first;
      extend(count, [&](T* to) { gc::copy_words<T>(to, std::to_address(first), count); });
    } else if constexpr (std::forward_iterator<I> || std::sized_sentinel_for<End, I>) {
      const size_t count = std::ranges::distance(first, last);
      extend(count, [&](T* to) {
        construct_each(to, count, [&](void* at) {
          ::new (at) T(*first);
          ++first;
        });
      });
    } else {
      gc::Rollback rollback([this, size = size_] { truncate(size); });
      for (; first != last; ++first) emplace_back(*first);
      rollback.dismiss();
    }
  }

  template <typename Append>
  iterator insert_appended(const_iterator position, Append append) {
    const ptrdiff_t index = position - this->cbegin();
    gc::check_position("insert", index, size_);
    const size_t old_size = size_;
    append();
    std::rotate(data() + index, data() + old_size, data() + size_);
    return this->begin() + index;
  }

  // The new elements are made before the old ones go, in case they come from those. The capacity never falls.
  template <typename I, typename End>
  void replace_with(I first, End last) {
    if constexpr (kIsArray<I, End> && gc::kCopiesAsWords<T> && std::is_copy_assignable_v<T>) {
      if (const size_t count = last - first; count <= capacity_) {
        const size_t common = std::min(count, size_);
        if (std::to_address(first) != data()) std::copy_n(first, common, data());
        truncate(common);
        return append(first + common, last);
      }
    }
    Vector fresh;
    fresh.append(std::move(first), last);
    if (fresh.size_ > capacity_) return swap(fresh);
    clear();
    for (T& element : fresh) emplace_back(std::move(element));
  }

  Ptr<T> data_;
  // Counts, since a pointer to the end of a pointer-free array would keep its neighbour alive.
  size_t size_ = 0;
  size_t capacity_ = 0;
};

template <gc::LegacyIterator I>
Vector(I, I) -> Vector<typename std::iterator_traits<I>::value_type>;

// These return how many elements they removed.
template <typename T, typename Predicate>
size_t erase_if(Vector<T>& vector, Predicate predicate) {
  const size_t before = vector.size();
  vector.erase(std::remove_if(vector.begin(), vector.end(), predicate), vector.end());
  return before - vector.size();
}
// `value` is a copy, so that it may be one of the elements.
template <typename T, typename U>
size_t erase(Vector<T>& vector, U value) {
  return tern::erase_if(vector, [&](const T& element) { return element == value; });
}

}  // namespace tern
