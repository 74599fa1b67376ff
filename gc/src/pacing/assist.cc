#include "pacing/assist.h"

#include <algorithm>
#include <utility>

#include "destroy/destructors.h"
#include "destroy/tally.h"
#include "mark/background.h"
#include "mark/mutator.h"
#include "pacing/collector.h"
#include "pacing/cycle_log.h"
#include "pacing/governor.h"
#include "tern/base/event_log.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

// Threads report in steps of this much, which keeps writes to shared counters rare.
constexpr int64_t kReportStep = 24 << 10;
// The longest that one step's allocation is held up: on schedule, and past the hard goal.
constexpr base::Nanos kShortAssist = 200 * base::kMicrosecond;
constexpr base::Nanos kLongAssist = base::kMillisecond;
// A large allocation counts as at most this many steps.
constexpr int64_t kMaxSteps = 20;
// An assist is timed by the clock. One that took more than this many times its allowance was not running.
constexpr int kMostOverrun = 4;
// Work between looks at the clock and at handshakes.
constexpr int64_t kAssistSlice = 32 << 10;

// Returns the work that is still owed.
int64_t mark(base::Thread& thread, int64_t owed, base::Nanos deadline) {
  Mutator& mutator = Mutator::of(thread);
  if (mutator.assistant == nullptr) mutator.assistant = &Marker::create();
  mutator.shaded.flush();
  for (bool more = true; more && owed > 0 && base::now() < deadline;) {
    const int64_t done = mutator.assistant->drain(kAssistSlice);
    owed -= done;
    more = done >= kAssistSlice;
  }
  mutator.assistant->finish();
  return owed;
}

void help(base::Thread& thread, int64_t bytes, int64_t upcoming, bool malloc_is_overdue) {
  Governor& pacing = governor();
  const uint64_t cycle = cycles_ended() + 1;
  if (thread.stack_root == nullptr && std::exchange(Mutator::of(thread).counted_in_cycle, cycle) != cycle) {
    ++busy_plain_threads;
  }
  const Schedule schedule = pacing.schedule();
  const int64_t heap = pacing.heap_size() + upcoming;
  const bool overdue = heap >= schedule.hard_goal() || malloc_is_overdue;
  int64_t owed = overdue ? INT64_MAX : work_pool.is_open() ? schedule.assist_work(bytes, heap, mark_totals.work()) : 0;
  if (owed == 0) return;

  const base::LoggedWork logged(base::Work::assist);
  const base::Nanos begin = base::now();
  const base::Nanos allowed =
      (overdue ? kLongAssist : kShortAssist) * std::clamp<int64_t>(bytes / kReportStep, 1, kMaxSteps);
  // A run of objects may own any amount of unmanaged memory, so no bounded wait would hold many threads to it. None is
  // needed: marking takes no lock of the program's.
  const base::Nanos deadline = malloc_is_overdue ? base::kForever : begin + allowed;
  const auto relieved = [&] { return !pacing.cycle_is_due() || cycles_ended() >= cycle; };
  for (;;) {
    if (work_pool.is_open()) owed = mark(thread, owed, std::min(deadline, base::now() + allowed));
    thread.poll();
    if (!overdue || relieved() || base::now() >= deadline) break;
    thread.while_throttled([&] {
      work_pool.changed.wait([&] { return relieved() || (work_pool.is_open() && work_pool.has_work()); }, deadline);
    });
  }
  cpu_totals.assist += std::min(base::now() - begin, kMostOverrun * allowed);
}

}  // namespace

void pace(base::Thread& thread, const heap::Lane& lane, int64_t upcoming, bool is_nested) {
  const bool may_own_memory = lane.kind().may_own_memory();
  const bool has_destructor = lane.kind().destroy != nullptr;
  heap::ThreadCache& cache = heap::ThreadCache::of(thread);
  const bool step_is_full = cache.unreported().managed() + cache.unreported().owned + upcoming >= kReportStep;
  // A thread may exit before it fills a step, so each also looks on its first allocation.
  if (!step_is_full && !has_destructor && cache.is_active()) return;
  // A service may have used up its threads by the time its first cycle is due. A program without any may yet fork.
  if (base::has_started_runtime_thread()) start_collector();
  Governor& pacing = governor();
  const int64_t bytes = upcoming + (step_is_full ? cache.report().managed() : 0);
  // A destructor does not wait, since the cycle may be waiting for it. Nor does one who may hold a lock of the
  // runtime's: those who queue for that answer no handshake.
  const bool is_destructor = may_own_memory && running_destructor_tally() != nullptr;
  const bool may_wait = may_own_memory && !is_nested && !is_destructor;
  if (is_destructor && has_destructor) count_made_by_destructors(cache.next_run_length(lane));
  for (bool has_waited = false;; has_waited = true) {
    const int64_t heap = pacing.heap_size() + upcoming;
    if (has_waited || pacing.review_is_due(heap, may_own_memory)) {
      if (may_own_memory) cache.report();
      start_collector();
      if (pacing.review(heap)) wake_collector();
    }
    if (!may_wait || !pacing.malloc_is_overdue() || !pacing.cycle_is_due()) break;
    // Again after each cycle: all who were waiting would otherwise take another run at once.
    help(thread, bytes, upcoming, true);
    cache.shorten_run(lane);
  }
  // The next cycle is due before the last one's destructors are through. So the backlog stays within two cycles'
  // garbage.
  const bool is_ahead =
      destructors_have_backlog() || (destructors_have_work() && (pacing.cycle_is_due() || pacing.malloc_is_due()));
  if (may_wait && has_destructor && is_ahead && !keep_pace_with_destructors(thread, cache.next_run_length(lane)))
    cache.shorten_run(lane);
  if (pacing.cycle_is_due() && step_is_full) help(thread, bytes, upcoming, false);
}

}  // namespace tern::gc
