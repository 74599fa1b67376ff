// AtomicPtr<T>: a Ptr that several threads may read and write at once.
#pragma once

#include <atomic>
#include <cstddef>

#include "tern/gc/internal/register_scope.h"
#include "tern/gc/ptr.h"

namespace tern {

// As std::atomic<T*>, and lock-free. An object is not reused while anyone holds it, so compare-and-swap is free of the
// ABA problem that reuse causes.
template <typename T>
class AtomicPtr {
 public:
  static constexpr bool is_always_lock_free = true;

  constexpr AtomicPtr() noexcept = default;
  constexpr AtomicPtr(std::nullptr_t) noexcept {}
  AtomicPtr(const Ptr<T>& value) noexcept { store(value, std::memory_order_relaxed); }
  AtomicPtr(const AtomicPtr&) = delete;
  AtomicPtr& operator=(const AtomicPtr&) = delete;

  TERN_INLINE Ptr<T> load(std::memory_order order = std::memory_order_seq_cst) const noexcept {
    const gc::RegisterScope scope;
    return {gc::Adopt{}, address_.load(order)};
  }
  operator Ptr<T>() const noexcept { return load(); }

  TERN_INLINE void store(const Ptr<T>& value, std::memory_order order = std::memory_order_seq_cst) noexcept {
    T* const address = value.get();
    address_.store(address, order);
    gc::write_barrier(this, address);
  }
  AtomicPtr& operator=(const Ptr<T>& value) noexcept {
    store(value);
    return *this;
  }
  AtomicPtr& operator=(std::nullptr_t) noexcept { return *this = Ptr<T>(); }

  TERN_INLINE Ptr<T> exchange(const Ptr<T>& value, std::memory_order order = std::memory_order_seq_cst) noexcept {
    const gc::RegisterScope scope;
    T* const address = value.get();
    T* const old = address_.exchange(address, order);
    gc::write_barrier(this, address);
    return {gc::Adopt{}, old};
  }

  TERN_INLINE bool compare_exchange_strong(Ptr<T>& expected, const Ptr<T>& desired,
                                           std::memory_order order = std::memory_order_seq_cst) noexcept {
    const gc::RegisterScope scope;
    T* const address = desired.get();
    T* seen = expected.get();
    if (address_.compare_exchange_strong(seen, address, order)) {
      gc::write_barrier(this, address);
      return true;
    }
    expected = Ptr<T>(gc::Adopt{}, seen);
    return false;
  }
  bool compare_exchange_strong(Ptr<T>& expected, const Ptr<T>& desired, std::memory_order /*success*/,
                               std::memory_order /*failure*/) noexcept {
    return compare_exchange_strong(expected, desired);
  }
  template <typename... Orders>
  TERN_INLINE bool compare_exchange_weak(Ptr<T>& expected, const Ptr<T>& desired, Orders... orders) noexcept {
    return compare_exchange_strong(expected, desired, orders...);
  }

 private:
  std::atomic<T*> address_{nullptr};
};

}  // namespace tern
