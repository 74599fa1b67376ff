// During such a call the goroutine counts as a plain thread, and its stack rests.
//
// A call that is likely to wait gives up the processor first. Any other keeps it, which costs next to nothing, and the
// monitor takes it if the guess was wrong.
//
// Afterwards the goroutine waits for a processor, with two exceptions. It runs on without one, until it calls the
// scheduler or the monitor stops it, if the caller may hold a lock that others need. And one that runs only briefly
// between its calls is given some grace, or it would pay for two more switches of thread each time.
#include "core/blocking.h"

#include <algorithm>

#include "core/call_sites.h"
#include "core/caller.h"
#include "core/monitor.h"
#include "core/preempt.h"
#include "tern/base/fatal.h"
#include "tern/base/interrupted.h"
#include "tern/base/keep_errno.h"
#include "tern/base/no_preempt.h"

namespace tern::sched {
namespace {

using Kind = base::BlockingCall::Kind;

// Several times what a hand-off costs. A shorter call is not worth one.
constexpr base::Nanos kShortestWait = 25 * base::kMicrosecond;
// Waiting for a processor would add a tenth to a run of this length.
constexpr base::Nanos kBriefRun = 100 * base::kMicrosecond;
// The usual run is a moving average, in which one counts for no more than the cap. The kernel interrupts some runs for
// milliseconds, and it should take two of those to end the grace.
constexpr base::Nanos kRunsAveraged = 16, kRunCap = 8 * kBriefRun;

// A guess: enough to hand on a result and take the next job, under a lock.
constexpr int kGrace = 8;

constinit CallSites sites;

void give_up_processor(Worker& worker) {
  if (worker.adrift) return;
  SchedulerLock lock(SchedulerLock::StartsThreads::no);
  if (worker.owned == nullptr) return;
  lock.release(worker);
  lock.set_adrift(worker);
  ++scheduler.handoffs;
  lock.dispatch();
}

// Then it might as well be preempted at its next instruction.
bool may_pause_after(const base::BlockingCall& call, const Goroutine& goroutine) {
  return call.kind == Kind::declared ||
         (call.kind != Kind::takes_lock && goroutine.plain_locks == 0 && !goroutine.is_pinned &&
          base::is_preemptible_at(reinterpret_cast<uintptr_t>(call.site)));
}

TERN_INLINE void pin(Goroutine& goroutine) {
  if (goroutine.pins++ != 0) return;
  // The thread of one that has just ended may take a lock, in a signal handler or another library's malloc.
  if (goroutine.stack != nullptr) goroutine.stack->pinned_to = thread_state()->own_worker;
  goroutine.is_pinned = true;
}

TERN_INLINE void unpin(Goroutine& goroutine) {
  if (goroutine.pins > 0 && --goroutine.pins == 0) goroutine.is_pinned = false;
}

}  // namespace

void begin_call(base::BlockingCall& call) {
  Worker* const worker = thread_state()->own_worker;
  // One that reports a fatal error stays inside the scheduler.
  if (worker == nullptr || worker->depth.load(std::memory_order_relaxed) != 0) return;
  call.is_outermost = current_worker() != nullptr;
  if (call.is_outermost) {
    Goroutine& goroutine = *worker->goroutine.load(std::memory_order_relaxed);
    thread_state()->worker = nullptr;
    goroutine.on_syscall();
    goroutine.stack->resting_context = call.context;
    goroutine.stack->use.store(Stack::Use::resting, std::memory_order_release);
    worker->in_blocking.store(true, std::memory_order_relaxed);
  }
  bump(worker->calls);
  if (call.kind != Kind::sleeps && !sites.may_wait(call.site)) return;
  worker->outlook.store(call.kind == Kind::sleeps ? Worker::Outlook::sleeps : Worker::Outlook::waits,
                        std::memory_order_relaxed);
  if (!call.is_outermost && worker->adrift) return;
  give_up_processor(*worker);
  call.began = base::now();
  if (!call.is_outermost) return;
  worker->usual_run += (std::min(call.began - worker->awake_since, kRunCap) - worker->usual_run) / kRunsAveraged;
  if (worker->usual_run < kBriefRun) bump(worker->brief_runs);
}

void end_call(base::BlockingCall& call) {
  Worker* const worker = thread_state()->own_worker;
  if (worker == nullptr) return;
  worker->outlook.store(Worker::Outlook::quick, std::memory_order_relaxed);
  if (call.began != 0) {
    worker->awake_since = base::now();
    sites.note(call.site, worker->awake_since - call.began >= kShortestWait);
  } else if (worker->was_found_blocked.load(std::memory_order_relaxed)) {
    sites.note(call.site, true);
  }
  if (!call.is_outermost) return;
  Goroutine& goroutine = *worker->goroutine.load(std::memory_order_relaxed);
  for (int round = 0; !goroutine.stack->try_run(Stack::Use::resting); ++round) pause_for_stack(*worker->thread, round);
  worker->was_found_blocked.store(false, std::memory_order_relaxed);
  worker->in_blocking.store(false, std::memory_order_relaxed);
  thread_state()->worker = worker;
  goroutine.on_run();
  if (!worker->yield_wanted.load(std::memory_order_relaxed) || worker->aside) return;
  if (call.began != 0) worker->grace = worker->usual_run < kBriefRun ? kGrace : 0;
  if (worker->grace == 0 && may_pause_after(call, goroutine)) {
    const base::KeepErrno keep;
    enter_scheduler(*worker);
    // One that has kept its processor has run too long. Passing that on may start a thread, so blocking() alone does.
    if (worker->processor == nullptr || (worker->yield_wanted && call.kind == Kind::declared)) {
      yield_thread(*worker, scheduler.waiting, call.kind == Kind::declared ? MayStall::no : MayStall::yes);
    }
    leave_scheduler(*worker);
  }
  if (worker->adrift) rouse_monitor(Vigilance::normal);
}

TERN_CALLED_BY_MALLOC void count_lock(bool has_owner, int change) {
  Goroutine* const goroutine = current_goroutine();
  if (goroutine == nullptr) return;
  if (!has_owner) {
    goroutine->plain_locks = std::max(goroutine->plain_locks + change, 0);
  } else {
    change > 0 ? pin(*goroutine) : unpin(*goroutine);
  }
}

[[gnu::noinline]] void run_blocking(void (*body)(void*), void* argument) {
  base::SavedContext context;
  base::BlockingCall call{
      .site = reinterpret_cast<const void*>(body), .kind = Kind::declared, .context = base::describe_caller(context)};
  const base::BlockingScope scope(call, base::BlockingScope::Body::user_code);
  body(argument);
}

}  // namespace tern::sched

namespace tern {

ThreadPin::ThreadPin() : goroutine_(sched::current_goroutine()) {
  if (goroutine_ != nullptr) sched::pin(*goroutine_);
}

ThreadPin::~ThreadPin() {
  if (goroutine_ == nullptr) return;
  if (goroutine_ != sched::current_goroutine() && !base::is_forked_child()) {
    base::fatal("a ThreadPin was destroyed outside the goroutine that made it");
  }
  sched::unpin(*goroutine_);
}

}  // namespace tern
