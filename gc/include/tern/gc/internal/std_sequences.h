// The specialisations of std::deque, std::list and std::forward_list. std_container.h says how they work.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/std_container.h"

namespace tern::gc::layers {

// All three.
template <template <typename...> typename Template, typename T, typename A>
class Sequential : public Container<Template, A, T> {
  using Below = Container<Template, A, T>;

 protected:
  using typename Below::Wrap;

 public:
  using Below::Below;
  explicit Sequential(size_t count, const A& /*unused*/ = A()) : Below(Wrap{}, count) {}
  Sequential(size_t count, const T& value, const A& /*unused*/ = A()) : Below(Wrap{}, count, value) {}
  template <LegacyIterator I>
  Sequential(I first, I last, const A& /*unused*/ = A()) : Below(Wrap{}, first, last) {}
  Sequential(std::initializer_list<T> values, const A& /*unused*/ = A()) : Below(Wrap{}, values) {}
  Sequential() = default;

  void assign(size_t count, const T& value) { this->wrapped().assign(count, value); }
  template <LegacyIterator I>
  void assign(I first, I last) {
    this->wrapped().assign(first, last);
  }
  void assign(std::initializer_list<T> values) { this->wrapped().assign(values); }
  void resize(size_t count) { this->wrapped().resize(count); }
  void resize(size_t count, const T& value) { this->wrapped().resize(count, value); }

  T& front() noexcept { return this->wrapped().front(); }
  const T& front() const noexcept { return this->wrapped().front(); }
  template <typename... Args>
  T& emplace_front(Args&&... args) {
    return this->wrapped().emplace_front(std::forward<Args>(args)...);
  }
  void push_front(const T& value) { this->wrapped().push_front(value); }
  void push_front(T&& value) { this->wrapped().push_front(std::move(value)); }
  void pop_front() noexcept { this->wrapped().pop_front(); }

#ifdef __cpp_lib_containers_ranges
  template <RangeOf<T> R>
  Sequential(std::from_range_t tag, R&& range, const A& /*unused*/ = A())
      : Below(Wrap{}, tag, std::forward<R>(range)) {}
  template <RangeOf<T> R>
  void assign_range(R&& range) {
    this->wrapped().assign_range(std::forward<R>(range));
  }
  template <RangeOf<T> R>
  void prepend_range(R&& range) {
    this->wrapped().prepend_range(std::forward<R>(range));
  }
#endif
};

// deque and list.
template <template <typename...> typename Template, typename T, typename A>
class TwoEnded : public Reversible<Sized<Sequential<Template, T, A>>> {
  using Below = Reversible<Sized<Sequential<Template, T, A>>>;

 protected:
  using TopLayer = TwoEnded;

 public:
  using Below::Below;
  using typename Below::const_iterator;
  using typename Below::iterator;

  T& back() noexcept { return this->wrapped().back(); }
  const T& back() const noexcept { return this->wrapped().back(); }
  template <typename... Args>
  T& emplace_back(Args&&... args) {
    return this->wrapped().emplace_back(std::forward<Args>(args)...);
  }
  void push_back(const T& value) { this->wrapped().push_back(value); }
  void push_back(T&& value) { this->wrapped().push_back(std::move(value)); }
  void pop_back() noexcept { this->wrapped().pop_back(); }

  template <typename... Args>
  iterator emplace(const_iterator at, Args&&... args) {
    return this->wrapped().emplace(at, std::forward<Args>(args)...);
  }
  iterator insert(const_iterator at, const T& value) { return this->wrapped().insert(at, value); }
  iterator insert(const_iterator at, T&& value) { return this->wrapped().insert(at, std::move(value)); }
  iterator insert(const_iterator at, size_t count, const T& value) { return this->wrapped().insert(at, count, value); }
  template <LegacyIterator I>
  iterator insert(const_iterator at, I first, I last) {
    return this->wrapped().insert(at, first, last);
  }
  iterator insert(const_iterator at, std::initializer_list<T> values) { return this->wrapped().insert(at, values); }
  iterator erase(const_iterator at) { return this->wrapped().erase(at); }
  iterator erase(const_iterator first, const_iterator last) { return this->wrapped().erase(first, last); }

#ifdef __cpp_lib_containers_ranges
  template <RangeOf<T> R>
  void append_range(R&& range) {
    this->wrapped().append_range(std::forward<R>(range));
  }
  template <RangeOf<T> R>
  iterator insert_range(const_iterator at, R&& range) {
    return this->wrapped().insert_range(at, std::forward<R>(range));
  }
#endif
};

// list and forward_list.
template <typename Below>
class Linked : public Below {
 protected:
  using TopLayer = Linked;
  using typename Below::Specialised;

 public:
  using Below::Below;

  size_t remove(const typename Below::value_type& value) { return this->wrapped().remove(value); }
  template <typename Predicate>
  size_t remove_if(Predicate predicate) {
    return this->wrapped().remove_if(std::move(predicate));
  }
  size_t unique() { return this->wrapped().unique(); }
  template <typename Equal>
  size_t unique(Equal equal) {
    return this->wrapped().unique(std::move(equal));
  }
  void sort() { this->wrapped().sort(); }
  template <typename Less>
  void sort(Less less) {
    this->wrapped().sort(std::move(less));
  }
  void reverse() noexcept { this->wrapped().reverse(); }

  void merge(Specialised& other) { this->merge_from(other); }
  void merge(Specialised&& other) { this->merge_from(other); }
  template <typename Less>
  void merge(Specialised& other, Less less) {
    this->merge_from(other, less);
  }
  template <typename Less>
  void merge(Specialised&& other, Less less) {
    this->merge_from(other, less);
  }

 protected:
  // For a splice. Within one list it takes constant time, as the standard asks.
  void take_nodes(Linked& from, typename Below::const_iterator first, typename Below::const_iterator last) noexcept {
    if (&from == this) return;
    for (; first != last; ++first) this->block_list().take_node(from.block_list(), std::addressof(*first));
  }
};

}  // namespace tern::gc::layers

template <typename T, tern::gc::Manages<T> A>
class TERN_NEVER_PACKED tern::gc::unchecked::deque<T, A>
    : public tern::gc::layers::TwoEnded<tern::gc::unchecked::deque, T, A> {
  TERN_INHERIT_LAYERS(deque)

  T& operator[](size_t index) noexcept { return this->wrapped()[index]; }
  const T& operator[](size_t index) const noexcept { return this->wrapped()[index]; }
  T& at(size_t index) { return this->wrapped().at(index); }
  const T& at(size_t index) const { return this->wrapped().at(index); }
  void shrink_to_fit() noexcept { this->wrapped().shrink_to_fit(); }

 protected:
  // Debug mode calls this, and takes the result for whether iterators may have become invalid.
  bool _M_shrink_to_fit() {  // NOLINT(readability-identifier-naming)
    const auto before = this->begin();
    shrink_to_fit();
    return this->begin() != before;
  }
};

template <typename T, tern::gc::Manages<T> A>
class TERN_NEVER_PACKED tern::gc::unchecked::list<T, A>
    : public tern::gc::layers::Linked<tern::gc::layers::TwoEnded<tern::gc::unchecked::list, T, A>> {
  TERN_INHERIT_LAYERS(list)
  using typename list::TopLayer::const_iterator;

  void splice(const_iterator at, list& other) noexcept {
    if (&other != this) this->block_list().take_all(other.block_list());
    this->wrapped().splice(at, other.wrapped());
  }
  void splice(const_iterator at, list& other, const_iterator moved) noexcept {
    this->take_nodes(other, moved, std::next(moved));
    this->wrapped().splice(at, other.wrapped(), moved);
  }
  void splice(const_iterator at, list& other, const_iterator first, const_iterator last) noexcept {
    this->take_nodes(other, first, last);
    this->wrapped().splice(at, other.wrapped(), first, last);
  }
  void splice(const_iterator at, list&& other) noexcept { splice(at, other); }
  void splice(const_iterator at, list&& other, const_iterator moved) noexcept { splice(at, other, moved); }
  void splice(const_iterator at, list&& other, const_iterator first, const_iterator last) noexcept {
    splice(at, other, first, last);
  }
};

template <typename T, tern::gc::Manages<T> A>
class TERN_NEVER_PACKED tern::gc::unchecked::forward_list<T, A>
    : public tern::gc::layers::Linked<tern::gc::layers::Sequential<tern::gc::unchecked::forward_list, T, A>> {
  TERN_INHERIT_LAYERS(forward_list)
  using typename forward_list::TopLayer::const_iterator;
  using typename forward_list::TopLayer::iterator;

  iterator before_begin() noexcept { return this->wrapped().before_begin(); }
  const_iterator before_begin() const noexcept { return this->wrapped().before_begin(); }
  const_iterator cbefore_begin() const noexcept { return before_begin(); }

  template <typename... Args>
  iterator emplace_after(const_iterator at, Args&&... args) {
    return this->wrapped().emplace_after(at, std::forward<Args>(args)...);
  }
  iterator insert_after(const_iterator at, const T& value) { return this->wrapped().insert_after(at, value); }
  iterator insert_after(const_iterator at, T&& value) { return this->wrapped().insert_after(at, std::move(value)); }
  iterator insert_after(const_iterator at, size_t count, const T& value) {
    return this->wrapped().insert_after(at, count, value);
  }
  template <tern::gc::LegacyIterator I>
  iterator insert_after(const_iterator at, I first, I last) {
    return this->wrapped().insert_after(at, first, last);
  }
  iterator insert_after(const_iterator at, std::initializer_list<T> values) {
    return this->wrapped().insert_after(at, values);
  }
#ifdef __cpp_lib_containers_ranges
  template <tern::gc::RangeOf<T> R>
  iterator insert_range_after(const_iterator at, R&& range) {
    return this->wrapped().insert_range_after(at, std::forward<R>(range));
  }
#endif
  iterator erase_after(const_iterator at) { return this->wrapped().erase_after(at); }
  iterator erase_after(const_iterator before, const_iterator last) { return this->wrapped().erase_after(before, last); }

  void splice_after(const_iterator at, forward_list& other) noexcept {
    if (&other != this) this->block_list().take_all(other.block_list());
    this->wrapped().splice_after(at, other.wrapped());
  }
  void splice_after(const_iterator at, forward_list& other, const_iterator before) noexcept {
    if (&other != this) this->take_nodes(other, std::next(before), std::next(before, 2));
    this->wrapped().splice_after(at, other.wrapped(), before);
  }
  void splice_after(const_iterator at, forward_list& other, const_iterator before, const_iterator last) noexcept {
    if (before != last) this->take_nodes(other, std::next(before), last);
    this->wrapped().splice_after(at, other.wrapped(), before, last);
  }
  void splice_after(const_iterator at, forward_list&& other) noexcept { splice_after(at, other); }
  void splice_after(const_iterator at, forward_list&& other, const_iterator before) noexcept {
    splice_after(at, other, before);
  }
  void splice_after(const_iterator at, forward_list&& other, const_iterator before, const_iterator last) noexcept {
    splice_after(at, other, before, last);
  }
};
