// The write barrier. Not for users: Ptr runs it after each store.
//
// It does two things. It makes sure that the collector will look at the slot: the thread's own stack is scanned
// anyway, and any other slot needs a card. And while marking, it queues the stored value, because the slot may
// lie in something that has been scanned already. Shading the old value instead, as Go also does, would need each
// stack to be private to its goroutine, and `[&]` breaks that.
//
//     mutator                        collector
//     store slot                     turn the barrier on
//     load flag and card             handshake with every thread
//     stamp card; shade              scan slot
//
// If the mutator sees the flag off, its store came before the handshake, and the scan finds it. Otherwise it shades.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tern/base/thread.h"
#include "tern/heap/arena.h"

namespace tern::gc {

struct alignas(base::kCacheLine) BarrierState {
  // Nonzero while every store must take the slow path.
  uint8_t flags = 0;
  // A store to a managed card with this value needs nothing more. It is the current stamp, unless a flag is set.
  uint8_t quiet_card = heap::kFirstStamp;
};
extern constinit BarrierState barrier_state;

void write_barrier_slow(const void* slot, const void* value) noexcept;

TERN_INLINE bool on_own_stack(const void* slot) noexcept {
  return base::fast_paths().range_contains<offsetof(base::FastPaths, stack_low)>(slot);
}

// Whether a store at this offset in the arena needs nothing more.
TERN_INLINE bool is_quiet(size_t offset) noexcept {
  return heap::arena.cards[offset >> heap::kCardShift] == barrier_state.quiet_card;
}

// Call it right after storing `value` in `slot`.
TERN_INLINE void write_barrier(const void* slot, const void* value) noexcept {
  // The store really happens, and the slot stays in memory to the end of its scope.
  base::escape(slot);
  if (__builtin_constant_p(value == nullptr) && value == nullptr) return;
  const size_t offset = heap::arena.offset_of(slot);
  const bool quiet = offset < heap::arena.size ? is_quiet(offset) : on_own_stack(slot) && barrier_state.flags == 0;
  if (!quiet) [[unlikely]] {
    write_barrier_slow(slot, value);
  }
}

// The same for an object that was just allocated. That is fresh, unless the thread has yet to scan its stack.
TERN_INLINE void write_barrier_for_new(const void* slot, const void* value) noexcept {
  base::escape(slot);
  if (!on_own_stack(slot)) [[unlikely]] {
    write_barrier_slow(slot, value);
  }
}

// Has the collector scan a local of raw pointers as it would a Ptr there, even from beneath a fiber.
TERN_INLINE void hold_on_stack(const void* local) noexcept {
  base::escape(local);
  if (!on_own_stack(local)) [[unlikely]] {
    write_barrier_slow(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(local) & -alignof(void*)), local);
  }
}

// Runs the barrier on every word of the range that points into the managed heap, as if each were a Ptr that had just
// been stored: after memcpy, or for a `go` closure's raw pointers. The source must stay reachable until it returns.
void remember_words(const void* start, size_t size) noexcept;

// Call it when an unmanaged block is done with, so that its Ptrs and remembered words retain nothing.
void forget_words(void* start, size_t size) noexcept;

// Whether a T holds no Ptr. Ptr's copy operations are not trivial, and that spreads to whatever contains one. The
// second test is for types that cannot be copied at all, such as AtomicPtr, which pass the first.
template <typename T>
inline constexpr bool kPointerFree =
    std::is_trivially_copyable_v<T> && std::is_trivially_copy_constructible_v<std::remove_all_extents_t<T>>;

}  // namespace tern::gc
