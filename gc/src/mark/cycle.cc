// One collection cycle. docs/internals.md says at length why it is sound.
//
// New objects are born fresh, which counts as marked, and the barrier shades every value that is stored. So once every
// root has been traced, an unmarked object can only hide in a register or a raw pointer on a stack. A round of
// handshakes looks at every stack that has run. The world does not stop for it, but a pointer cannot slip from a stack
// that the round has yet to see to one that it has seen, because that takes a store. If a round begins with no work
// left, and neither it nor any barrier during it meets an unmarked object, marking is complete.
//
// That needs every Ptr on a stack to have been scanned or shaded, which a relaxed barrier leaves undone. So when a
// cycle that began relaxed first runs out of work, it tightens the barrier, and has one more round that cannot end
// marking.
#include "mark/cycle.h"

#include <algorithm>

#include "collections/pool_ageing.h"
#include "destroy/destructors.h"
#include "destroy/unwinding.h"
#include "destroy/weak_table.h"
#include "mark/background.h"
#include "mark/checkpoint.h"
#include "mark/verifier.h"
#include "pacing/cycle_log.h"
#include "pacing/gctrace.h"
#include "pacing/governor.h"
#include "roots/cards.h"
#include "roots/stacks.h"
#include "roots/unmanaged_roots.h"
#include "tern/base/event_log.h"
#include "tern/base/handshake.h"
#include "tern/base/sanitizer.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

using testing::Checkpoint;

// About as long as a busy thread takes to allocate Pacer::kLeadInBytes.
constexpr base::Nanos kLeadInLook = 20 * base::kMicrosecond;

constinit ShadeBuffer collectors_shaded;

void retire_cache(base::Thread& thread, const base::Snapshot& snapshot) {
  // A call that blocks may come from a handler of the host's, which has interrupted it too.
  if (thread.cache != nullptr)
    heap::ThreadCache::of(thread).retire(snapshot.interrupted() || thread.in_blocking_scope());
}

template <typename Change>
void change_colours(Change change) {
  heap::Colours colours = heap::colours;
  change(colours);
  heap::colours = colours;
}

class Cycle {
 public:
  Cycle(Trigger trigger, bool minor, bool unwinds)
      : unwinds_(unwinds), is_relaxed_(!unwinds && governor().relaxes_barrier(minor)) {
    record_.number = cycles_ended() + 1;
    record_.trigger = trigger;
    record_.minor = minor;
    record_.procs = host().max_procs();
    record_.start = began_ - base::start_time();
    record_.start_unix = base::unix_time();
  }

  void run() {
    start();
    scan_roots();
    if (unwinds_) record_suspects();
    if (is_relaxed_) tighten_barrier();
    do {
      mark_until_drained(marker_, [] { governor().account(); });
      pass(Checkpoint::drained);
    } while (!try_close());
    finish();
    report();
    pass(Checkpoint::sweeping);
    sweep();
  }

 private:
  void start() {
    age_pools();
    mark_totals.marked = mark_totals.heap_scanned = mark_totals.stacks_scanned = mark_totals.unmanaged_scanned = 0;
    mark_totals.threads_scanned = mark_totals.parked_time = 0;
    busy_plain_threads = 0;
    black_before_ = heap::total_allocated().black;
    record_.heap_goal = governor().begin_cycle({record_.trigger, record_.minor});
    base::log_event(base::EventKind::cycle_begin, record_.heap_goal, governor().heap_size());

    // In this order: whoever sees the barrier on sees the new mark, and whoever gets a black object sees the barrier.
    if (!record_.minor) {
      change_colours([](heap::Colours& now) { now.marked = now.marked == heap::kEven ? heap::kOdd : heap::kEven; });
    }
    const base::HandshakeOptions round = Stacks::begin_round(true, !record_.minor);
    phase = Phase::marking;
    set_barrier_flag(kBarrierShades | kBarrierStarts | (is_relaxed_ ? kBarrierRelaxed : 0), true);
    begin_card_stamp(record_.minor, !unwinds_);
    change_colours([](heap::Colours& now) { now.black = true; });
    lead_in();
    const auto begin_on = [](base::Thread& thread, const base::Snapshot& snapshot) {
      retire_cache(thread, snapshot);
      Stacks::scan_thread(thread, snapshot);
    };
    const base::Pause pause = base::handshake(begin_on, round);
    set_barrier_flag(kBarrierStarts, false);
    record_.start_pause = pause.longest;
    record_.start_pause_cpu = pause.cpu_time;
    // No thread holds unmarked runs now, so this total stands until the cycle ends.
    white_total_ = heap::total_allocated().white;
    heap_start_ = governor().heap_size() - (heap::total_allocated().black - black_before_);
    pass(Checkpoint::threads_scanned);
  }

  // A compiler saves pointers across the barrier's slow call in stack slots that nothing else writes. So these still
  // hold what they did in the last cycle, which may be all that leads to a large structure. While a cycle starts, every
  // store takes that call, and a loop that goes round once before its stack is scanned overwrites them.
  void lead_in() const {
    const base::Nanos longest = governor().lead_in({record_.trigger, record_.minor});
    if (longest == 0) return;
    const base::Nanos deadline = base::now() + longest;
    const int64_t enough = governor().heap_size() + Pacer::kLeadInBytes;
    while (governor().heap_size() < enough && governor().waiting_threads == 0 && base::now() < deadline) {
      base::nap_until(base::now() + kLeadInLook);
    }
  }

  void scan_roots() {
    if (unwinds_) unwinding.begin(record_.number);
    begin_background_marking();
    const base::Nanos begin = base::thread_cpu_time();
    marker_.join();
    marker_.add(Job::stacks, 0);
    marker_.add(Job::cards, 0);
    marker_.finish();
    marker_.join();
    work_pool.open();
    ShadeBuffer::flush_left_blocks();
    backlog_ = add_destructor_roots(marker_, record_.minor);
    scan_roots_outside_arena(marker_, record_.minor, !unwinds_);
    cpu_totals.background += base::thread_cpu_time() - begin;
  }

  void record_suspects() {
    mark_until_drained(marker_, [] { governor().account(); });
    const base::Nanos begin = base::thread_cpu_time();
    suspects_ = unwinding.record_suspects(collectors_shaded, record_.minor);
    mark_totals.marked += suspects_;
    mark_totals.heap_scanned += suspects_;
    cpu_totals.background += base::thread_cpu_time() - begin;
    pass(Checkpoint::suspects_recorded);
  }

  void count_as_end(base::Pause pause) {
    record_.end_pause = std::max(record_.end_pause, pause.longest);
    record_.end_pause_cpu += pause.cpu_time;
  }

  void rescan_stacks() {
    count_as_end(base::handshake(Stacks::scan_thread, Stacks::begin_round(false, false)));
    const base::Nanos begin = base::thread_cpu_time();
    ShadeBuffer::flush_left_blocks();
    Stacks::rescan_parked(collectors_shaded);
    const base::Nanos spent = base::thread_cpu_time() - begin;
    cpu_totals.background += spent;
    mark_totals.parked_time += spent;
  }

  void tighten_barrier() {
    mark_until_drained(marker_, [] { governor().account(); });
    pass(Checkpoint::relaxed);
    set_barrier_flag(kBarrierRelaxed, false);
    rescan_stacks();
  }

  bool try_close() {
    phase = Phase::closing;
    // Work that arrived before the phase changed could not veto.
    if (work_pool.is_drained()) {
      rescan_stacks();
      pass(Checkpoint::closing);
    } else {
      veto_close();
    }
    Phase closing = Phase::closing;
    return phase.compare_exchange_strong(closing, Phase::finishing);
  }

  void finish() {
    work_pool.close();
    set_barrier_flag(kBarrierShades, false);
    end_background_marking();
    base::race_release_for_all_threads(&phase);
    pass(Checkpoint::finishing);
    const base::Nanos begin = base::thread_cpu_time();
    clear_weak_handles(record_.minor);
    const base::Nanos weak_time = base::thread_cpu_time() - begin;
    if (base::debug_settings().gccheckmark != 0) verify_marks(record_.minor);
    const base::Nanos resumed = base::thread_cpu_time();
    heap::review_samples(record_.minor);
    if (heap::Lane::any_has(heap::kDestructors)) dying_ = unwinding.record_dying(marker_);
    unwinding.seal();
    if (heap::Lane::any_has(heap::kOwnsText)) free_dead_text();
    cpu_totals.background += weak_time + base::thread_cpu_time() - resumed;

    // Lanes catch up with one epoch at a time, which the sweep after each cycle makes sure of.
    phase = Phase::idle;
    change_colours([&](heap::Colours& now) {
      ++now.epoch;
      now.black = false;
      now.after_minor = record_.minor;
    });
    const auto end_on = [](base::Thread& thread, const base::Snapshot& snapshot) {
      retire_cache(thread, snapshot);
      Mutator::of(thread).shaded.flush();
    };
    count_as_end(base::handshake(end_on, {.asks_all = false, .sets_aside = Stacks::set_aside}));
    work_pool.discard([](Work value) { unwinding.pin_queued(reinterpret_cast<const void*>(value)); });
    start_destructors(record_.number);
  }

  void report() {
    const int64_t black_total = heap::total_allocated().black;
    const int64_t allocated_during = std::max<int64_t>(black_total - black_before_, 0);
    const int64_t heap_end = heap_start_ + allocated_during;
    // Two markers may count the same object.
    const int64_t marked =
        std::min((record_.minor ? governor().old() : 0) + mark_totals.marked + allocated_during, heap_end);
    const base::Nanos ended = base::now();

    record_.mark_time = std::max<base::Nanos>(ended - began_ - record_.start_pause - record_.end_pause, 0);
    cpu_totals.pause += record_.start_pause_cpu + record_.end_pause_cpu;
    static base::Nanos assist_reported = 0;
    static base::Nanos background_reported = 0;
    static base::Nanos idle_reported = 0;
    assist_reported += record_.assist_cpu = cpu_totals.assist - assist_reported;
    background_reported += record_.background_cpu = cpu_totals.background - background_reported;
    idle_reported += record_.idle_cpu = cpu_totals.idle - idle_reported;
    record_.gc_cpu_fraction =
        static_cast<double>(cpu_totals.charged()) / static_cast<double>((ended - base::start_time()) * record_.procs);
    record_.heap_start = heap_start_;
    record_.heap_end = heap_end;
    record_.heap_marked = marked;
    record_.heap_scanned = mark_totals.heap_scanned;
    record_.heap_dying = dying_;
    record_.stack_bytes = mark_totals.stacks_scanned;
    record_.global_bytes = mark_totals.unmanaged_scanned;

    governor().end_cycle({.minor = record_.minor,
                          .forced = record_.trigger == Trigger::forced,
                          .heap_start = heap_start_,
                          .allocated_during = allocated_during,
                          .marked = marked,
                          .dying = dying_,
                          .unwinds = unwinds_,
                          .suspects = suspects_,
                          .backlog = backlog_,
                          .heap_work = mark_totals.heap_scanned,
                          .root_work = mark_totals.root_work(),
                          .unmanaged_work = mark_totals.unmanaged_scanned,
                          .duration = ended - began_,
                          .assist_time = record_.assist_cpu,
                          .background_time = record_.background_cpu,
                          .idle_time = record_.idle_cpu,
                          .handshake_time = record_.start_pause_cpu + record_.end_pause_cpu,
                          .parked_time = mark_totals.parked_time,
                          .procs = record_.procs},
                         white_total_ + black_total - marked - dying_);
    publish_cycle(record_);
    trace_cycle(record_);
    base::log_event(base::EventKind::cycle_end, 0, governor().heap_size());
  }

  static void sweep() {
    const base::LoggedWork logged(base::Work::sweep);
    tend_destructors();
    heap::finish_sweeping();
    governor().end_sweep();
    heap::release_past_ceiling();
  }

  static Marker& collectors_marker() {
    static Marker& marker = Marker::create();
    return marker;
  }

  Marker& marker_ = collectors_marker();
  bool unwinds_;
  bool is_relaxed_;
  CycleRecord record_;
  base::Nanos began_ = base::now();
  int64_t black_before_ = 0;
  int64_t white_total_ = 0;
  int64_t heap_start_ = 0;
  int64_t suspects_ = 0;
  int64_t backlog_ = 0;
  int64_t dying_ = 0;
};

}  // namespace

void run_cycle(Trigger trigger, bool minor, bool unwinds) { Cycle(trigger, minor, unwinds).run(); }

}  // namespace tern::gc
