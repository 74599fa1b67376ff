#include "destroy/lock_priority.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "destroy/destructors.h"
#include "destroy/keeping_pace.h"
#include "destroy/tally.h"
#include "tern/base/lock_usher.h"
#include "tern/base/no_preempt.h"
#include "tern/base/process.h"

namespace tern::gc {
namespace {

using base::Nanos;

// The destructors that wait for each lock. Locks that share an entry only make their takers wait without need.
std::atomic<int>& waiting_for(const void* lock) {
  static constinit std::array<std::atomic<int>, 1021> counts{};
  return counts[reinterpret_cast<uintptr_t>(lock) % counts.size()];
}

bool join(const void* lock) {
  DestructorTally* const tally = running_destructor_tally();
  if (tally == nullptr) return false;
  tally->awaits_lock.store(true, std::memory_order_relaxed);
  ++waiting_for(lock);
  return true;
}

void leave(const void* lock) {
  --waiting_for(lock);
  running_destructor_tally()->awaits_lock.store(false, std::memory_order_relaxed);
}

bool is_wanted(const void* lock) {
  return destructors_are_outrun() && waiting_for(lock) != 0 && !base::Thread::current()->in_runtime() &&
         !base::NoPreemptScope::is_active() && !base::is_forked_child();
}

bool stand_back(const void* lock, base::NapUntil nap_until) {
  constexpr Nanos kFirstNap = 100 * base::kMicrosecond;
  const Nanos begin = base::now();
  const Nanos deadline = begin + kLongestWaitForDestructors;
  for (Nanos time = begin; destructors_are_outrun(); time = base::now()) {
    const bool are_blocked = destructors_are_stalled() && time > begin + 2 * kTendInterval;
    const bool await_this_lock = waiting_for(lock) != 0;
    if (are_blocked && !await_this_lock) return false;  // The caller may hold the one that they want.
    if (time >= deadline) return are_blocked;           // Then another has taken it, and they have not had their turn.
    nap_until(std::min(time + std::max(kFirstNap, (time - begin) / 2), deadline));
  }
  return true;
}

}  // namespace

void watch_destructors_locks() {
  static constexpr base::LockUsher kUsher{join, leave, is_wanted, stand_back};
  base::lock_usher.store(&kUsher, std::memory_order_relaxed);
}

}  // namespace tern::gc
