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
//
// A long cycle begins with the barrier *relaxed*: stores to the thread's own stack stay inline, and other values are
// queued without a look at their marks. That ends before the last two rounds: see cycle.cc.
//
// The collector reads only aligned words, so a store to any other slot must reach the slow path, which reports it.
// That is folded into tests that the barrier makes anyway: see Arena::word_index_of, and `slow_address_bits`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tern/base/internal/thread.h"
#include "tern/heap/internal/arena.h"

namespace tern::gc {

inline constexpr uintptr_t kUnalignedBits = sizeof(void*) - 1;

struct alignas(base::kCacheLine) BarrierState {
  // Nonzero while the collector wants to hear of stored values.
  uint8_t flags = 0;
  // A store to a managed card with this value needs nothing more. It is the current stamp, unless a flag is set.
  uint8_t quiet_card = heap::kFirstStamp;
  // The same for a value that was just allocated, which marking does not care about once every run is fresh.
  uint8_t quiet_card_for_new = heap::kFirstStamp;
  // While the barrier is relaxed, a store to a card with this value only has to be queued.
  uint8_t queueing_card = heap::kNoCard;
  // A store to the thread's own stack needs nothing more unless its address has one of these bits. That is all of
  // them while a flag is set, unless the barrier is relaxed.
  uintptr_t slow_address_bits = kUnalignedBits;
};
extern constinit BarrierState barrier_state;

void write_barrier_slow(const void* slot, const void* value) noexcept;
[[noreturn, gnu::cold]] void report_unaligned(const void* slot);

TERN_INLINE bool on_own_stack(const void* slot) noexcept {
  return base::fast_paths().range_contains<offsetof(base::FastPaths, stack_low)>(slot);
}

TERN_INLINE uint8_t card_of_word(size_t word) noexcept { return heap::arena.cards[word / heap::kWordsPerCard]; }

// Whether a store to this word of the arena needs nothing more.
TERN_INLINE bool is_quiet(size_t word) noexcept { return card_of_word(word) == barrier_state.quiet_card; }

// Call it right after storing `value` in `slot`.
TERN_INLINE void write_barrier(const void* slot, const void* value) noexcept {
  // The store really happens, and the slot stays in memory to the end of its scope.
  base::escape(slot);
  if (__builtin_constant_p(value == nullptr) && value == nullptr) return;
  const size_t word = heap::arena.word_index_of(slot);
  const bool quiet = word < heap::arena.words
                         ? is_quiet(word)
                         : on_own_stack(slot) && base::lacks_bits(slot, barrier_state.slow_address_bits);
  if (!quiet) [[unlikely]] {
    write_barrier_slow(slot, value);
  }
}

// The same for an object that was just allocated. That is fresh, unless the thread has yet to scan its stack.
TERN_INLINE void write_barrier_for_new(const void* slot, const void* value) noexcept {
  base::escape(slot);
  if (!on_own_stack(slot) || !base::is_word_aligned(slot)) [[unlikely]] {
    const size_t word = heap::arena.word_index_of(slot);
    if (word >= heap::arena.words || card_of_word(word) != barrier_state.quiet_card_for_new) {
      write_barrier_slow(slot, value);
    }
  }
}

// Runs the barrier on every word of the range that points into the managed heap, as if each were a Ptr that had just
// been stored: after memcpy, or for a `go` closure's raw pointers. The source must stay reachable until it returns.
void remember_words(const void* start, size_t size) noexcept;

// The same for a local, which the collector then scans as it would a Ptr there, even from beneath a fiber.
TERN_INLINE void hold_on_stack(const void* local, size_t size) noexcept {
  base::escape(local);
  if (!on_own_stack(local) || barrier_state.flags != 0) [[unlikely]] {
    remember_words(local, size);
  }
}

// Runs the barrier for a pointer that is kept where the collector does not look.
void remember_value(const void* value) noexcept;

// Call it when an unmanaged block is done with, so that its Ptrs and remembered words retain nothing.
void forget_words(void* start, size_t size) noexcept;

// Whether a T holds no Ptr. Ptr's copy operations are not trivial, and that spreads to whatever contains one. The
// second test is for types that cannot be copied at all, such as AtomicPtr, which pass the first.
template <typename T>
inline constexpr bool kPointerFree =
    std::is_trivially_copyable_v<T> && std::is_trivially_copy_constructible_v<std::remove_all_extents_t<T>>;

}  // namespace tern::gc
