// Weak<T>: a reference that does not keep its object alive.
#pragma once

#include <compare>
#include <concepts>
#include <cstddef>

#include "tern/gc/ptr.h"

namespace tern {
namespace gc {

// Shared by all weak references to one address.
struct WeakHandle;
Ptr<WeakHandle> weak_handle_for(const void* address);
void lock_weak(const WeakHandle& handle, Ptr<void>& result);

}  // namespace gc

// It empties once a cycle finds the object unreachable, before the object's destructor runs. References that were
// made from the same address compare equal and hash alike, even after that.
template <typename T>
class Weak {
 public:
  constexpr Weak() noexcept = default;
  constexpr Weak(std::nullptr_t) noexcept {}

  template <typename U>
    requires std::convertible_to<U*, T*>
  Weak(const Ptr<U>& object) : handle_(gc::weak_handle_for(static_cast<T*>(object.get()))) {}

  template <typename U>
    requires std::convertible_to<U*, T*>
  Weak(const Weak<U>& other) : Weak(other.lock()) {}

  // The object, or null if it has died.
  [[nodiscard]] Ptr<T> lock() const {
    Ptr<void> object;
    if (handle_) gc::lock_weak(*handle_, object);
    return static_pointer_cast<T>(object);
  }

  bool expired() const { return !lock(); }
  void reset() noexcept { handle_ = nullptr; }

  bool operator==(const Weak&) const = default;
  std::strong_ordering operator<=>(const Weak&) const = default;

 private:
  friend struct std::hash<Weak>;

  Ptr<gc::WeakHandle> handle_;
};

}  // namespace tern

template <typename T>
struct std::hash<tern::Weak<T>> {
  size_t operator()(const tern::Weak<T>& weak) const noexcept { return std::hash<void*>{}(weak.handle_.get()); }
};
