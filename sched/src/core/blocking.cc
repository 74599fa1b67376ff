// During such a call the goroutine counts as a plain thread, and its stack rests.
//
// A call that is likely to wait gives up the processor first. Any other keeps it, which costs next to nothing, and the
// monitor takes it if the guess was wrong.
//
// Afterwards the goroutine runs on without a processor, until it calls the scheduler or the monitor stops it. It cannot
// wait for one inside libc, where it may hold malloc's lock. And one that ran only briefly before the call will
// probably block again soon. It is given some grace, or it would pay for two more switches of thread each time.
#include "core/blocking.h"

#include <algorithm>

#include "core/call_sites.h"
#include "core/caller.h"
#include "core/monitor.h"
#include "core/preempt.h"
#include "tern/base/fatal.h"
#include "tern/base/keep_errno.h"

namespace tern::sched {
namespace {

// Several times what a hand-off costs. A shorter call is not worth one, and a shorter run is not worth a processor.
constexpr base::Nanos kBrief = 25 * base::kMicrosecond;

// A guess: enough to hand on a result and take the next job, under a lock.
constexpr int kGrace = 8;

constinit CallSites sites;

void give_up_processor(Worker& worker) {
  if (worker.owned.load(std::memory_order_relaxed) == nullptr) return;
  SchedulerLock lock(SchedulerLock::StartsThreads::no);
  if (worker.owned == nullptr) return;
  lock.release(worker);
  lock.set_adrift(worker);
  ++scheduler.handoffs;
  lock.dispatch();
}

void pin(Goroutine& goroutine) {
  if (goroutine.pins++ != 0) return;
  goroutine.pinned_to = thread_state()->own_worker;
  goroutine.is_pinned = true;
}

void unpin(Goroutine& goroutine) {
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
  if (!call.ends_by_itself && !sites.may_wait(call.site)) return;
  worker->outlook.store(call.ends_by_itself ? Worker::Outlook::sleeps : Worker::Outlook::waits,
                        std::memory_order_relaxed);
  give_up_processor(*worker);
  call.began = base::now();
  if (!call.is_outermost) return;
  worker->ran_briefly = call.began - worker->awake_since < kBrief;
  if (worker->ran_briefly) bump(worker->brief_runs);
}

void end_call(base::BlockingCall& call) {
  Worker* const worker = thread_state()->own_worker;
  if (worker == nullptr) return;
  worker->outlook.store(Worker::Outlook::quick, std::memory_order_relaxed);
  if (call.began != 0) {
    worker->awake_since = base::now();
    sites.note(call.site, worker->awake_since - call.began >= kBrief);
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
  if (worker->owned.load(std::memory_order_relaxed) != nullptr) return;
  if (call.began != 0) worker->grace = worker->ran_briefly ? kGrace : 0;
  const bool wants_processor = worker->grace == 0 && scheduler.available.load(std::memory_order_relaxed) > 0;
  if (!wants_processor || recover_processor(*worker) == nullptr) rouse_monitor(Vigilance::normal);
}

void count_lock(bool has_owner, int change) {
  Goroutine* const goroutine = current_goroutine();
  if (goroutine == nullptr) return;
  if (!has_owner) {
    goroutine->plain_locks = std::max(goroutine->plain_locks + change, 0);
  } else {
    change > 0 ? pin(*goroutine) : unpin(*goroutine);
  }
}

void run_blocking(void (*body)(void*), void* argument) {
  struct Frame {
    base::BlockingCall call;
    void (*body)(void*);
    void* argument;
  } frame{{.site = reinterpret_cast<const void*>(body)}, body, argument};
  const auto call = [](void* erased) {
    Frame& own = *static_cast<Frame*>(erased);
    const base::BlockingScope scope(own.call, base::BlockingScope::Body::user_code);
    own.body(own.argument);
  };
  base::call_with_context(&frame.call.context, call, &frame);

  // Here it may wait for its turn.
  Worker* const worker = current_worker();
  if (worker == nullptr || !worker->yield_wanted.load(std::memory_order_relaxed)) return;
  const base::KeepErrno keep;
  enter_scheduler(*worker);
  if (!worker->aside && !worker->is_in_grace() && worker->yield_wanted) yield_thread(*worker, scheduler.waiting);
  leave_scheduler(*worker);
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
