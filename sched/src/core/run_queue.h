// A processor's runnable goroutines: a ring, and one slot for the goroutine to run next.
//
// Only the owner adds, so `tail_` needs no read-modify-write. Anyone removes, by reading the entries and then moving
// `head_` past them with a compare-and-swap. The owner reuses an entry only once `head_` has passed it, so if the swap
// succeeds the entries that were read were still current.
//
// The release of `tail_` publishes an entry, and that of `head_` hands it back, so the entries themselves are relaxed.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "tern/base/internal/arch.h"

namespace tern::sched {

template <typename T, uint32_t kCapacity = 256>
class RunQueue {
 public:
  static constexpr uint32_t kHalf = kCapacity / 2;

  // Anyone. `size` leaves out the next slot.
  uint32_t size() const {
    const uint32_t head = head_.load(std::memory_order_acquire);
    return std::min(tail_.load(std::memory_order_acquire) - head, kCapacity);
  }
  bool has_next() const { return next_.load(std::memory_order_relaxed) != nullptr; }
  bool empty() const { return size() == 0 && !has_next(); }
  T* take_next() { return has_next() ? next_.exchange(nullptr, std::memory_order_acquire) : nullptr; }

  // The owner. Returns what was in the slot.
  T* swap_next(T& item) {
    if (has_next()) return next_.exchange(&item, std::memory_order_acq_rel);
    next_.store(&item, std::memory_order_release);  // Nobody else fills it.
    return nullptr;
  }

  // The owner. Fails if the ring is full.
  bool try_push(T& item) {
    const uint32_t tail = tail_.load(std::memory_order_relaxed);
    if (tail - head_.load(std::memory_order_acquire) == kCapacity) return false;
    entry(tail).store(&item, std::memory_order_relaxed);
    tail_.store(tail + 1, std::memory_order_release);
    return true;
  }

  // The owner.
  T* pop_oldest() {
    uint32_t head = head_.load(std::memory_order_acquire);
    while (head != tail_.load(std::memory_order_relaxed)) {
      T* item = entry(head).load(std::memory_order_relaxed);
      if (head_.compare_exchange_weak(head, head + 1, std::memory_order_acq_rel)) return item;
    }
    return nullptr;
  }
  T* pop() {
    T* item = take_next();
    return item != nullptr ? item : pop_oldest();
  }

  // Anyone: moves the older half of the ring, rounded up, to `out`. Returns how many that was.
  uint32_t take_half(std::array<T*, kHalf>& out) {
    for (;;) {
      uint32_t head = head_.load(std::memory_order_acquire);
      const uint32_t size = tail_.load(std::memory_order_acquire) - head;
      if (size > kCapacity) continue;  // The two loads were far apart.
      const uint32_t count = size - size / 2;
      for (uint32_t i = 0; i < count; ++i) out[i] = entry(head + i).load(std::memory_order_relaxed);
      if (count == 0 || head_.compare_exchange_weak(head, head + count, std::memory_order_acq_rel)) return count;
    }
  }

 private:
  std::atomic<T*>& entry(uint32_t position) { return ring_[position % kCapacity]; }

  std::atomic<uint32_t> head_{0};
  std::atomic<uint32_t> tail_{0};
  std::atomic<T*> next_{nullptr};
  alignas(base::kCacheLine) std::array<std::atomic<T*>, kCapacity> ring_{};
};

}  // namespace tern::sched
