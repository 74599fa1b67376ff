// Lets the collector send destructors ahead of others who want the same lock, be it libc's or Tern's.
#pragma once

#include <atomic>

#include "tern/base/internal/bits.h"
#include "tern/base/nanos.h"

namespace tern::base {

using NapUntil = void (*)(Nanos deadline);

struct LockUsher {
  // Before a wait for the lock. If it returns true, the caller has priority, and calls `leave` once it has the lock.
  bool (*join)(const void* lock);
  void (*leave)(const void* lock);
  // For any other caller that has just taken it.
  bool (*is_wanted)(const void* lock);
  // After that one has given it up again. Returns false if waiting again would not help.
  bool (*stand_back)(const void* lock, NapUntil nap_until);
};

// Null until the first destructor runs.
extern constinit std::atomic<const LockUsher*> lock_usher;

// Takes a lock that is not free. `take` returns whether it holds the lock in such a way that `give_up` undoes it.
template <typename Take, typename GiveUp>
TERN_INLINE void take_in_turn(const void* lock, Take take, GiveUp give_up, NapUntil nap_until) {
  constexpr int kMostTurnsToGive = 8;  // So that nobody starves.
  const LockUsher* usher = lock_usher.load(std::memory_order_relaxed);
  const bool has_priority = usher != nullptr && usher->join(lock);
  for (int turns = has_priority ? 0 : kMostTurnsToGive; take() && turns != 0;) {
    usher = lock_usher.load(std::memory_order_relaxed);
    if (usher == nullptr || !usher->is_wanted(lock)) return;
    give_up();
    turns = usher->stand_back(lock, nap_until) ? turns - 1 : 0;
  }
  if (has_priority) usher->leave(lock);
}

}  // namespace tern::base
