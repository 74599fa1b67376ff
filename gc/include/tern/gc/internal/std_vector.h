// Makes std::vector<Ptr<T>> a Vector<Ptr<T>>, so that cycles through it are collected. ptr.h includes this: a
// translation unit that missed it would give the type another layout.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <utility>
#include <vector>

#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/vector_class.h"

template <typename T>
class TERN_NEVER_PACKED std::vector<tern::Ptr<T>, std::allocator<tern::Ptr<T>>> : public tern::Vector<tern::Ptr<T>> {
  using Element = tern::Ptr<T>;
  using Base = tern::Vector<Element>;

 public:
  // Accepted wherever std::vector takes one, and never used.
  using allocator_type = std::allocator<Element>;

  constexpr vector() noexcept = default;
  explicit vector(const allocator_type& /*unused*/) noexcept {}
  explicit vector(size_t count, const allocator_type& /*unused*/ = {}) : Base(count) {}
  vector(size_t count, const Element& value, const allocator_type& /*unused*/ = {}) : Base(count, value) {}
  template <tern::gc::LegacyIterator I>
  vector(I first, I last, const allocator_type& /*unused*/ = {}) : Base(first, last) {}
  vector(std::initializer_list<Element> values, const allocator_type& /*unused*/ = {}) : Base(values) {}
  vector(const vector& other, const allocator_type& /*unused*/) : Base(other) {}
  vector(vector&& other, const allocator_type& /*unused*/) noexcept : Base(std::move(other)) {}
  template <std::same_as<Base> Other>
  vector(Other other) noexcept : Base(std::move(other)) {}

  vector& operator=(std::initializer_list<Element> values) {
    this->assign(values);
    return *this;
  }

  allocator_type get_allocator() const noexcept { return {}; }
};
