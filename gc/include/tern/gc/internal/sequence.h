// The element access, iterators and comparisons of a contiguous container. Not for users.
#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <iterator>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/bounds.h"
#include "tern/gc/internal/elements.h"

namespace tern::gc {

// Orders by <=>, or by < for a type that has only that.
struct SynthesizedOrder {
  template <typename T>
    requires requires(const T& a) { a < a; }
  auto operator()(const T& a, const T& b) const {
    if constexpr (std::three_way_comparable<T>) {
      return a <=> b;
    } else {
      return a < b ? std::weak_ordering::less : b < a ? std::weak_ordering::greater : std::weak_ordering::equivalent;
    }
  }
};

// `Self` has data() and size(). `Viewed` is the element as a const Self shows it.
template <typename Self, typename T, typename Viewed>
class Sequence {
  static_assert(std::is_object_v<T>, "elements are values: in place of a reference, store a Ptr or a pointer");

  // std::vector's own kind of iterator, which the standard algorithms unwrap. The second argument only tells such
  // types apart; one from std lets argument-dependent lookup find those algorithms.
  template <typename Element>
  using Iterator = __gnu_cxx::__normal_iterator<Element*, std::type_identity<Self>>;

 public:
  using value_type = std::remove_cv_t<T>;
  using size_type = size_t;
  using difference_type = ptrdiff_t;
  using reference = T&;
  using const_reference = const T&;
  using pointer = T*;
  using const_pointer = const T*;
  using iterator = Iterator<T>;
  using const_iterator = Iterator<const T>;
  using reverse_iterator = std::reverse_iterator<iterator>;
  using const_reverse_iterator = std::reverse_iterator<const_iterator>;

  [[nodiscard]] bool empty() const noexcept { return self().size() == 0; }
  static constexpr size_t max_size() noexcept { return max_elements<T>(); }

  T& operator[](size_t index) {
    if constexpr (kChecksBounds) check_index("operator[]", index, self().size());
    return self().data()[index];
  }
  Viewed& operator[](size_t index) const {
    if constexpr (kChecksBounds) check_index("operator[]", index, self().size());
    return self().data()[index];
  }
  T& at(size_t index) { return (*this)[checked(index)]; }
  Viewed& at(size_t index) const { return (*this)[checked(index)]; }
  T& front() { return const_cast<T&>(std::as_const(*this).front()); }
  Viewed& front() const {
    if constexpr (kChecksBounds) check_not_empty("front", self().size());
    return *begin();
  }
  T& back() { return const_cast<T&>(std::as_const(*this).back()); }
  Viewed& back() const {
    if constexpr (kChecksBounds) check_not_empty("back", self().size());
    return end()[-1];
  }

  iterator begin() noexcept { return iterator(self().data()); }
  iterator end() noexcept { return iterator(self().data() + self().size()); }
  Iterator<Viewed> begin() const noexcept { return Iterator<Viewed>(self().data()); }
  Iterator<Viewed> end() const noexcept { return Iterator<Viewed>(self().data() + self().size()); }
  const_iterator cbegin() const noexcept { return begin(); }
  const_iterator cend() const noexcept { return end(); }
  reverse_iterator rbegin() noexcept { return reverse_iterator(end()); }
  reverse_iterator rend() noexcept { return reverse_iterator(begin()); }
  auto rbegin() const noexcept { return std::make_reverse_iterator(end()); }
  auto rend() const noexcept { return std::make_reverse_iterator(begin()); }
  const_reverse_iterator crbegin() const noexcept { return rbegin(); }
  const_reverse_iterator crend() const noexcept { return rend(); }

 private:
  Self& self() { return static_cast<Self&>(*this); }
  const Self& self() const { return static_cast<const Self&>(*this); }

  size_t checked(size_t index) const {
    if (index >= self().size()) throw_out_of_range("at", index, self().size());
    return index;
  }
};

// Compares two `Self`s element by element.
template <typename Self>
class ComparedByElements {
  friend bool operator==(const Self& a, const Self& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

  template <std::derived_from<Self> Same>
  friend auto operator<=>(const Same& a, const std::type_identity_t<Same>& b)
      -> decltype(SynthesizedOrder{}(*a.data(), *b.data())) {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(), SynthesizedOrder{});
  }
};

template <typename R, typename T>
concept RangeOf = std::ranges::input_range<R> && std::constructible_from<T, std::ranges::range_reference_t<R>>;

// What std containers accept as an iterator. Looser than std::input_iterator, which many older iterators fail.
template <typename I>
concept LegacyIterator = requires { typename std::iterator_traits<I>::iterator_category; };

}  // namespace tern::gc
