// Ptr<T>: a pointer that keeps its managed object alive.
#pragma once

#include <compare>
#include <concepts>
#include <cstddef>
#include <iosfwd>
#include <string_view>  // The lightest header with std::hash.
#include <type_traits>

#include "tern/gc/internal/barrier.h"
#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/ptr_support.h"
#include "tern/gc/internal/temporary.h"

namespace tern {

// One word. It keeps its object alive wherever it is stored: on a stack, in a managed object, in a global, in a std
// container. Like a plain pointer, one Ptr must not be written by one thread while another uses it: see AtomicPtr.
// Never copy one with memcpy or realloc. It must be aligned: a store to one in a packed struct ends the process.
template <gc::DeclaredOnlyByTernFwdH T>  // Do not declare Ptr yourself: #include <tern/fwd.h>
class Ptr {
 public:
  using element_type = T;

  constexpr Ptr() noexcept = default;
  constexpr Ptr(std::nullptr_t) noexcept {}

  // From null or any address inside a managed object, such as `this` or a member's. Any other address, such as a
  // local's or one from `new`, ends the process with a report.
  TERN_INLINE explicit Ptr(T* address, gc::SourceLine caller = gc::SourceLine::here()) noexcept
      : Ptr(gc::Adopt{}, address) {
    gc::check_managed(erase(address), caller);
    if constexpr (gc::kChecked) {
      if (address != nullptr) gc::check_usable(erase(address));
    }
  }

  // All user-provided: were any of them trivial, the standard library would copy past the barrier.
  TERN_INLINE Ptr(const Ptr& other) noexcept { store(other.address_); }
  TERN_INLINE Ptr(Ptr&& other) noexcept { take(other); }
  TERN_INLINE Ptr& operator=(const Ptr& other) noexcept {
    store(other.address_);
    return *this;
  }
  TERN_INLINE Ptr& operator=(Ptr&& other) noexcept {
    if (this != &other) take(other);
    return *this;
  }
  ~Ptr() = default;

  template <typename U>
    requires std::convertible_to<U*, T*>
  TERN_INLINE Ptr(const Ptr<U>& other) noexcept {
    store(other.address_);
  }
  template <typename U>
    requires std::convertible_to<U*, T*>
  TERN_INLINE Ptr(Ptr<U>&& other) noexcept {
    take(other);
  }

  TERN_INLINE Ptr& operator=(std::nullptr_t) noexcept {
    store(nullptr);
    return *this;
  }
  TERN_INLINE void reset() noexcept { store(nullptr); }

  TERN_INLINE void swap(Ptr& other) noexcept {
    const Ptr held = *this;
    *this = other;
    other = held;
  }
  TERN_INLINE friend void swap(Ptr& a, Ptr& b) noexcept { a.swap(b); }

  // The result is a borrow, as with shared_ptr: some Ptr must hold the object for as long as it is used.
  TERN_INLINE T* get() const& noexcept { return address_; }
  TERN_INLINE T* operator->() const& noexcept {
    if constexpr (gc::kChecked) gc::check_usable(erase(address_));
    return address_;
  }
  TERN_INLINE std::add_lvalue_reference_t<T> operator*() const& noexcept
    requires(!std::is_void_v<T>)
  {
    return *operator->();
  }

  // The same for a temporary. The compiler warns, where it can, if the result outlives it.
  TERN_INLINE T* get() const&& noexcept TERN_LIFETIME_BOUND { return gc::bound_to(this, address_); }
  TERN_INLINE T* operator->() const&& noexcept TERN_LIFETIME_BOUND { return gc::bound_to(this, operator->()); }
  TERN_INLINE std::add_lvalue_reference_t<T> operator*() const&& noexcept TERN_LIFETIME_BOUND
    requires(!std::is_void_v<T>)
  {
    return *gc::bound_to(this, operator->());
  }

  TERN_INLINE explicit operator bool() const noexcept { return address_ != nullptr; }

  template <typename U>
  bool operator==(const Ptr<U>& other) const noexcept {
    return address_ == other.get();
  }
  bool operator==(std::nullptr_t) const noexcept { return address_ == nullptr; }
  template <typename U>
  std::strong_ordering operator<=>(const Ptr<U>& other) const noexcept {
    return std::compare_three_way{}(address_, other.get());
  }
  std::strong_ordering operator<=>(std::nullptr_t) const noexcept { return *this <=> Ptr(); }

  template <typename Char, typename Traits>
  friend std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out, const Ptr& pointer) {
    return out << erase(pointer.address_);
  }

  // Not for users.
  TERN_INLINE Ptr(gc::Adopt /*tag*/, T* address) noexcept { store(address); }
  TERN_INLINE Ptr(gc::AdoptNew /*tag*/, T* address) noexcept : address_(address) {
    gc::write_barrier_for_new(this, erase(address));
  }

 private:
  template <gc::DeclaredOnlyByTernFwdH U>
  friend class Ptr;

  TERN_INLINE static const void* erase(const volatile void* address) noexcept {
    return const_cast<const void*>(address);
  }

  TERN_INLINE void store(T* address) noexcept {
    address_ = address;
    gc::write_barrier(this, erase(address));
  }

  // The source holds the object until the barrier has run.
  template <typename U>
  TERN_INLINE void take(Ptr<U>& other) noexcept {
    store(other.address_);
    other.address_ = nullptr;
    base::escape(&other);  // Or the store is dropped as dead, and a temporary's slot on the stack retains the object.
  }

  T* address_ = nullptr;
};

static_assert(alignof(Ptr<void>) == alignof(void*), "include Tern's headers outside #pragma pack");

template <typename T, typename U>
Ptr<T> static_pointer_cast(const Ptr<U>& from) noexcept {
  return {gc::Adopt{}, static_cast<T*>(from.get())};
}
template <typename T, typename U>
Ptr<T> dynamic_pointer_cast(const Ptr<U>& from) noexcept {
  return {gc::Adopt{}, dynamic_cast<T*>(from.get())};
}
template <typename T, typename U>
Ptr<T> const_pointer_cast(const Ptr<U>& from) noexcept {
  return {gc::Adopt{}, const_cast<T*>(from.get())};
}
template <typename T, typename U>
Ptr<T> reinterpret_pointer_cast(const Ptr<U>& from) noexcept {
  return {gc::Adopt{}, reinterpret_cast<T*>(from.get())};
}

// Keeps a managed object alive up to this call. Use it when only something that the object owns is still in use,
// such as a file descriptor or the characters of a std::string, and no Ptr to the object is in scope.
template <typename T>
TERN_INLINE void keep_alive(const T& object) noexcept {
  base::escape(__builtin_addressof(object));
}
template <typename T>
TERN_INLINE void keep_alive(T* const& object) noexcept {
  base::escape(object);
}

}  // namespace tern

template <typename T>
struct std::hash<tern::Ptr<T>> {
  size_t operator()(const tern::Ptr<T>& pointer) const noexcept { return std::hash<T*>{}(pointer.get()); }
};

// Wherever Ptr is known, so are the standard containers of it.
#include "tern/gc/internal/std_associative.h"  // IWYU pragma: export
#include "tern/gc/internal/std_sequences.h"    // IWYU pragma: export
#include "tern/gc/internal/std_vector.h"       // IWYU pragma: export
