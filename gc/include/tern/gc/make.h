// make<T>(): allocating managed objects.
#pragma once

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/allocation.h"
#include "tern/gc/ptr.h"

namespace tern {

// Leaving an aggregate's last members to their defaults is the usual way to call make.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wmissing-braces"

// Constructs a managed T from constructor or aggregate arguments. It lives while anything reaches it and never moves.
// Its destructor, if it has one, then runs once on a runtime goroutine, unless the constructor threw.
// Throws std::bad_alloc if a collection does not make room.
template <typename T, typename... Args>
TERN_INLINE Ptr<T> make(Args&&... args) {
  static_assert(!std::is_array_v<T>, "make<T[]> is not supported: use Slice<T>(count) or make<std::array<T, N>>()");
  static_assert(std::is_object_v<T>, "make<T> creates a value: T cannot be a reference, a function or void");
  static_assert(requires { sizeof(T); }, "make<T>: T is only declared here; include its definition");
  static_assert(!std::is_abstract_v<T>, "make<T>: T is abstract; write Ptr<Base> object = make<Derived>(...)");
  using Object = std::remove_cv_t<T>;
  std::byte* const slot = gc::KindOf<Object>::allocate();
  // First, so that the object is held while its constructor runs, even inside blocking().
  Ptr<T> result(gc::AdoptNew{}, reinterpret_cast<Object*>(slot));
  if constexpr (sizeof...(Args) == 0 && gc::ValueIsZeroBytes<Object>) {
    base::escape(::new (slot) Object);
  } else if constexpr (gc::ConstructibleWithParentheses<Object, Args...>) {
    ::new (slot) Object(std::forward<Args>(args)...);
  } else {
    static_assert(
        requires { ::new (slot) Object{std::forward<Args>(args)...}; },
        "make<T>(arguments): pass what a public constructor of T takes, or T's members in order");
    ::new (slot) Object{std::forward<Args>(args)...};
  }
  gc::KindOf<Object>::note_constructed(slot);
  return result;
}

#pragma GCC diagnostic pop

}  // namespace tern
