// Who gets which processor.
#include "core/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/blocking.h"
#include "core/caller.h"
#include "core/monitor.h"
#include "core/preempt.h"
#include "net/netpoll.h"
#include "report/report.h"
#include "tern/base/fatal.h"
#include "tern/base/fault_signals.h"
#include "tern/base/interrupted.h"
#include "tern/base/process.h"
#include "tern/base/signal_mask.h"
#include "tern/base/supervisor.h"

TERN_DEFINE_THREAD_LOCAL(tern::sched::ThreadState, tern_sched_state)

namespace tern::sched {

constinit Scheduler scheduler;

namespace {

void start_worker(Worker& worker) {
  const int error = base::start_runtime_thread("tern-worker", run_worker, &worker);
  if (error == 0) return;
  constexpr base::Nanos kRetryDelay = 100 * base::kMillisecond;  // A guess: seldom enough to cost nothing.
  SchedulerLock lock;
  if (--scheduler.worker_count == 0) base::fail_to_start_thread(error);
  if (scheduler.next_thread_attempt.exchange(base::now() + kRetryDelay) == 0) {
    base::print("tern: cannot start more than %d threads (%s; %s), so goroutines will wait for one\n",
                scheduler.worker_count.load(), base::error_text(error), base::kThreadLimits);
  }
  if (Processor* const processor = worker.owned) {
    --processor->grants;  // Or trying again would look like progress.
    lock.release(worker);
  }
  if (std::exchange(worker.spinning, false)) --scheduler.spinning;
  worker.next = std::exchange(scheduler.retired_workers, &worker);
}

void after_fork_in_child() {
  // The child of a goroutine goes on as a plain thread.
  thread_state()->worker = nullptr;
  thread_state()->own_worker = nullptr;
}

void start_scheduler() {
  max_procs();  // Settles the default.
  open_poller();
  base::find_unpreemptible_code();
  install_reports();
  static constexpr base::Supervisor kSupervisor{on_interrupt, on_fatal_error, begin_call, end_call, count_lock};
  base::supervisor = &kSupervisor;
  pthread_atfork(nullptr, nullptr, after_fork_in_child);
  {
    SchedulerLock lock;
    scheduler.started = true;
    lock.set_limits(scheduler.max_procs, scheduler.marker_procs);
  }
  start_monitor();
}

bool timer_is_due() {
  const base::Nanos earliest = earliest_timer();
  return earliest != base::kForever && earliest <= base::now();
}

}  // namespace

SchedulerLock::~SchedulerLock() {
  scheduler.lock.unlock();
  if (to_wake_ != nullptr) base::futex_wake(to_wake_->granted);
  if (to_start_ != nullptr) start_worker(*to_start_);
}

void SchedulerLock::wake_later(Worker& worker) {
  if (Worker* earlier = std::exchange(to_wake_, &worker)) base::futex_wake(earlier->granted);
}

Processor& SchedulerLock::take_idle_processor() {
  --scheduler.available;
  ++scheduler.busy;
  rouse_monitor(Vigilance::normal);
  return *std::exchange(scheduler.idle_processors, scheduler.idle_processors->next_idle);
}

void SchedulerLock::grant(Worker& worker, Processor& processor) {
  end_drift(worker);
  processor.owner = &worker;
  bump(processor.grants);
  worker.yield_wanted.store(false, std::memory_order_relaxed);
  worker.owned.store(&processor, std::memory_order_release);
  worker.granted.store(1, std::memory_order_release);
}

void SchedulerLock::lend(Processor& processor, Fifo<Worker>& queue) {
  Worker& worker = *queue.pop();
  if (&queue == &scheduler.preempted) {
    scheduler.preempted_turn = base::now();
    scheduler.preempted_went_last = true;
  }
  processor.switches_when_lent = processor.switches;
  grant(worker, processor);
  wake_later(worker);
}

bool SchedulerLock::acquire(Worker& worker) {
  if (scheduler.available <= 0) return false;
  grant(worker, take_idle_processor());
  return true;
}

void SchedulerLock::release(Worker& worker) { make_idle(*worker.owned.exchange(nullptr)); }

void SchedulerLock::make_idle(Processor& processor) {
  while (Goroutine* goroutine = processor.queue.pop()) scheduler.queue.push(*goroutine);
  processor.owner = nullptr;
  processor.watched.store(false, std::memory_order_relaxed);
  processor.next_idle = std::exchange(scheduler.idle_processors, &processor);
  --scheduler.busy;
  ++scheduler.available;
}

void SchedulerLock::hand_over(Worker& worker, Fifo<Worker>& queue) { lend(*worker.owned.exchange(nullptr), queue); }

bool SchedulerLock::revoke(Worker& worker) {
  Processor* const processor = worker.owned;
  if (processor == nullptr || worker.depth != 0) return false;
  worker.owned = nullptr;
  base::fence_all_threads();
  if (worker.depth != 0) {
    worker.owned = processor;
    return false;
  }
  make_idle(*processor);
  set_adrift(worker);
  ++scheduler.handoffs;
  return true;
}

void SchedulerLock::set_adrift(Worker& worker) {
  worker.adrift = true;
  worker.yield_wanted = true;
  ++scheduler.adrift_count;
  if (worker.granted.exchange(1) == 0) wake_later(worker);
}

void SchedulerLock::end_drift(Worker& worker) {
  if (!worker.adrift) return;
  worker.adrift = worker.aside = false;
  --scheduler.adrift_count;
}

void SchedulerLock::enlist(Worker& worker, Fifo<Worker>& queue) {
  if (acquire(worker)) {
    if (&worker != thread_state()->own_worker) wake_later(worker);
    return;
  }
  end_drift(worker);
  worker.granted.store(0, std::memory_order_relaxed);
  queue.push(worker);
}

Worker* SchedulerLock::new_worker() {
  if (scheduler.worker_count >= scheduler.max_threads || base::now() < scheduler.next_thread_attempt) {
    if (!scheduler.has_poller) rouse_monitor(Vigilance::normal);  // To stand in for the poller, and to try again.
    return nullptr;
  }
  if (starts_ == StartsThreads::yes) return add_worker();
  scheduler.thread_wanted = true;
  rouse_monitor(Vigilance::alert);
  return nullptr;
}

Worker* SchedulerLock::add_worker() {
  if (to_start_ != nullptr) return nullptr;
  Worker* worker = scheduler.retired_workers;
  if (worker != nullptr) {
    scheduler.retired_workers = worker->next;
  } else {
    if (scheduler.workers.full()) return nullptr;
    worker = &scheduler.workers.add();
  }
  ++scheduler.worker_count;
  return to_start_ = worker;
}

void SchedulerLock::send_looking(Worker& worker) {
  worker.spinning = true;
  ++scheduler.spinning;
  grant(worker, take_idle_processor());
}

bool SchedulerLock::rescue_lock_holder() {
  if (scheduler.available <= 0 || base::now() < scheduler.next_thread_attempt) return false;
  if (!scheduler.queue.bring_forward([](const Goroutine& goroutine) { return goroutine.plain_locks != 0; }))
    return false;
  Worker* const worker = add_worker();
  if (worker == nullptr) return false;
  ++scheduler.urgent;
  send_looking(*worker);
  worker->owned.load()->chores_wanted = true;  // So that it goes to no other goroutine before it has seen the cap.
  return true;
}

void SchedulerLock::wake_worker() {
  if (scheduler.available <= 0 || scheduler.spinning != 0) return;
  Worker* worker = scheduler.idle_workers;
  if (worker != nullptr) {
    remove_idle(*worker);
    wake_later(*worker);
  } else {
    worker = new_worker();
  }
  if (worker != nullptr) {
    send_looking(*worker);
  } else if (scheduler.has_poller) {
    interrupt_poller();
  } else if (Fifo<Worker>& queue = scheduler.waiting.empty() ? scheduler.preempted : scheduler.waiting;
             !queue.empty()) {
    lend(take_idle_processor(), queue);
  }
}

void SchedulerLock::dispatch() {
  // Threads come first, since each that goes on saves starting another. But not twice running, if others wait too.
  while (scheduler.available > 0 && !scheduler.waiting.empty()) {
    const Processor& next = *scheduler.idle_processors;
    if (next.switches == next.switches_when_lent &&
        (!scheduler.queue.empty() || !scheduler.preempted.empty() || timer_is_due())) {
      break;
    }
    lend(take_idle_processor(), scheduler.waiting);
  }
  if (scheduler.available > 0 && (has_work() || needs_poller())) wake_worker();
}

void SchedulerLock::add_idle(Worker& worker) {
  TERN_ASSERT(worker.owned == nullptr);
  worker.granted.store(0, std::memory_order_relaxed);
  worker.previous = nullptr;
  worker.next = std::exchange(scheduler.idle_workers, &worker);
  if (worker.next != nullptr) worker.next->previous = &worker;
  ++scheduler.idle_count;
}

void SchedulerLock::remove_idle(Worker& worker) {
  (worker.previous != nullptr ? worker.previous->next : scheduler.idle_workers) = worker.next;
  if (worker.next != nullptr) worker.next->previous = worker.previous;
  --scheduler.idle_count;
}

void SchedulerLock::set_limits(int max_procs, int marker_procs) {
  max_procs = std::min(max_procs, kMaxProcessors);
  // Processors are interchangeable, so those beyond a lowered limit just stay idle.
  while (scheduler.started && std::cmp_less(scheduler.processors.size(), max_procs)) {
    Processor& processor = scheduler.processors.add();
    processor.next_idle = std::exchange(scheduler.idle_processors, &processor);
  }
  scheduler.max_procs = max_procs;
  scheduler.marker_procs = marker_procs;
  if (!scheduler.started) return;
  scheduler.available = std::max(max_procs - marker_procs, 1) - scheduler.busy;
  if (scheduler.available < 0) for_each_processor([](Processor& processor) { processor.chores_wanted = true; });
  dispatch();
}

void ensure_started() {
  if (base::is_forked_child()) [[unlikely]] {
    refuse_forked_child();
  }
  static constinit std::atomic<bool> ready{false};
  if (ready.load(std::memory_order_acquire)) return;
  static constinit base::Lock start_lock;
  const base::LockGuard guard(start_lock);
  if (ready) return;
  // Goroutines that only run destructors are Tern's own affair, and no reason to change the host's process.
  const bool is_for_host = base::note_host_signal_mask();
  if (is_for_host) {
    base::raise_descriptor_limit();
    base::spare_from_broken_pipes([] { return thread_state()->own_worker != nullptr; });
  }
  if (!scheduler.started) start_scheduler();
  ready = is_for_host;
}

void refuse_forked_child() {
  base::fatal("goroutines do not work in the child of a fork, where the runtime's threads are gone. Call exec first");
}

bool has_work() {
  bool found = !scheduler.queue.empty() || !scheduler.waiting.empty() || !scheduler.preempted.empty();
  for_each_processor(
      [&](const Processor& processor) { found = found || (!processor.watched && !processor.queue.empty()); });
  return found;
}

base::Nanos earliest_timer() {
  base::Nanos earliest = base::kForever;
  for_each_processor([&](const Processor& processor) { earliest = std::min(earliest, processor.timers.earliest()); });
  return earliest;
}

void fire_all_timers(Processor* processor, base::Nanos now) {
  for_each_processor([&](Processor& other) { other.timers.fire(processor, now); });
}

TimerHeap& nearest_timers(Processor* processor) {
  if (processor != nullptr) return processor->timers;
  ensure_started();
  return scheduler.processors[0].timers;
}

void push_overflowing(Processor& processor, Goroutine& goroutine) {
  std::array<Goroutine*, Processor::Queue::kHalf> taken;
  Fifo<Goroutine> oldest;
  for (Goroutine* spilled : std::span(taken.data(), processor.queue.take_half(taken))) oldest.push(*spilled);
  TERN_CHECK(processor.queue.try_push(goroutine));
  const SchedulerLock lock;
  scheduler.queue.append(oldest);
}

void enqueue_first(Goroutine& goroutine) {
  SchedulerLock lock;
  scheduler.queue.push_front(goroutine);
  ++scheduler.urgent;
  lock.wake_worker();
  for_each_processor([](Processor& processor) { processor.chores_wanted = true; });
}

void enqueue_shared(Goroutine& goroutine) {
  if (base::is_forked_child()) refuse_forked_child();
  SchedulerLock lock;
  if (!goroutine.is_pinned) {
    scheduler.queue.push(goroutine);
    lock.wake_worker();
  } else if (Worker& worker = *goroutine.stack->pinned_to; std::exchange(worker.parked_pinned, false)) {
    lock.enlist(worker, scheduler.waiting);
  } else {
    worker.woken_early = true;
  }
}

}  // namespace tern::sched
