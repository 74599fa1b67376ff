// Where the collector is in a cycle.
#pragma once

#include <atomic>
#include <cstdint>

#include "tern/base/internal/arch.h"
#include "tern/heap/lane.h"

namespace tern::gc {

enum class Phase : uint8_t {
  idle,
  marking,
  closing,    // A round that ends marking, unless anyone finds an unmarked object during it.
  finishing,  // Marks are final. Weak references are being cleared, and dying objects found.
};

// The collector moves it forward. Anyone may move it from closing back to marking.
struct alignas(base::kCacheLine) SharedPhase : std::atomic<Phase> {
  using atomic::operator=;
};
inline constinit SharedPhase phase{};

inline bool is_marking(Phase now) { return now == Phase::marking || now == Phase::closing; }

// Call it after finding an unmarked object, and before using it.
inline void veto_close() {
  Phase closing = Phase::closing;
  if (phase.load() == closing) phase.compare_exchange_strong(closing, Phase::marking);
}

// Whether an object is young, or has the other parity. A free slot is not unmarked, so it never gets marked.
TERN_INLINE bool is_unmarked(uint8_t mark, heap::Mark marked) { return (mark & (marked ^ heap::kYoung)) != 0; }

inline heap::Mark current_mark() { return heap::colours.load(std::memory_order_acquire).marked; }

TERN_INLINE bool is_marked(const void* address) {
  const heap::Slot slot = heap::find_slot(address);
  return slot && heap::survives(base::load_relaxed(*slot.mark), current_mark());
}

TERN_INLINE bool is_suspect(const void* address) {
  const heap::Slot slot = heap::find_slot(address);
  return slot && base::load_relaxed(*slot.mark) == heap::kSuspect;
}

// Whether `address` is in an allocated slot that this cycle has yet to mark.
TERN_INLINE bool needs_marking(const void* address) {
  const heap::Slot slot = heap::find_slot(address);
  return slot && is_unmarked(base::load_relaxed(*slot.mark), current_mark());
}

// The bits of BarrierState::flags.
inline constexpr uint8_t kBarrierShades = 1;
inline constexpr uint8_t kBarrierRecords = 2;  // For the verifier.
inline constexpr uint8_t kBarrierWatches = 4;  // For stores of suspects: see unwinding.h.
inline constexpr uint8_t kBarrierRelaxed = 8;  // With kBarrierShades: see barrier.h.
inline constexpr uint8_t kBarrierStarts =
    16;  // Likewise. Until the first handshake is over, a new object may be unmarked.

void set_barrier_flag(uint8_t flag, bool on);
// Call it when the cards' stamp has changed.
void renew_barrier_state();

}  // namespace tern::gc
