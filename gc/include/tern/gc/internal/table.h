// The open-addressed table under Map. It knows slots and hashes, but not keys. Not for users.
//
// Each slot has a control byte, in an array of their own that the collector need not scan. A probe compares a group
// of sixteen at once with seven bits of the hash, and ends at the first group that has an empty slot. So a slot can
// be emptied only in a group that has never been full; elsewhere it leaves a tombstone, until the next rehash.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>
#include <utility>

#include "tern/base/internal/bits.h"
#include "tern/gc/internal/bounds.h"
#include "tern/gc/internal/elements.h"
#include "tern/gc/internal/mixing.h"
#include "tern/gc/make.h"

namespace tern::gc {

// A full slot's control byte is negative.
inline constexpr int8_t kEmptySlot = 0, kTombstone = 1, kEndOfTable = 2;
inline constexpr size_t kGroupSize = base::kByteVectorSize;

// Control bytes for `capacity` empty slots: at least a group, then a group that starts with kEndOfTable.
Ptr<int8_t> allocate_control(size_t capacity);

// For an array that is being abandoned, and whose first `done` bytes will not be read again. If it is a large part of
// the heap, its pages go back to the OS from `done - step` on.
void abandon_pages(void* array, size_t done, size_t step) noexcept;

// Unpredictable, and different for each table. With one seed for all, filling a table in the order of another would
// pile the keys up.
uint64_t table_seed(const int8_t* control);

// `Slot` is const in a const_iterator.
template <typename Slot>
class TableIterator {
 public:
  using iterator_category = std::forward_iterator_tag;
  using value_type = std::remove_const_t<Slot>;
  using difference_type = ptrdiff_t;
  using pointer = Slot*;
  using reference = Slot&;

  TableIterator() = default;
  template <typename Other>
    requires std::is_same_v<const Other, Slot>
  TableIterator(const TableIterator<Other>& other) : control_(other.control_), slot_(other.slot_) {}

  Slot& operator*() const {
    check_has_element();
    return *slot_;
  }
  Slot* operator->() const {
    check_has_element();
    return slot_;
  }
  TableIterator& operator++() {
    check_not_end();
    ++control_;
    ++slot_;
    settle();
    return *this;
  }
  TableIterator operator++(int) { return std::exchange(*this, std::next(*this)); }
  friend bool operator==(const TableIterator& a, const TableIterator& b) { return a.slot_ == b.slot_; }

 private:
  template <typename>
  friend class TableIterator;
  template <typename>
  friend class Table;

  TableIterator(int8_t* control, Slot* slot) : control_(control), slot_(slot) {}

  TERN_INLINE void check_not_end() const {
    if (kChecksBounds && slot_ == nullptr) report_bad_map_iterator("at end()");
  }
  TERN_INLINE void check_has_element() const {
    check_not_end();
    if (kChecksBounds && *control_ >= 0) report_bad_map_iterator("after its element was erased");
  }

  // Moves to the first full slot from here on.
  void settle() {
    for (size_t skipped = 0;; skipped += kGroupSize) {
      const base::ByteVector bytes = base::load_bytes(control_ + skipped);
      if (const uint32_t stops = base::true_lanes((bytes < 0) | (bytes == kEndOfTable))) {
        skipped += static_cast<size_t>(std::countr_zero(stops));
        control_ += skipped;
        slot_ = *control_ == kEndOfTable ? nullptr : slot_ + skipped;
        return;
      }
    }
  }

  int8_t* control_ = nullptr;
  Slot* slot_ = nullptr;  // Null at the end.
};

// Its owner destroys the elements, with clear().
template <typename Slot>
class Table {
 public:
  using Iterator = TableIterator<Slot>;

  constexpr Table() noexcept = default;

  // An empty table that takes `count` elements. A nonzero `seed` is kept: the elements of a table with the same seed
  // then arrive nearly in order, which makes growing several times as fast.
  Table(size_t count, uint64_t seed) {
    if (count > max_size()) throw_length_error("Map");
    capacity_ = std::bit_ceil(std::max<size_t>(count, 2));
    if (limit() < count) capacity_ *= 2;
    // Slots are not read before they are written, unless by the collector.
    slots_ = allocate_array<Slot>(capacity_, holds_no_pointers() ? Contents::uninitialised : Contents::pointers);
    control_ = allocate_control(capacity_);
    room_ = limit();
    seed_ = seed != 0 ? seed : table_seed(control_.get());
  }

  Table(Table&& other) noexcept { swap(other); }
  void swap(Table& other) noexcept {
    control_.swap(other.control_);
    slots_.swap(other.slots_);
    std::swap(capacity_, other.capacity_);
    std::swap(size_, other.size_);
    std::swap(room_, other.room_);
    std::swap(seed_, other.seed_);
    std::swap(vacant_before_, other.vacant_before_);
  }

  static constexpr size_t max_size() { return max_elements<Slot>() / 4; }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  // The most elements and tombstones. A table of less than a group always has empty control bytes to end a probe.
  size_t limit() const { return capacity_ < kGroupSize ? capacity_ : capacity_ - capacity_ / 8; }
  // How many more insertions it is sure to take.
  size_t room() const { return room_; }
  uint64_t seed() const { return seed_; }

  Iterator begin() const {
    if (size_ == 0) return {};
    const size_t from = base::load_relaxed(vacant_before_);
    Iterator first = at(from);
    first.settle();
    // Readers that race all store the same.
    if (const size_t index = first.control_ - control_.get(); index != from) base::store_release(vacant_before_, index);
    return first;
  }

  // The element for which `matches` holds, or the end.
  template <typename Matches>
  TERN_INLINE Iterator find(size_t hash, Matches matches) const {
    if (size_ == 0) return {};
    for (Probe probe = start(hash);; probe.advance()) {
      const base::ByteVector group = base::load_bytes(control_.get() + probe.first);
      for (uint32_t hits = base::true_lanes(group == probe.tag); hits != 0; hits &= hits - 1) {
        const Iterator candidate = at(probe.first + std::countr_zero(hits));
        if (matches(*candidate)) [[likely]] {
          return candidate;
        }
      }
      if (base::true_lanes(group == kEmptySlot) != 0) [[likely]] {
        return {};
      }
    }
  }

  // Adds an element that is not there yet. There must be room.
  template <typename... Args>
  TERN_INLINE Iterator add(size_t hash, Args&&... args) {
    Probe probe = start(hash);
    uint32_t vacant = 0;
    while ((vacant = base::true_lanes(base::load_bytes(control_.get() + probe.first) >= 0)) == 0) probe.advance();
    const Iterator place = at(probe.first + std::countr_zero(vacant));
    ::new (static_cast<void*>(place.slot_)) Slot(std::forward<Args>(args)...);
    room_ -= *place.control_ == kEmptySlot ? 1 : 0;
    ++size_;
    *place.control_ = probe.tag;
    // Only now: the element's constructor may have called begin().
    if (probe.first < vacant_before_) [[unlikely]] {
      vacant_before_ = probe.first;
    }
    return place;
  }

  static Iterator unconst(TableIterator<const Slot> position) {
    return {position.control_, const_cast<Slot*>(position.slot_)};
  }

  TERN_INLINE void remove(Iterator position) noexcept {
    if constexpr (kChecksBounds) check_owns(position);
    const size_t first = base::align_down(position.control_ - control_.get(), kGroupSize);
    const bool never_full = base::true_lanes(base::load_bytes(control_.get() + first) == kEmptySlot) != 0;
    room_ += never_full ? 1 : 0;
    --size_;
    *position.control_ = never_full ? kEmptySlot : kTombstone;
    if constexpr (!holds_no_pointers()) vacate(position.slot_, 1);
  }

  // Faster than iterating. `visit` must not change the table.
  template <typename Visit>
  TERN_INLINE void for_each(Visit visit) const {
    for (size_t first = 0; first < capacity_; first += kGroupSize) {
      uint32_t full = base::true_lanes(base::load_bytes(control_.get() + first) < 0);
      for (; full != 0; full &= full - 1) visit(slots_.get()[first + std::countr_zero(full)]);
    }
  }

  // Empties a table that is to be dropped, and lets its memory go on the way. As the elements arrive in their new table
  // nearly in order, and that is touched only then, growing needs little more than the new table's memory.
  // If `take` throws, only clear() may follow.
  template <typename Take>
  TERN_INLINE void drain(Take take) {
    constexpr size_t kStep = std::bit_ceil(std::max(base::kHugePageSize / sizeof(Slot), kGroupSize));
    for (size_t first = 0; first < capacity_; first += kGroupSize) {
      uint32_t full = base::true_lanes(base::load_bytes(control_.get() + first) < 0);
      for (; full != 0; full &= full - 1) {
        const Iterator element = at(first + std::countr_zero(full));
        take(*element);
        *element.control_ = kEmptySlot;
        if constexpr (!std::is_trivially_destructible_v<Slot>) vacate(element.slot_, 1);
      }
      if (const size_t done = first + kGroupSize; done % kStep == 0) [[unlikely]] {
        abandon_pages(slots_.get(), done * sizeof(Slot), kStep * sizeof(Slot));
      }
    }
  }

  void clear() noexcept {
    if (room_ == limit()) return;
    if constexpr (!holds_no_pointers()) for_each([](Slot& slot) { vacate(&slot, 1); });
    std::fill_n(control_.get(), capacity_, kEmptySlot);
    size_ = 0;
    room_ = limit();
  }

 private:
  // Steps of one, two, three groups and so on visit every group of a table whose size is a power of two.
  struct Probe {
    size_t first;  // The group's first slot.
    size_t mask;
    int8_t tag;
    size_t step = 0;

    void advance() {
      step += kGroupSize;
      first = (first + step) & mask;
    }
  };

  // A pair is not trivially copyable in every standard library, so its members are asked.
  static constexpr bool holds_no_pointers() {
    return kPointerFree<std::remove_const_t<typename Slot::first_type>> && kPointerFree<typename Slot::second_type>;
  }

  void check_owns(Iterator position) const {
    position.check_not_end();
    if (static_cast<size_t>(position.control_ - control_.get()) >= capacity_) {
      report_bad_map_iterator("that belongs to another Map, or to this one before it grew");
    }
    position.check_has_element();
  }

  TERN_INLINE Probe start(size_t hash) const {
    const uint64_t bits = scramble(hash, seed_);
    const size_t mask = base::align_down(capacity_ - 1, kGroupSize);
    return {.first = bits & mask, .mask = mask, .tag = static_cast<int8_t>(bits >> 57 | 0x80)};
  }

  TERN_INLINE Iterator at(size_t index) const {
    Slot* const slot = slots_.get() + index;
    if (slot == nullptr) __builtin_unreachable();  // Spares callers their comparison with the end.
    return {control_.get() + index, slot};
  }

  Ptr<int8_t> control_;
  Ptr<Slot> slots_;
  size_t capacity_ = 0;  // Zero or a power of two.
  size_t size_ = 0;
  size_t room_ = 0;
  uint64_t seed_ = 0;
  // No slot before this one is full. Without it, emptying a table from begin() would take quadratic time.
  mutable size_t vacant_before_ = 0;
};

}  // namespace tern::gc
