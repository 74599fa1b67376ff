#include "destroy/lock_priority.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "destroy/destructors.h"
#include "destroy/keeping_pace.h"
#include "destroy/tally.h"
#include "tern/base/lock_usher.h"
#include "tern/base/no_preempt.h"
#include "tern/base/process.h"

namespace tern::gc {
namespace {

using base::Nanos;

bool join(const void* lock, const void*& outer) {
  DestructorTally* const tally = running_destructor_tally();
  if (tally != nullptr) outer = tally->awaited_lock.exchange(lock, std::memory_order_relaxed);
  return tally != nullptr;
}

void leave(const void* outer) {
  DestructorTally& tally = *running_destructor_tally();
  // Before, for a caller who sees the change. And after, for a look that has come in between.
  note_that_a_destructor_got_its_lock();
  tally.thread = base::Thread::current();
  tally.awaited_lock = outer;
  tally.has_got_lock = true;
  note_that_a_destructor_got_its_lock();
}

bool is_wanted(const void* lock) {
  if (!destructors_are_outrun()) return false;
  const base::Thread* const thread = base::Thread::current();
  const bool may_nap = (thread == nullptr || !thread->in_runtime()) && !base::NoPreemptScope::is_active();
  return may_nap && !base::is_forked_child() && destructor_awaits(lock);
}

bool stand_back(const void* lock, base::NapUntil nap_until) {
  constexpr Nanos kFirstNap = 100 * base::kMicrosecond;
  const Nanos begin = base::now();
  for (Nanos time = begin, their_time = 0; their_time < kLongestWaitForDestructors;) {
    nap_until(time + std::clamp((time - begin) / 2, kFirstNap, kTendInterval));
    if (!destructors_are_outrun()) return true;
    const Nanos napped_at = std::exchange(time, base::now());
    if (!destructors_are_stalled()) {
      // If the nap ran far over, the machine had no time for them either.
      their_time += std::min(time - napped_at, 2 * kTendInterval);
    } else if (time > begin + 2 * kTendInterval) {
      // If another has taken this lock, the caller queues behind that one. Otherwise, unless one of them has just got
      // it, the caller may hold the one that they want.
      return destructor_awaits(lock) || !destructors_are_stalled();
    }
  }
  return false;
}

}  // namespace

void watch_destructors_locks() {
  static constexpr base::LockUsher kUsher{join, leave, is_wanted, stand_back};
  base::lock_usher.store(&kUsher, std::memory_order_relaxed);
}

}  // namespace tern::gc
