// The untyped storage under Local<T>. Not for users.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "tern/gc/internal/barrier.h"

namespace tern::sched {

// One goroutine's value of one Local. It is in unmanaged memory, so its Ptrs are roots.
struct LocalValue {
  using Copy = LocalValue* (*)(const LocalValue& original);

  LocalValue() = default;
  LocalValue(const LocalValue&) = delete;
  LocalValue& operator=(const LocalValue&) = delete;
  virtual ~LocalValue() = default;
  // Call it before delete. It is a step of its own so that the value stays in its list meanwhile.
  virtual void destroy_value() noexcept = 0;

  uint64_t key = 0;
  Copy copy = nullptr;  // Null unless `go` passes it on.
  LocalValue* older = nullptr;
  bool is_dying = false;
};

template <typename T>
struct TypedLocalValue final : LocalValue {
  template <typename... Arguments>
  explicit TypedLocalValue(std::in_place_t /*tag*/, Arguments&&... arguments)
      : value(std::forward<Arguments>(arguments)...) {}
  ~TypedLocalValue() override {}  // NOLINT(modernize-use-equals-default): the union would make that deleted.
  void destroy_value() noexcept override { value.~T(); }

  static LocalValue* copy_of(const LocalValue& original) {
    return new TypedLocalValue(std::in_place, static_cast<const TypedLocalValue&>(original).value);
  }

  static void* operator new(size_t size) { return ::operator new(size, std::align_val_t{alignof(TypedLocalValue)}); }
  static void operator delete(void* block) {
    if constexpr (!gc::kPointerFree<T>) gc::forget_words(block, sizeof(TypedLocalValue));
    ::operator delete(block, std::align_val_t{alignof(TypedLocalValue)});
  }

  union {
    T value;
  };
};

// Tells a Local from every other, past ones at the same address included. Zero until it first gets a value.
using LocalKey = std::atomic<uint64_t>;

// These act on the calling goroutine's values, or a plain thread's.
LocalValue* find_local(const LocalKey& key);
// Takes ownership of `value`, and destroys the one that it replaces.
void set_local(LocalKey& key, LocalValue* value, LocalValue::Copy copy);
void reset_local(const LocalKey& key);

}  // namespace tern::sched
