// The monitor takes the processor from a goroutine that runs too long, and signals its thread. The handler then waits
// for a processor like any thread, so at most GOMAXPROCS goroutines run, and each gets its turn. It never waits inside
// the runtime, malloc or the C library, whose locks the runtime itself needs; the monitor just signals again later.
//
// It may still wait with a lock that the runtime needs, such as that of a malloc which is linked into the program.
// Turns then stop. The preempted goroutines notice that, and give each other short turns until the lock is free.
#include "core/preempt.h"

#include <utility>

#include "core/caller.h"
#include "core/monitor.h"
#include "tern/base/interrupted.h"
#include "tern/base/process.h"
#include "tern/base/settings.h"

namespace tern::sched {
namespace {

constexpr base::Nanos kStall = 20 * kTimeSlice;  // A guess: far longer than the gap between two turns.

// Runs `body` with the stack resting, so that others can unwind the caller's frames.
template <typename Body>
TERN_INLINE void rest(Worker& worker, Body body) {
  struct Resting {
    explicit Resting(Stack& own) : stack(own) { stack.use.store(Stack::Use::resting, std::memory_order_release); }
    ~Resting() {
      if (stack.try_run(Stack::Use::resting) || base::is_forked_child()) return;
      const base::RuntimeScope scope;
      for (int round = 0; !stack.try_run(Stack::Use::resting); ++round) pause_for_stack(scope.thread(), round);
    }
    Stack& stack;
  };
  Stack& stack = *worker.goroutine.load(std::memory_order_relaxed)->stack;
  auto resting_body = [&] {
    const Resting resting(stack);
    body();
  };
  base::call_with_context(&stack.resting_context, call_erased<decltype(resting_body)>, &resting_body);
}

// The last preempted goroutine that was let go on without a processor. Under the scheduler's lock.
struct Release {
  Worker* worker = nullptr;
  base::Nanos time = 0;
  base::Nanos cpu_time = 0;
};
constinit Release last_release;
// That one, until its thread has run. The kernel may still call it asleep, but it is not blocked.
constinit std::atomic<Worker*> still_waking{nullptr};

// If no preempted goroutine has had a turn for a while, pauses the one that was released last or releases the next.
// One at a time, because the monitor may only be short of CPU time, and would get none beside all of them.
void break_stall() {
  constexpr base::Nanos kTimeToUnlock = 200 * base::kMicrosecond;  // A guess: longer than malloc holds a lock.
  constexpr base::Nanos kLongestWaking = 10 * kStall;  // It may wait for a reader of its stack, who wants that lock.
  if (base::now() - scheduler.preempted_turn < kStall) return;
  SchedulerLock lock;
  if (still_waking != nullptr && base::now() - last_release.time < kLongestWaking) return;
  if (Worker* const last = last_release.worker;
      last != nullptr && last->adrift && !last->aside && !base::is_thread_asleep(last->os_id)) {
    // It may be spinning, where it cannot be paused, for a lock that another of them holds.
    const bool is_overdue = base::now() - last_release.time >= kStall;
    if (is_overdue || base::cpu_time_of(last->os_id) - last_release.cpu_time >= kTimeToUnlock) ask_to_pause(*last);
    if (!is_overdue) return;
  }
  Worker* const next = scheduler.preempted.pop();
  if (next == nullptr) return;
  last_release = {.worker = next, .time = base::now(), .cpu_time = base::cpu_time_of(next->os_id)};
  still_waking = next;
  lock.set_adrift(*next);
}

// One that is back from a call has the first claim on a processor, so a long wait means that none changes hands.
void stop_waiting(Worker& worker) {
  SchedulerLock lock;
  if (scheduler.waiting.bring_forward([&](const Worker& other) { return &other == &worker; })) {
    lock.set_adrift(*scheduler.waiting.pop());
  }
}

// `stalls_in` is the worker's queue if it may stall the runtime, and it may then return without a processor.
void await_processor(Worker& worker, const Fifo<Worker>* stalls_in) {
  while (worker.granted == 0) {
    // The more there are, the less often each needs to look.
    const auto crowd = static_cast<base::Nanos>(stalls_in != nullptr ? stalls_in->size() : 0);
    const base::Nanos deadline =
        stalls_in != nullptr ? base::now() + kStall + crowd * base::kMillisecond : base::kForever;
    rest(worker, [&] { worker.thread->while_safe([&] { worker.await_grant(deadline); }); });
    if (worker.granted == 0) stalls_in == &scheduler.waiting ? stop_waiting(worker) : break_stall();
  }
  if (Worker* self = &worker; still_waking.load(std::memory_order_relaxed) == self) {
    still_waking.compare_exchange_strong(self, nullptr);
  }
  worker.processor = worker.owned;
  worker.goroutine.load(std::memory_order_relaxed)->on_run();
}

}  // namespace

void ask_to_pause(Worker& worker) {
  // ThreadSanitizer delays signals, and hides where they struck.
  if (base::debug_settings().asyncpreemptoff == 0 && !base::has_tsan()) worker.thread->interrupt();
}

void on_interrupt(base::Thread& /*thread*/, void* context) {
  Worker* const worker = current_worker();
  if (worker == nullptr || worker->depth != 0) return;
  const bool is_preemptible = base::is_preemptible(context);
  // Someone wants a look at the stack, and to report a crash may call malloc. Resting ends when they have had it.
  if (worker->goroutine.load()->stack->holds != 0 && (is_preemptible || base::was_asleep(context)))
    rest(*worker, [] {});
  if (!worker->adrift || worker->aside || !is_preemptible) return;
  worker->grace = 0;
  enter_scheduler(*worker);
  if (worker->processor == nullptr) yield_thread(*worker, scheduler.preempted);
  leave_scheduler(*worker);
}

void step_aside() {
  Worker& worker = *current_worker();
  if (worker.aside) return;
  enter_scheduler(worker);
  {
    SchedulerLock lock;
    if (std::exchange(worker.processor, nullptr) != nullptr) lock.release(worker);
    if (!worker.adrift) lock.set_adrift(worker);
    worker.aside = true;
    worker.yield_wanted = false;
    lock.dispatch();
  }
  leave_scheduler(worker);
}

Processor* recover_processor(Worker& worker) {
  if (worker.adrift && (worker.aside || (worker.grace > 0 && --worker.grace > 0))) return nullptr;
  SchedulerLock lock;
  if (worker.owned == nullptr) lock.acquire(worker);
  return worker.owned;
}

void yield_thread(Worker& worker, Fifo<Worker>& queue, MayStall may_stall) {
  worker.goroutine.load(std::memory_order_relaxed)->on_yield();
  {
    SchedulerLock lock;
    if (worker.processor != nullptr) {
      lock.release(worker);
      lock.dispatch();
    }
    lock.enlist(worker, queue);
  }
  await_processor(worker, may_stall == MayStall::yes || &queue == &scheduler.preempted ? &queue : nullptr);
}

void park_pinned(Worker& worker) {
  {
    SchedulerLock lock;
    if (std::exchange(worker.woken_early, false)) {
      if (worker.processor == nullptr) lock.enlist(worker, scheduler.waiting);
    } else {
      if (worker.processor != nullptr) lock.release(worker);
      lock.end_drift(worker);
      worker.granted = 0;
      worker.parked_pinned = true;
      lock.dispatch();
    }
  }
  await_processor(worker, nullptr);
}

void give_way(Worker& worker, MayBlock may_block) {
  if (worker.thread->in_runtime() || worker.aside || worker.is_in_grace()) return;
  if (may_block == MayBlock::yes) return yield();
  enter_scheduler(worker);
  // One that is adrift has more likely come back from a blocking call than run too long.
  yield_thread(worker, worker.processor != nullptr ? scheduler.preempted : scheduler.waiting);
  leave_scheduler(worker);
}

void pause_for_stack(base::Thread& thread, int round) {
  // A switch ends within the spins. Only a holder, or a thread that has lost its CPU, takes longer.
  constexpr int kSpins = 200, kYields = 20;
  constexpr base::Nanos kNap = 200 * base::kMicrosecond;
  if (round < kSpins) return base::cpu_relax();
  thread.while_safe([&] {
    if (round < kSpins + kYields) return base::yield_cpu();
    base::nap_until(base::now() + kNap);
  });
}

}  // namespace tern::sched
