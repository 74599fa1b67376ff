// thread_local for goroutines.
#pragma once

#include <type_traits>
#include <utility>

#include "tern/fwd.h"
#include "tern/sched/internal/local_value.h"

namespace tern {

// For Local's constructor.
struct Inherited {
  explicit Inherited() = default;
};
inline constexpr Inherited inherited{};  // NOLINT(readability-identifier-naming): a tag, like std::in_place.

// A variable of which each goroutine, and each plain thread, has its own value:
//
//   Local<std::string> request_id(inherited);
//   *request_id = "7f3a";
//
// A value is made on first use, stays at its address, and keeps its Ptrs' objects alive. A goroutine destroys its own
// as it ends, newest first, and before a group counts it as done. Their destructors may wait, and use Locals.
//
// A global one is ready before any constructor runs. Destroying a Local destroys only the caller's value: the others
// last until their goroutines end.
template <typename T>
class Local {
  static_assert(std::is_object_v<T> && !std::is_array_v<T>,
                "a Local holds a value: in place of a reference use a pointer, and for an array std::array");
  using Value = sched::TypedLocalValue<T>;

 public:
  // A new goroutine starts without a value.
  constexpr Local() = default;
  // A new goroutine starts with a copy of its creator's value, which `go` makes. A timer's function and on_cancel's
  // have no creator.
  constexpr explicit Local(Inherited /*tag*/) {
    static_assert(std::is_copy_constructible_v<T>, "`go` copies an inherited Local: to share a T use Local<Ptr<T>>");
    if constexpr (std::is_copy_constructible_v<T>) copy_ = Value::copy_of;
  }
  ~Local() { reset(); }
  Local(const Local&) = delete;
  Local& operator=(const Local&) = delete;

  // The caller's value, which is T() at first.
  T& operator*() const {
    T* const value = get();
    return value != nullptr ? *value : emplace();
  }
  T* operator->() const { return __builtin_addressof(**this); }

  // Null if the caller has no value yet.
  T* get() const {
    sched::LocalValue* const found = sched::find_local(key_);
    return found != nullptr ? __builtin_addressof(static_cast<Value*>(found)->value) : nullptr;
  }

  // Makes the caller a new value, and then destroys its old one.
  template <typename... Arguments>
  T& emplace(Arguments&&... arguments) const {
    auto* const made = new Value(std::in_place, std::forward<Arguments>(arguments)...);
    sched::set_local(key_, made, copy_);
    return made->value;
  }

  // Destroys the caller's value, if it has one.
  void reset() const { sched::reset_local(key_); }

 private:
  mutable sched::LocalKey key_{0};
  sched::LocalValue::Copy copy_ = nullptr;
};

}  // namespace tern
