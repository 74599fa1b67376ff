#include "destroy/keeping_pace.h"

#include <algorithm>
#include <atomic>

#include "destroy/destructors.h"
#include "destroy/tally.h"
#include "mark/mutator.h"
#include "tern/base/process.h"

namespace tern::gc {
namespace {

using base::Nanos;

std::atomic<uint64_t> made_by_destructors{0};

enum class Pace : uint8_t { kept, too_slow, stalled };

// A stall that was seen before `trusts_stall_from` may be over.
Pace wait_for_twice(base::Thread& thread, uint64_t objects, Nanos trusts_stall_from) {
  // About what a destructor that frees a block takes. The nap is only a guess at when to look again.
  constexpr Nanos kPerDestructor = 40;
  // Each that must run first adds this to the wait, so that thousands of threads can still take turns.
  constexpr Nanos kPerDestructorAtWorst = 10 * base::kMicrosecond;
  // By all who wait now. Each waits behind the others, so together they allocate no faster than one.
  static constinit std::atomic<uint64_t> claimed{0};
  const uint64_t ahead = claimed += 2 * objects;
  // Destructors that make more objects with destructors are no progress.
  const auto net_run = [] { return static_cast<int64_t>(destructor_counts().run - made_by_destructors); };
  const int64_t turn = net_run() + static_cast<int64_t>(ahead);
  note_that_allocation_waits();
  const Nanos begin = base::now();
  const Nanos deadline = begin + kLongestWaitForDestructors + static_cast<Nanos>(ahead) * kPerDestructorAtWorst;
  Pace pace = Pace::kept;
  thread.while_throttled([&] {
    for (int64_t run = 0; (run = net_run()) < turn && destructors_have_work();) {
      const Nanos time = base::now();
      if (time >= deadline) pace = Pace::too_slow;
      if (time >= trusts_stall_from && destructors_are_stalled()) pace = Pace::stalled;
      if (pace != Pace::kept) return;
      base::nap_until(std::min(time + std::max((turn - run) * kPerDestructor, (time - begin) / 2), deadline));
    }
  });
  claimed -= 2 * objects;
  return pace;
}

// Destructors were blocked when the thread last allocated, perhaps by the lock that it has now given up. A busy thread
// takes a lock again before its waiter wakes, so only a wait here lets them keep up.
void keep_pace_after_unlock(base::Thread& thread) {
  constexpr Nanos kTimeToWake = 500 * base::kMicrosecond;
  // The thread may hold other locks, so it pays in parts and stops at kLongestWaitForDestructors. What is left then is
  // forgiven.
  constexpr uint64_t kObjectsPerPart = 512;
  if (thread.in_runtime() || running_destructor_tally() != nullptr || base::is_forked_child()) return;
  const base::RuntimeScope scope;
  Mutator& mutator = Mutator::of(thread);
  const Nanos begin = base::now();
  const uint64_t before = destructor_counts().run;
  if (destructors_have_work()) thread.while_throttled([=] { base::nap_until(begin + kTimeToWake); });
  bool is_stalled = destructors_are_stalled() && destructor_counts().run == before;
  while (!is_stalled && mutator.unpaced_objects != 0 && destructors_have_work() &&
         base::now() < begin + kLongestWaitForDestructors) {
    const uint64_t part = std::min(mutator.unpaced_objects, kObjectsPerPart);
    is_stalled = wait_for_twice(thread, part, begin + 2 * kTendInterval) == Pace::stalled;
    if (!is_stalled) mutator.unpaced_objects -= part;
  }
  if (is_stalled && --mutator.unlocks_to_try > 0) return;
  mutator.unpaced_objects = 0;
  thread.after_unlock = nullptr;
}

}  // namespace

void count_made_by_destructors(uint64_t objects) { made_by_destructors += objects; }

bool keep_pace_with_destructors(base::Thread& thread, uint64_t objects) {
  // The lock that matters need not be the innermost.
  constexpr int kUnlocksToTry = 4;
  if (!destructors_have_work()) return true;
  const Pace pace = destructors_are_stalled() ? Pace::stalled : wait_for_twice(thread, objects, 0);
  if (pace == Pace::stalled) {
    note_that_destructors_are_outrun(base::now() + kLongestWaitForDestructors);
    Mutator& mutator = Mutator::of(thread);
    mutator.unpaced_objects += objects;
    mutator.unlocks_to_try = kUnlocksToTry;
    thread.after_unlock = keep_pace_after_unlock;
  }
  return pace != Pace::too_slow;
}

}  // namespace tern::gc
