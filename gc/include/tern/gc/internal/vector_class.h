// The definition of Vector, and of all that std::vector shares with it. Include tern/gc/vector.h, which has its
// contract.
//
// The collector may scan the array at any moment. Elements that move within it do so one by one, through their own
// barriers: after a memmove, a Ptr could have passed from the unscanned part to the scanned one with nothing else
// holding it. Only a move to a new array goes in bulk, as the old one holds everything meanwhile.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/bounds.h"
#include "tern/gc/internal/elements.h"
#include "tern/gc/internal/ptr_support.h"
#include "tern/gc/internal/sequence.h"
#include "tern/gc/internal/std_elements.h"

namespace tern {
namespace gc {

// An array, and how much of it is in use.
//
// Its two ends are shifted up by a byte, so that the collector does not take them for pointers. They would treble a
// marker's look-ups, and the end of a pointer-free array would keep its neighbour alive. Counts would do as well, but
// gdb's printer for std::vector needs an address, which it finds one byte further on. There is no room to show it the
// capacity too, so it takes the size for that.
template <typename T>
class Extent {
 public:
  constexpr Extent() noexcept : array_(), ends_() {}

  T* data() const { return array_.get(); }
  T* end() const { return address(ends_.used); }
  size_t size() const { return count_to(ends_.used); }
  size_t capacity() const { return count_to(ends_.room); }
  bool is_full() const { return ends_.used == ends_.room; }
  void grow(size_t count) { ends_.used += count * sizeof(T) << kShift; }
  void shrink(size_t count) { ends_.used -= count * sizeof(T) << kShift; }

  TERN_INLINE void reset(Ptr<T>&& array, size_t size, size_t capacity) {
    ends_ = {shifted(array.get() + size), shifted(array.get() + capacity)};
    array_ = std::move(array);
  }
  TERN_INLINE void take(Extent& other) {
    ends_ = std::exchange(other.ends_, {});
    array_ = std::move(other.array_);
  }

 private:
  static constexpr int kShift = 8;

  struct Ends {
    uintptr_t used, room;
  };

  static uintptr_t shifted(T* address) { return reinterpret_cast<uintptr_t>(address) << kShift; }
  static T* address(uintptr_t shifted) { return reinterpret_cast<T*>(shifted >> kShift); }
  size_t count_to(uintptr_t shifted) const {
    const ptrdiff_t count = address(shifted) - data();
    if (count < 0) __builtin_unreachable();  // Or GCC warns of what it would do with such a size.
    return static_cast<size_t>(count);
  }

  // The second member of each is only for gdb.
  // NOLINTBEGIN(readability-identifier-naming)
  union {
    Ptr<T> array_;
    T* _M_start;
  };
  __extension__ union {
    Ends ends_;
    struct [[gnu::packed]] {
      std::byte shifted_out;
      union {
        T *_M_finish, *_M_end_of_storage;
      };
    };
  };
  // NOLINTEND(readability-identifier-naming)
};

// `kStandard` keeps to std::vector where Vector promises something else.
template <typename T, bool kStandard>
class BasicVector : public Sequence<BasicVector<T, kStandard>, T, const T> {
  static_assert(!std::is_const_v<T>,
                "a Vector's elements cannot be const: make the Vector const, or use Slice<const T>");
  using Access = Sequence<BasicVector, T, const T>;
  using Untouched = std::conditional_t<kStandard, SurelyDiesUntouched<T>, DiesUntouched<T>>;

 public:
  using typename Access::const_iterator;
  using typename Access::iterator;

  constexpr BasicVector() noexcept = default;
  explicit BasicVector(size_t count) { start_with(count, copies(count)); }
  BasicVector(size_t count, const T& value) { start_with(count, copies(count, value)); }
  template <LegacyIterator I>
  BasicVector(I first, I last) : BasicVector() {
    if constexpr (kIsCountable<I, I>) {
      const size_t count = count_of(first, last);
      start_with(count, elements<I, I>(first, count));
    } else {
      append(first, last);
    }
  }
  BasicVector(std::initializer_list<T> values) : BasicVector(values.begin(), values.end()) {}
  BasicVector(const BasicVector& other) : BasicVector(other.begin(), other.end()) {}
  BasicVector(BasicVector&& other) noexcept { _M_impl.take(other._M_impl); }

  // Both work if `other` lies inside one of this vector's elements.
  BasicVector& operator=(const BasicVector& other) {
    if (this != &other) assign(other.begin(), other.end());
    return *this;
  }
  BasicVector& operator=(BasicVector&& other) noexcept {
    BasicVector held(std::move(other));
    swap(held);
    held.release();  // Or a dead local would retain the old elements.
    return *this;
  }

  ~BasicVector()
    requires Untouched::value
  = default;
  ~BasicVector() {
    if constexpr (!std::is_trivially_destructible_v<T> && !leaves_text()) release();
  }

  T* data() noexcept { return _M_impl.data(); }
  const T* data() const noexcept { return _M_impl.data(); }
  size_t size() const noexcept { return _M_impl.size(); }
  size_t capacity() const noexcept { return _M_impl.capacity(); }

  void reserve(size_t count) {
    if (count > capacity()) reallocate(count, 0, [](T*) {});
  }
  void shrink_to_fit() {
    if (size() == 0) {
      *this = BasicVector();
    } else if (size() < capacity()) {
      reallocate(size(), 0, [](T*) {});
    }
  }

  template <typename... Args>
  TERN_INLINE T& emplace_back(Args&&... args) {
    if (_M_impl.is_full()) [[unlikely]] {
      return grow_and_emplace(std::forward<Args>(args)...);
    }
    T* const element = gc::construct_element(_M_impl.end(), std::forward<Args>(args)...);
    _M_impl.grow(1);
    return *element;
  }
  TERN_INLINE void push_back(const T& value) { emplace_back(value); }
  TERN_INLINE void push_back(T&& value) { emplace_back(std::move(value)); }
  void pop_back() {
    check_not_empty("pop_back", size());
    drop_last(1);
  }
  void clear() noexcept { truncate(0); }

  void resize(size_t count) { resize_with(count); }
  void resize(size_t count, const T& value) { resize_with(count, value); }

  template <RangeOf<T> R>
  void append_range(R&& range) {
    append(std::ranges::begin(range), std::ranges::end(range));
  }

  template <typename... Args>
  iterator emplace(const_iterator position, Args&&... args) {
    const size_t index = index_of(position);
    check_position("insert", index, size());
    emplace_back(std::forward<Args>(args)...);
    T* const place = data() + index;
    if (T* const last = _M_impl.end() - 1; place != last) {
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
  template <LegacyIterator I>
  iterator insert(const_iterator position, I first, I last) {
    return insert_appended(position, [&] { append(first, last); });
  }
  iterator insert(const_iterator position, std::initializer_list<T> values) { return insert_range(position, values); }
  template <RangeOf<T> R>
  iterator insert_range(const_iterator position, R&& range) {
    return insert_appended(position, [&] { append_range(range); });
  }

  void assign(size_t count, const T& value) {
    if (count > capacity()) return static_cast<void>(*this = BasicVector(count, value));
    const T copy(value);
    clear();
    append_copies(count, copy);
  }
  template <LegacyIterator I>
  void assign(I first, I last) {
    replace_with(first, last);
  }
  void assign(std::initializer_list<T> values) { assign_range(values); }
  template <RangeOf<T> R>
  void assign_range(R&& range) {
    replace_with(std::ranges::begin(range), std::ranges::end(range));
  }

  iterator erase(const_iterator position) {
    check_index("erase", index_of(position), size());
    return erase(position, position + 1);
  }
  iterator erase(const_iterator first, const_iterator last) {
    check_range("erase", index_of(first), index_of(last), size());
    T* const gap = data() + index_of(first);
    if (first != last) {
      std::move(data() + index_of(last), _M_impl.end(), gap);
      drop_last(count_of(first, last));
    }
    return iterator(gap);
  }

  void swap(BasicVector& other) noexcept {
    Extent<T> held;
    held.take(_M_impl);
    _M_impl.take(other._M_impl);
    other._M_impl.take(held);
  }

 private:
  template <typename I, typename End>
  static constexpr bool kIsArray = std::contiguous_iterator<I> && std::sized_sentinel_for<End, I> &&
                                   std::is_same_v<std::remove_cvref_t<std::iter_reference_t<I>>, T>;

  template <typename I, typename End>
  static constexpr bool kIsCountable = std::forward_iterator<I> || std::sized_sentinel_for<End, I>;

  template <typename I, typename End>
  static size_t count_of(const I& first, const End& last) {
    if constexpr (std::sized_sentinel_for<End, I>) {
      return static_cast<size_t>(last - first);
    } else {
      return static_cast<size_t>(std::ranges::distance(first, last));
    }
  }

  // Whether the collector frees what the elements own. Not a constant, since T may be incomplete here.
  static constexpr bool leaves_text() { return kStandard && kOwnsOnlyText<T>; }

  size_t index_of(const_iterator position) const { return static_cast<size_t>(position - this->cbegin()); }

  void drop_last(size_t count) noexcept {
    _M_impl.shrink(count);
    vacate(_M_impl.end(), count);
  }
  void truncate(size_t count) noexcept { drop_last(size() - count); }
  void release() noexcept {
    if constexpr (!std::is_trivially_destructible_v<T>) clear();
    _M_impl.reset(nullptr, 0, 0);
  }

  // Calls `construct(address)` for each of `count` slots. If one throws, none stays constructed.
  template <typename Construct>
  static void construct_each(T* first, size_t count, Construct construct) {
    size_t done = 0;
    Rollback rollback([&] { vacate(first, done); });
    for (; done < count; ++done) construct(first + done);
    rollback.dismiss();
  }

  // Each of these two gives a function that constructs `count` elements at an address, or throws and leaves none.
  template <typename... Value>
  static auto copies(size_t count, const Value&... value) {
    return
        [count, &value...](T* to) { construct_each(to, count, [&](T* at) { gc::construct_element(at, value...); }); };
  }
  template <typename I, typename End>
  static auto elements(I& first, size_t count) {
    return [count, &first](T* to) {
      if constexpr (kIsArray<I, End> && kCopiesAsWords<T>) {
        copy_words<T>(to, std::to_address(first), count);
      } else {
        construct_each(to, count, [&](T* at) {
          gc::construct_element(at, *first);
          ++first;
        });
      }
    };
  }

  // Raises `capacity` to all that fit.
  TERN_INLINE static Ptr<T> allocate(size_t& capacity) {
    if (capacity > Access::max_size()) throw_length_error("Vector");
    if constexpr (leaves_text()) {
      size_t size = capacity * sizeof(T);
      void* const room = allocate_text_room(size, alignof(T), &free_text_in<T>);
      capacity = size / sizeof(T);
      return {Adopt{}, static_cast<T*>(room)};
    } else {
      const Room room = allocate_room(capacity * sizeof(T), alignof(T), !kPointerFree<T>);
      capacity = room.size / sizeof(T);
      return {AdoptNew{}, static_cast<T*>(room.start)};
    }
  }

  // For a constructor, which must not ask that elements can be moved.
  template <typename Fill>
  void start_with(size_t count, Fill fill) {
    if (count == 0) return;
    size_t capacity = count;
    Ptr<T> array = allocate(capacity);
    fill(array.get());
    _M_impl.reset(std::move(array), count, capacity);
  }

  // Moves to an array of at least `capacity`, in which `fill(address)` constructs `added` more elements. It does so
  // first, because its arguments may be old elements.
  template <typename Fill>
  void reallocate(size_t capacity, size_t added, Fill fill) {
    Ptr<T> array = allocate(capacity);
    fill(array.get() + size());
    if constexpr (kCopiesAsWords<T>) {
      copy_words(array.get(), data(), size());
    } else {
      Rollback rollback([&] { vacate(array.get() + size(), added); });
      construct_each(array.get(), size(), [from = data()](T* at) mutable {  //
        gc::construct_element(at, std::move_if_noexcept(*from++));
      });
      rollback.dismiss();
    }
    vacate(data(), size());
    _M_impl.reset(std::move(array), size() + added, capacity);
  }

  // `fill(address)` constructs `count` elements at the end, or throws and leaves none.
  template <typename Fill>
  void extend(size_t count, Fill fill) {
    // The first test only keeps GCC from warning of a count that cannot fit.
    if (count <= this->max_size() && count <= capacity() - size()) {
      fill(_M_impl.end());
      _M_impl.grow(count);
      return;
    }
    if (count > this->max_size() - size()) throw_length_error("Vector");
    // Small elements skip the first few sizes, each of which would cost an allocation to save a few bytes.
    constexpr size_t kLeastBytes = 32;
    reallocate(std::max(size() + std::max(size(), count), kLeastBytes / sizeof(T)), count, fill);
  }

  template <typename... Args>
  [[gnu::noinline]] T& grow_and_emplace(Args&&... args) {
    extend(1, [&](T* at) { gc::construct_element(at, std::forward<Args>(args)...); });
    return _M_impl.end()[-1];
  }

  template <typename... Value>
  void append_copies(size_t count, const Value&... value) {
    extend(count, copies(count, value...));
  }

  template <typename... Value>
  void resize_with(size_t count, const Value&... value) {
    if (count <= size()) return truncate(count);
    append_copies(count - size(), value...);
  }

  template <typename I, typename End>
  void append(I first, End last) {
    if constexpr (kIsCountable<I, End>) {
      const size_t count = count_of(first, last);
      extend(count, elements<I, End>(first, count));
    } else {
      Rollback rollback([this, before = size()] { truncate(before); });
      for (; first != last; ++first) emplace_back(*first);
      rollback.dismiss();
    }
  }

  template <typename Append>
  iterator insert_appended(const_iterator position, Append append) {
    const size_t index = index_of(position);
    check_position("insert", index, size());
    const size_t old_size = size();
    append();
    std::rotate(data() + index, data() + old_size, _M_impl.end());
    return iterator(data() + index);
  }

  // Unless they can be assigned in place, the new elements are made before the old ones go, in case they come from
  // those. The capacity never falls.
  template <typename I, typename End>
  void replace_with(I first, End last) {
    if constexpr (kIsArray<I, End> && (kCopiesAsWords<T> || kStandard) && std::is_copy_assignable_v<T>) {
      if (const size_t count = count_of(first, last); count <= capacity()) {
        const size_t common = std::min(count, size());
        if (std::to_address(first) != data()) std::copy_n(first, common, data());
        truncate(common);
        return append(first + static_cast<ptrdiff_t>(common), last);
      }
    }
    BasicVector fresh;
    fresh.append(std::move(first), last);
    if (fresh.size() > capacity()) return static_cast<void>(*this = std::move(fresh));
    clear();
    for (T& element : fresh) emplace_back(std::move(element));
  }

  Extent<T> _M_impl;  // NOLINT(readability-identifier-naming): gdb's printer for std::vector looks for this name.
};

}  // namespace gc

template <typename T>
class Vector : public gc::BasicVector<T, false>, gc::ComparedByElements<Vector<T>> {
 public:
  using Vector::BasicVector::BasicVector;
  constexpr Vector() noexcept = default;
  // Not inherited, so that T is deduced from them.
  Vector(size_t count, const T& value) : Vector::BasicVector(count, value) {}
  Vector(std::initializer_list<T> values) : Vector::BasicVector(values) {}

  Vector& operator=(std::initializer_list<T> values) {
    this->assign(values);
    return *this;
  }
  friend void swap(Vector& a, Vector& b) noexcept { a.swap(b); }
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
