// Lets the collector send destructors ahead of others who want the same lock, be it libc's or Tern's.
#pragma once

#include <atomic>

#include "tern/base/internal/bits.h"
#include "tern/base/nanos.h"

namespace tern::base {

using NapUntil = void (*)(Nanos deadline);

struct LockUsher {
  // Before a wait for the lock. If it returns true, the caller has priority. One kind of lock may be built on another,
  // for which the caller then waits already: that is `outer`.
  bool (*join)(const void* lock, const void*& outer);
  // Once a caller with priority has the lock.
  void (*leave)(const void* outer);
  // For any other caller that has just taken it.
  bool (*is_wanted)(const void* lock);
  // After that one has given it up again. Returns false if it has waited enough.
  bool (*stand_back)(const void* lock, NapUntil nap_until);
};

// Null until the first destructor runs.
extern constinit std::atomic<const LockUsher*> lock_usher;

// Takes a lock that others may want, and the caller does not hold. `take` returns whether it holds the lock in such a
// way that `give_up` undoes it.
template <typename Take, typename GiveUp>
TERN_INLINE void take_in_turn(const void* lock, Take take, GiveUp give_up, NapUntil nap_until) {
  const LockUsher* usher = lock_usher.load(std::memory_order_relaxed);
  const void* outer = nullptr;
  const bool has_priority = usher != nullptr && usher->join(lock, outer);
  for (bool is_patient = !has_priority; take() && is_patient;) {
    usher = lock_usher.load(std::memory_order_relaxed);
    if (usher == nullptr || !usher->is_wanted(lock)) return;
    give_up();
    is_patient = usher->stand_back(lock, nap_until);
  }
  if (has_priority) usher->leave(outer);
}

}  // namespace tern::base
