#include "pacing/assist.h"

#include <algorithm>
#include <utility>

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

void help(base::Thread& thread, int64_t bytes, int64_t upcoming) {
  Governor& pacing = governor();
  const uint64_t cycle = cycles_ended() + 1;
  if (thread.stack_root == nullptr && std::exchange(Mutator::of(thread).counted_in_cycle, cycle) != cycle) {
    ++busy_plain_threads;
  }
  const Schedule schedule = pacing.schedule();
  const int64_t heap = pacing.heap_size() + upcoming;
  const bool overdue = heap >= schedule.hard_goal() || pacing.malloc_is_overdue();
  int64_t owed = overdue ? INT64_MAX : work_pool.is_open() ? schedule.assist_work(bytes, heap, mark_totals.work()) : 0;
  if (owed == 0) return;

  const base::LoggedWork logged(base::Work::assist);
  const base::Nanos begin = base::now();
  const int64_t steps = pacing.malloc_is_runaway() ? kMaxSteps : std::clamp<int64_t>(bytes / kReportStep, 1, kMaxSteps);
  const base::Nanos deadline = begin + (overdue ? kLongAssist : kShortAssist) * steps;
  const auto relieved = [&] {
    return (!pacing.cycle_is_due() || cycles_ended() >= cycle) && !pacing.malloc_is_overdue();
  };
  for (;;) {
    if (work_pool.is_open()) owed = mark(thread, owed, deadline);
    if (!overdue || relieved() || base::now() >= deadline) break;
    thread.while_safe([&] {
      work_pool.changed.wait([&] { return relieved() || (work_pool.is_open() && work_pool.has_work()); }, deadline);
    });
  }
  cpu_totals.assist += std::min(base::now() - begin, kMostOverrun * (deadline - begin));
}

}  // namespace

void pace(base::Thread& thread, int64_t upcoming, bool may_own_memory) {
  heap::ThreadCache& cache = heap::ThreadCache::of(thread);
  const bool step_is_full = cache.unreported().managed() + cache.unreported().owned + upcoming >= kReportStep;
  // A thread may exit before it fills a step, so each also looks on its first allocation.
  if (!step_is_full && !may_own_memory && cache.is_active()) return;
  // A service may have used up its threads by the time its first cycle is due. A program without any may yet fork.
  if (base::has_started_runtime_thread()) start_collector();
  Governor& pacing = governor();
  const int64_t bytes = upcoming + (step_is_full ? cache.report().managed() : 0);
  const int64_t heap = pacing.heap_size() + upcoming;
  if (pacing.review_is_due(heap, may_own_memory)) {
    if (may_own_memory) cache.report();
    start_collector();
    if (pacing.review(heap)) wake_collector();
  }
  if ((step_is_full && pacing.cycle_is_due()) || pacing.malloc_is_overdue()) help(thread, bytes, upcoming);
}

}  // namespace tern::gc
