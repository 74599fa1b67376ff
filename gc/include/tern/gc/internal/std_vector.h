// The specialisation of std::vector. It has one array, so it needs no list of blocks: it is Vector's code.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <type_traits>
#include <utility>
#include <vector>

#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/vector_class.h"

namespace tern::gc {

template <typename T>
inline constexpr bool kIsPtr = false;
template <typename T>
inline constexpr bool kIsPtr<Ptr<T>> = true;

// A std::vector<Ptr<T>> can be passed as a Vector<Ptr<T>>.
template <typename T>
using StdVectorBase = std::conditional_t<kIsPtr<T>, Vector<T>, BasicVector<T, true>>;

}  // namespace tern::gc

template <typename T, tern::gc::ManagesArray<T> A>
class TERN_NEVER_PACKED tern::gc::unchecked::vector<T, A> : public tern::gc::StdVectorBase<T> {
  using VectorBase = tern::gc::StdVectorBase<T>;

 public:
  // Accepted wherever std::vector takes one, and never used.
  using allocator_type = A;

  constexpr vector() noexcept = default;
  constexpr explicit vector(const A& /*unused*/) noexcept {}
  explicit vector(size_t count, const A& /*unused*/ = A()) : VectorBase(count) {}
  vector(size_t count, const T& value, const A& /*unused*/ = A()) : VectorBase(count, value) {}
  template <tern::gc::LegacyIterator I>
  vector(I first, I last, const A& /*unused*/ = A()) : VectorBase(first, last) {}
  vector(std::initializer_list<T> values, const A& /*unused*/ = A()) : VectorBase(values) {}
  vector(const vector& other, const A& /*unused*/) : VectorBase(other) {}
  vector(vector&& other, const A& /*unused*/) noexcept : VectorBase(std::move(other)) {}
  template <std::same_as<tern::Vector<T>> Other>
    requires tern::gc::kIsPtr<T>
  vector(Other other) noexcept : VectorBase(std::move(other)) {}
#ifdef __cpp_lib_containers_ranges
  template <tern::gc::RangeOf<T> R>
  vector(std::from_range_t /*tag*/, R&& range, const A& /*unused*/ = A()) {
    this->append_range(range);
  }
#endif

  vector& operator=(std::initializer_list<T> values) {
    this->assign(values);
    return *this;
  }

  A get_allocator() const noexcept { return A(); }

 protected:
  // Debug mode calls this, and takes the result for whether iterators have become invalid.
  bool _M_shrink_to_fit() {  // NOLINT(readability-identifier-naming)
    const T* const before = this->data();
    this->shrink_to_fit();
    return this->data() != before;
  }
};
