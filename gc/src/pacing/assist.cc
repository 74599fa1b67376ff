#include "pacing/assist.h"

#include <algorithm>
#include <utility>

#include "destroy/destructors.h"
#include "destroy/keeping_pace.h"
#include "destroy/tally.h"
#include "mark/background.h"
#include "mark/mutator.h"
#include "mark/recycler.h"
#include "pacing/collector.h"
#include "pacing/governor.h"
#include "tern/base/event_log.h"
#include "tern/base/process.h"
#include "tern/gc/internal/host.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

// Work between looks at the clock and at handshakes: some tens of microseconds.
constexpr int64_t kAssistSlice = 32 << 10;
// A waiting allocation marks for this long before it answers handshakes and looks at its orders again.
constexpr base::Nanos kWaitingShift = 500 * base::kMicrosecond;

// Large objects that have been let through, and are not in the heap's size yet. Near the limit, runs too. Each thread
// adds its own before it looks at the sum, so any number of them cannot all take the same room.
std::atomic<int64_t> admitted{0};

// Large allocations that a cycle has left without room take turns here. While it is one's turn, all others leave the
// room under the limit to it, or small ones would take whatever each cycle frees.
constinit base::Lock turnstile;
std::atomic<int64_t> awaited{0};
uint64_t last_cycle_passed TERN_GUARDED_BY(turnstile) = 0;

// Waiting threads that also mark. More than there are processors would only wake each other.
std::atomic<int> waiting_markers{0};

// Only as many as mark at once, however many threads there are.
constinit Recycler<Marker, 1> assistants;

void mark(base::Thread& thread, int64_t owed, base::Nanos at_most) {
  if (!work_pool.is_open() || !work_pool.has_work()) return Mutator::of(thread).shaded.flush();
  const base::LoggedWork logged(base::Work::assist);
  const base::Nanos cpu_before = base::thread_cpu_time();
  const base::Nanos deadline = base::now() + at_most;
  Marker& marker = *assistants.take();
  Mutator::of(thread).shaded.flush();
  for (bool more = true; more && owed > 0 && base::now() < deadline;) {
    const int64_t done = marker.drain(kAssistSlice);
    owed -= done;
    more = done >= kAssistSlice;
  }
  marker.finish();
  assistants.give(&marker);
  cpu_totals.assist += base::thread_cpu_time() - cpu_before;
}

void wait_for_easing(base::Thread& thread, uint64_t seen) {
  Governor& pacing = governor();
  const auto has_eased = [&] { return pacing.easings() != seen; };
  const DestructorIsWaiting notice;
  ++pacing.waiting_threads;
  if (++waiting_markers <= host().max_procs()) {
    while (!has_eased()) {
      mark(thread, INT64_MAX, kWaitingShift);
      thread.poll();
      thread.while_throttled([&] {
        work_pool.changed.wait([&] { return has_eased() || (work_pool.is_open() && work_pool.has_work()); });
      });
    }
    --waiting_markers;
  } else {
    --waiting_markers;
    thread.while_throttled([&] { pacing.eased.wait(has_eased); });
  }
  --pacing.waiting_threads;
}

// One allocation's way through the pacer's orders.
class Passage {
 public:
  Passage(base::Thread& thread, const heap::Lane& lane, int64_t upcoming, int64_t room, int64_t bytes)
      : thread_(thread), lane_(lane), upcoming_(upcoming), room_(room), bytes_(bytes) {}

  // Whether the turnstile is held is known only at run time, which Clang's analysis cannot follow.
  void go_through(bool may_wait) TERN_UNCHECKED_LOCKING {
    const bool is_destructor = running_destructor_tally() != nullptr;
    Duty duty;
    for (int waits = 0;; ++waits) {
      const uint64_t seen = governor().easings();
      duty = ask(waits != 0, is_destructor);
      if (!duty.waits_for_cycle || !may_wait) break;
      admitted -= room_;
      upcoming_ != 0 && waits != 0 && !has_turn_ ? take_turn() : wait_for_easing(thread_, seen);
      admitted += room_;
      // Or all who were waiting would take a long run at once, and what that owns shows only later.
      if (lane_.kind().may_own_memory()) cache().shorten_run(lane_);
    }
    if (has_turn_) end_turn();
    if (is_destructor && lane_.kind().destroy != nullptr) count_made_by_destructors(cache().next_run_length(lane_));
    if (duty.work != 0) mark(thread_, duty.work, duty.at_most);
    if (duty.waits_for_destructors && may_wait &&
        !keep_pace_with_destructors(thread_, cache().next_run_length(lane_))) {
      cache().shorten_run(lane_);
    }
    thread_.poll();
  }

 private:
  heap::ThreadCache& cache() const { return heap::ThreadCache::of(thread_); }

  Duty ask(bool has_waited, bool is_destructor) TERN_UNCHECKED_LOCKING {
    Governor& pacing = governor();
    const heap::Kind& kind = lane_.kind();
    const int64_t others = has_turn_ ? 0 : awaited.load();
    const int64_t upcoming = admitted;
    if (has_turn_ || pacing.review_is_due(pacing.heap_size() + upcoming + others, kind.may_own_memory()) ||
        (has_waited && kind.may_own_memory())) {
      if (kind.may_own_memory()) cache().report();
      start_collector();
      if (pacing.review(upcoming + others, has_turn_ && pacing.memory_limit() != base::kNoLimit)) wake_collector();
    }
    const Orders orders = pacing.orders();
    const uint64_t cycles = pacing.cycles_ended();
    if (orders.cycle_is_due && thread_.stack_root == nullptr &&
        std::exchange(Mutator::of(thread_).counted_in_cycle, cycles + 1) != cycles + 1) {
      ++busy_plain_threads;
    }
    return orders.duty_of(
        {.bytes = work_pool.is_open() ? bytes_ : 0,
         .heap = pacing.heap_size() + upcoming,
         .awaited = others,
         .work_done = orders.cycle_is_due ? mark_totals.work() : 0,
         .may_own_memory = kind.may_own_memory(),
         .has_destructor = kind.destroy != nullptr,
         .is_by_destructor = is_destructor,
         .destructors_have_work = destructors_have_work(),
         .destructors_have_backlog = destructors_have_backlog(),
         .is_first_after_cycle = has_turn_ && last_cycle_passed != cycles,
         .full_cycles_waited = has_turn_ ? static_cast<int64_t>(pacing.full_cycles_ended() - full_cycles_before_) : 0});
  }

  void take_turn() TERN_UNCHECKED_LOCKING {
    const DestructorIsWaiting notice;
    thread_.while_throttled([]() TERN_UNCHECKED_LOCKING { turnstile.lock(); });
    has_turn_ = true;
    full_cycles_before_ = governor().full_cycles_ended();
    awaited = upcoming_;
  }

  void end_turn() TERN_UNCHECKED_LOCKING {
    last_cycle_passed = governor().cycles_ended();
    awaited = 0;
    turnstile.unlock();
  }

  base::Thread& thread_;
  const heap::Lane& lane_;
  int64_t upcoming_;
  int64_t room_;  // Its part of `admitted`.
  int64_t bytes_;
  bool has_turn_ = false;
  uint64_t full_cycles_before_ = 0;
};

}  // namespace

void note_large_block(size_t size) noexcept {
  // Beginning the runs again takes a few microseconds, a fraction of what filling this much does.
  constexpr size_t kBytesPerLook = 1 << 20;
  base::Thread* const thread = base::Thread::current();
  if (thread == nullptr || thread->cache == nullptr || thread->in_runtime() || base::is_forked_child() ||
      !heap::Lane::any_has(heap::kDestructors | heap::kOwnsText)) {
    return;
  }
  const base::RuntimeScope scope;
  size_t& bytes = Mutator::of(*thread).large_block_bytes;
  if ((bytes += size) < kBytesPerLook) return;
  bytes = 0;
  thread->cache->retire(false);
}

Admission::Admission(base::Thread& thread, const heap::Lane& lane, int64_t upcoming, bool is_nested)
    : thread_(thread), upcoming_(upcoming) {
  heap::ThreadCache& cache = heap::ThreadCache::of(thread);
  int64_t& unpaid = Mutator::of(thread).unpaid_bytes;
  const bool step_is_full =
      unpaid + cache.unreported().managed() + cache.unreported().owned + upcoming >= governor().step();
  // A thread may exit before it fills a step, so each also looks on its first allocation.
  if (!step_is_full && lane.kind().destroy == nullptr && cache.is_active()) return;
  // A service may have used up its threads by the time its first cycle is due. A program without any may yet fork.
  if (base::has_started_runtime_thread()) start_collector();
  room_ = upcoming;
  if (upcoming == 0 && governor().step() < Pacer::kStep) {
    // No more than fits in what every cycle lets through.
    const size_t run = cache.next_run_length(lane) * heap::kSpanLayouts[lane.kind().size_class].size;
    room_ = std::min(static_cast<int64_t>(run), kMinRunway / 2);
  }
  if (room_ != 0) admitted += room_;
  const int64_t bytes = step_is_full ? upcoming + std::exchange(unpaid, 0) + cache.report().managed() : 0;
  Passage(thread, lane, upcoming, room_, bytes).go_through(!is_nested);
}

Admission::~Admission() {
  // Now, since the thread may be long in using what it has taken.
  heap::ThreadCache& cache = heap::ThreadCache::of(thread_);
  if (upcoming_ != 0) {
    cache.report();
  } else if (cache.unreported().managed() >= governor().step()) {
    Mutator::of(thread_).unpaid_bytes += cache.report().managed();
  }
  if (room_ != 0) admitted -= room_;
}

}  // namespace tern::gc
