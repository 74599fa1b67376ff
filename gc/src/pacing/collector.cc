#include "pacing/collector.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>

#include "destroy/destructors.h"
#include "destroy/tally.h"
#include "destroy/unwinding.h"
#include "mark/cycle.h"
#include "mark/mutator.h"
#include "pacing/assist.h"
#include "pacing/cycle_log.h"
#include "pacing/governor.h"
#include "roots/unmanaged_roots.h"
#include "tern/base/fatal.h"
#include "tern/base/fault_safe.h"
#include "tern/base/process.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/internal/host.h"
#include "tern/heap/free_observer.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

// As often as Go looks at the container's limits.
constexpr base::Nanos kContainerInterval = base::kSecond;
constexpr base::Nanos kPressureInterval = base::kSecond;
// Unmanaged memory can grow without any allocation that Tern sees. It is looked at often while it changes.
constexpr base::Nanos kShortestWatch = 10 * base::kMillisecond;
constexpr base::Nanos kLongestWatch = 500 * base::kMillisecond;
// How often a cycle that waits for destructors looks at them.
constexpr base::Nanos kDestructorLook = 500 * base::kMicrosecond;
// A cycle settles although a destructor is still running, once none has ended for this long.
constexpr base::Nanos kMaxSettleTime = base::kSecond;
// The graph's memory is kept this long for the next cycle. As long as the heap keeps idle pages.
constexpr base::Nanos kKeepGraph = 3 * base::kSecond;
constexpr base::Nanos kCollectPatience = base::kSecond;
// Pages are released in steps this large, so that a request for a cycle does not wait long.
constexpr size_t kReleaseStep = size_t{4} << 20;

// Callers of collect() draw a ticket. A cycle serves all that were drawn before it began.
struct Tickets {
  std::atomic<uint64_t> drawn{0};
  std::atomic<uint64_t> served{0};

  bool waiting() const { return drawn > served; }
};
constinit Tickets tickets[3];  // By Forced.
constinit base::Signal tickets_served;
constinit base::Signal wake_up;
std::atomic<uint64_t> cycles_settled{0};
// The last cycle to settle did not unwind all that it could have.
std::atomic<bool> may_have_missed_garbage{false};
std::atomic<bool> woken{false};
std::atomic<bool> started{false};

Tickets& tickets_for(Forced kind) { return tickets[static_cast<size_t>(kind)]; }

class Collector {
 public:
  [[noreturn]] void run() {
    base::prepare_fault_safe_reads();
    unwinding.prepare();
    for (;;) {
      woken = false;
      run_due_cycle();
      const base::Nanos next_chore = do_chores();
      wake_up.wait([] { return woken || governor().has_request() || std::ranges::any_of(tickets, &Tickets::waiting); },
                   next_chore);
    }
  }

 private:
  void run_due_cycle() {
    const bool forced = tickets_for(Forced::full).waiting();
    if (forced || tickets_for(Forced::out_of_memory).waiting()) {
      return cycle({forced ? Trigger::forced : Trigger::out_of_memory, false}, {Forced::full, Forced::out_of_memory});
    }
    if (tickets_for(Forced::minor).waiting()) return cycle({Trigger::forced, true}, {Forced::minor});
    if (governor().has_request()) {
      give_destructors_time();
      settle();
      if (const std::optional<Request> request = governor().request()) return cycle(*request, {});
    }
  }

  void give_destructors_time() const {
    const base::Nanos begin = base::now();
    uint64_t run = destructor_counts().run;
    for (base::Nanos progress = begin;
         !settled_ && destructors_have_work() && !destructors_have_backlog() && !DestructorIsWaiting::any();) {
      const base::Nanos time = base::now();
      if (const uint64_t now = destructor_counts().run; std::exchange(run, now) != now) progress = time;
      const bool has_room = governor().heap_size() < governor().orders().schedule.goal &&
                            std::ranges::none_of(tickets, &Tickets::waiting);
      if (!Pacer::defers_cycle(time - begin, time - progress, has_room)) return;
      tend_destructors();
      wait_for_destructors(cycles_ended(), kDestructorLook, time + kDestructorLook);
    }
  }

  void settle() {
    if (std::exchange(settled_, true)) return;
    const Unwound unwound = stop_unwinding();
    governor().settle(unwound);
    may_have_missed_garbage = !unwound.complete || (unwound.roots_missed != 0 && !last_unwound_);
    cycles_settled = cycles_ended();
    tickets_served.notify_all();
  }

  void cycle(Request request, std::initializer_list<Forced> serves) {
    // As late as it can be, since exit() destroys first what was constructed last.
    if (cycles_ended() == 0) std::atexit(stop_destructors);
    give_destructors_time();
    settle();
    uint64_t drawn[std::size(tickets)];
    std::ranges::transform(tickets, drawn, [](const Tickets& kind) { return kind.drawn.load(); });
    last_unwound_ = governor().unwinds(request);
    run_cycle(request.trigger, request.minor, last_unwound_);
    settled_ = false;
    last_progress_ = base::now();
    release_graph_at_ = last_progress_ + kKeepGraph;
    if (destructors_are_done(cycles_ended())) settle();
    for (const Forced kind : serves) tickets_for(kind).served = drawn[static_cast<size_t>(kind)];
    tickets_served.notify_all();
  }

  // Returns when the next one is due.
  base::Nanos do_chores() {
    const base::Nanos time = base::now();
    base::Nanos next = tend_destructors();
    if (const uint64_t run = destructor_counts().run; std::exchange(destructors_run_, run) != run)
      last_progress_ = time;
    if (!settled_ && (destructors_are_done(cycles_ended()) || time >= last_progress_ + kMaxSettleTime)) settle();
    if (!settled_) next = std::min(next, last_progress_ + kMaxSettleTime);
    if (time >= release_graph_at_ && settled_ && destructors_are_done(cycles_ended())) {
      release_destructor_memory();
      release_graph_at_ = base::kForever;
    }
    if (time >= next_container_check_) {
      governor().follow_container_limit();
      next_container_check_ = time + kContainerInterval;
    }
    start_pager();
    governor().account();
    if (time >= governor().next_periodic_cycle()) governor().review();
    watch(time);
    if (governor().limit_is_lost() && time >= next_pressure_report_) {
      report_memory_pressure();
      next_pressure_report_ = time + kPressureInterval;
    }
    return std::min({next, next_watch_, scavenge(time)});
  }

  // Without one, allocations fault in their own huge pages.
  void start_pager() {
    if (has_pager_ || !heap::takes_huge_pages()) return;
    has_pager_ = base::start_runtime_thread("tern-pager", [](void*) { heap::fault_pages_ahead(); }, nullptr) == 0;
  }

  void watch(base::Nanos time) {
    if (time < next_watch_) return;
    watch_interval_ = std::min(2 * watch_interval_, kLongestWatch);
    if (governor().needs_watching()) {
      // Without a change, another cycle would find what the last one found.
      const auto resident = static_cast<int64_t>(base::anonymous_resident_bytes());
      if (resident > watched_resident_ + (1 << 20)) {
        watch_interval_ = kShortestWatch;
        governor().review();
      }
      watched_resident_ = watch_interval_ == kShortestWatch ? resident : std::min(watched_resident_, resident);
    }
    next_watch_ = time + watch_interval_;
  }

  static base::Nanos scavenge(base::Nanos time) {
    if (const int64_t excess = governor().excess_resident(); excess > 0 && !governor().cycle_is_due()) {
      if (heap::release_free_pages(std::min<size_t>(excess, kReleaseStep)) > 0) return time;
    }
    return heap::release_idle_pages(kReleaseStep);
  }

  bool has_pager_ = false;
  bool settled_ = true;
  bool last_unwound_ = false;
  uint64_t destructors_run_ = 0;
  base::Nanos last_progress_ = 0;
  base::Nanos release_graph_at_ = base::kForever;
  base::Nanos next_container_check_ = 0;
  base::Nanos next_pressure_report_ = 0;
  base::Nanos next_watch_ = 0;
  base::Nanos watch_interval_ = kShortestWatch;
  int64_t watched_resident_ = 0;
};

void after_fork_in_child() {
  if (!started) return;
  set_barrier_flag(UINT8_MAX, false);
  if (base::Thread* thread = base::Thread::current()) thread->set_lanes(base::closed_lanes);
}

// exit() destroys its thread's thread_locals before any static object, however late that was constructed.
struct StopsDestructors {
  ~StopsDestructors() { stop_destructors(); }
};

// Before the program's own initialisers, so that a bad setting stops it before it does any work.
[[gnu::constructor(102)]] void initialise() {
  base::settings();
  base::fence_all_threads();  // The first use takes milliseconds once there are several threads.
  if (base::debug_settings().gccheckmark != 0) set_barrier_flag(kBarrierRecords, true);
  heap::free_observer = {.on_free = forget_words, .on_move = copy_roots, .on_large_block = note_large_block};
  base::watch_sanitizer_frees(forget_words);
  if (base::is_main_thread()) {
    // glibc allocates a record for the destructor, and would abort without naming the limit.
    void* const record = std::malloc(1);
    if (record == nullptr) base::fatal("out of memory: the program cannot start (%s)", base::kMemoryLimits);
    base::escape(record);
    std::free(record);
    static thread_local const StopsDestructors kAtExit;
  }
  pthread_atfork(nullptr, nullptr, after_fork_in_child);
}

[[gnu::noinline]] void draw_ticket_and_wait(Forced kind) {
  struct Wait {
    Forced kind;
    bool for_destructors;
  };
  Wait argument{kind, running_destructor_tally() == nullptr};
  const auto wait = [](void* erased) {
    const Wait& what = *static_cast<Wait*>(erased);
    Tickets& mine = tickets_for(what.kind);
    // The first cycle may only show that destructors free roots, or be cut short by another thread's.
    constexpr int kMaxCycles = 3;
    for (int cycles = 1;; ++cycles) {
      const uint64_t ticket = ++mine.drawn;
      wake_up.notify_all();
      tickets_served.wait([&] { return mine.served >= ticket; });
      const uint64_t cycle = cycles_ended();
      if (!what.for_destructors || !wait_for_destructors(cycle, kCollectPatience)) return;
      tickets_served.wait([&] { return cycles_settled >= cycle; }, base::now() + kCollectPatience);
      if (what.kind == Forced::minor || cycles == kMaxCycles || !may_have_missed_garbage) return;
    }
  };
  if (kind == Forced::out_of_memory) {
    const base::BlockingScope scope;
    wait(&argument);
  } else {
    host().block(wait, &argument);
  }
}

}  // namespace

[[gnu::noinline]] void clear_dead_frames() {
  std::byte frames[4096];
  base::fill(frames, sizeof frames, 0);
  base::escape(frames);
}

void refuse_in_forked_child() {
  if (base::is_forked_child()) {
    base::fatal("managed memory was used in a forked child, which has no collector. A child may only malloc and exec");
  }
}

void start_collector() {
  if (started.load(std::memory_order_relaxed) || started.exchange(true)) return;
  base::start_vital_thread("tern-gc", [](void*) { Collector().run(); });
}

void wake_collector() {
  start_collector();
  woken = true;
  wake_up.notify_all();
}

void collect_and_wait(Forced kind) {
  refuse_in_forked_child();
  base::Thread::attach();
  start_collector();
  clear_dead_frames();
  draw_ticket_and_wait(kind);
}

bool has_pending_work() {
  return (started && (governor().cycle_is_due() || std::ranges::any_of(tickets, &Tickets::waiting))) ||
         !destructors_are_done(cycles_ended() + 1);
}

}  // namespace tern::gc
