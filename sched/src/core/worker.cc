// A worker's life between goroutines: finding the next one, and waiting when there is none.
#include <cxxabi.h>

#include <algorithm>
#include <span>
#include <utility>

#include "core/caller.h"
#include "core/monitor.h"
#include "core/steal.h"
#include "core/switch.h"
#include "net/netpoll.h"
#include "tern/base/fault_signals.h"
#include "tern/base/signal_mask.h"

namespace tern::sched {
namespace {

using base::kMicrosecond;
using base::Nanos;

// Switches between two rounds of chores. Go's number: a prime, so that it does not fall into step with a program.
constexpr int kChoreInterval = 61;
// How often busy processors look at sockets, and at each other's timers.
constexpr Nanos kPollInterval = 200 * kMicrosecond;
// While other goroutines are runnable, the preempted ones get one slice this often between them.
constexpr Nanos kPreemptedInterval = 2 * kTimeSlice;
// A guess: bursts of blocking calls that come closer reuse their threads.
constexpr Nanos kRetireAfter = base::kSecond;

// Moves up to `limit` goroutines from the shared queue, but no more than this processor's share.
void take_shared(Processor& processor, size_t limit) {
  if (scheduler.queue.empty()) return;
  const size_t room = 2 * Processor::Queue::kHalf - processor.queue.size();
  const SchedulerLock lock;
  const size_t size = scheduler.queue.size();
  if (scheduler.urgent != 0) {
    processor.chores_wanted = true;
    return;
  }
  for (size_t count = std::min({limit, room, size, size / scheduler.max_procs + 1}); count > 0; --count) {
    processor.queue.try_push(*scheduler.queue.pop());
  }
}

Goroutine* take_urgent() {
  if (scheduler.urgent.load(std::memory_order_relaxed) == 0) return nullptr;
  const SchedulerLock lock;
  if (scheduler.urgent == 0) return nullptr;
  --scheduler.urgent;
  return scheduler.queue.pop();
}

// The last worker to stop looking passes the duty on, if there is more to find.
void stop_spinning(Worker& worker) {
  if (!std::exchange(worker.spinning, false)) return;
  if (--scheduler.spinning == 0 && scheduler.available > 0 && (has_work() || needs_poller()))
    SchedulerLock().dispatch();
}

// Returns whether the processor has gone to a thread of `queue`.
bool hand_over(Worker& worker, Fifo<Worker>& queue) {
  if (queue.empty()) return false;
  {
    SchedulerLock lock;
    if (queue.empty()) return false;
    lock.hand_over(worker, queue);
  }
  worker.processor = nullptr;
  stop_spinning(worker);
  return true;
}

void shuffle(Worker& worker) {
  constexpr uint32_t kMaxInterval = 8;
  Processor& processor = *worker.processor;
  if (thread_state()->random_seed != scheduler.random_seed) {
    thread_state()->random_seed = scheduler.random_seed;
    thread_state()->random = scheduler.random_seed * static_cast<uint64_t>(worker.thread->index() + 1);
  }
  processor.until_chores = static_cast<int>(1 + random_below(kMaxInterval));
  for (uint32_t moves = random_below(4); moves > 0; --moves) {
    Goroutine* const goroutine = processor.queue.pop();
    if (goroutine == nullptr) break;
    enqueue(random_below(2) == 0 ? &processor : nullptr, *goroutine, Turn::last);
  }
  if (random_below(4) == 0) worker.yield_wanted = true;
}

// On a slow machine one of their turns outlasts the interval. So they never get two in a row while goroutines wait.
bool preempted_are_due(Nanos now) {
  const bool went_last = scheduler.preempted_went_last && scheduler.preempted_went_last.exchange(false);
  return now - scheduler.preempted_turn > kPreemptedInterval && (!went_last || scheduler.queue.empty());
}

// Sees to whatever the processor's own queue could starve. Returns whether the worker still has the processor.
bool do_chores(Worker& worker, bool just_started) {
  Processor& processor = *worker.processor;
  processor.until_chores = kChoreInterval;
  processor.chores_wanted.store(false, std::memory_order_relaxed);
  const Nanos now = base::now();
  if (just_started || claim_poll(now, kPollInterval)) {
    fire_all_timers(&processor, now);
    if (!just_started) poll_network(&processor);
  } else {
    processor.timers.fire(&processor, now);
  }
  if (scheduler.random_seed.load(std::memory_order_relaxed) != 0) shuffle(worker);
  // A worker that was started for the sake of goroutines runs one first.
  if (!just_started && hand_over(worker, scheduler.waiting)) return false;
  if ((!just_started || processor.queue.size() == 0) && preempted_are_due(now) &&
      hand_over(worker, scheduler.preempted))
    return false;
  take_shared(processor, 1);
  return true;
}

void start_spinning(Worker& worker) {
  worker.spinning = true;
  ++scheduler.spinning;
}

// As in Go, at most half of the busy processors look for work at once.
bool may_steal(Worker& worker) {
  if (scheduler.busy == 1) return false;
  if (!worker.spinning && 2 * scheduler.spinning < scheduler.busy) start_spinning(worker);
  return worker.spinning;
}

// Returns null once there is nothing to run, or the worker has lost its processor.
Goroutine* search(Worker& worker, bool just_started) {
  Processor& processor = *worker.processor;
  if (scheduler.available < 0) return nullptr;
  if (just_started || processor.until_chores <= 0 || processor.chores_wanted.load(std::memory_order_relaxed)) {
    if (Goroutine* urgent = take_urgent()) return urgent;
    if (!do_chores(worker, just_started)) return nullptr;
    // First come, first served, or either the ring or the next slot could keep the other waiting.
    if (Goroutine* next = processor.queue.take_next()) push_local(processor, *next);
    if (Goroutine* oldest = processor.queue.pop_oldest()) return oldest;
  }
  if (Goroutine* local = processor.queue.pop()) return local;

  take_shared(processor, Processor::Queue::kHalf);
  if (Goroutine* shared = processor.queue.pop()) return shared;
  if (hand_over(worker, scheduler.waiting)) return nullptr;

  const Nanos now = base::now();
  fire_all_timers(&processor, now);
  if (claim_poll(now, 0)) poll_network(&processor);
  if (Goroutine* woken = processor.queue.pop()) return woken;

  if (Goroutine* stolen = may_steal(worker) ? steal(worker) : nullptr) return stolen;
  if (scheduler.queue.empty()) hand_over(worker, scheduler.preempted);
  return nullptr;
}

// Waits for sockets and timers on behalf of all processors, and takes one if it can.
void serve_as_poller(Worker& worker) {
  PollEvents buffer;
  std::span<base::Poller::Event> events;
  worker.thread->while_idle([&] { events = wait_for_events(buffer); });
  worker.awake_since = base::now();
  {
    SchedulerLock lock;
    scheduler.has_poller = false;
    if (lock.acquire(worker)) start_spinning(worker);
  }
  worker.processor = worker.owned;
  if (worker.processor == nullptr) for_each_processor([](Processor& processor) { processor.chores_wanted = true; });
  deliver_events(worker.processor, events);
}

// Returns false if the thread should end instead.
bool sleep_until_granted(Worker& worker) {
  for (Nanos deadline = base::now() + kRetireAfter;; deadline = base::kForever) {
    worker.thread->while_idle([&] { worker.await_grant(deadline); });
    if (worker.granted != 0) break;
    SchedulerLock lock;
    if (worker.granted == 0 && scheduler.idle_count > scheduler.max_procs) {
      lock.remove_idle(worker);
      return false;
    }
  }
  worker.processor = worker.owned;
  return true;
}

// Gives up the processor, if it has one, and waits for a reason to go on. Returns false if the thread should end.
bool idle(Worker& worker) {
  bool polls = false;
  worker.grace = 0;
  {
    SchedulerLock lock;
    if (std::exchange(worker.processor, nullptr) != nullptr) lock.release(worker);
    if (std::exchange(worker.spinning, false)) --scheduler.spinning;
    lock.end_drift(worker);
    if (scheduler.spinning == 0 && has_work() && lock.acquire(worker)) {
      start_spinning(worker);
      worker.processor = worker.owned;
      return true;
    }
    polls = scheduler.available > 0 && !scheduler.has_poller;
    if (polls) {
      scheduler.has_poller = true;
    } else {
      lock.add_idle(worker);
    }
  }
  if (!polls) return sleep_until_granted(worker);
  serve_as_poller(worker);
  return true;
}

// Gives up the processor if there are more threads than the cap allows.
bool is_one_too_many(Worker& worker) {
  if (scheduler.worker_count <= scheduler.max_threads) return false;
  SchedulerLock lock;
  if (scheduler.worker_count - scheduler.leaving_workers <= scheduler.max_threads) return false;
  ++scheduler.leaving_workers;
  if (std::exchange(worker.processor, nullptr) != nullptr) lock.release(worker);
  lock.end_drift(worker);
  lock.dispatch();
  return true;
}

Goroutine* find_goroutine(Worker& worker, bool just_started) {
  for (;; just_started = true) {
    worker.thread->poll();
    if (Goroutine* found = worker.processor != nullptr ? search(worker, just_started) : nullptr) {
      stop_spinning(worker);
      return found;
    }
    if (!idle(worker)) return nullptr;
  }
}

}  // namespace

void run_worker(void* record) {
  Worker& worker = *static_cast<Worker*>(record);
  const base::SignalStack signal_stack;
  base::Thread& thread = base::Thread::attach();
  thread.enter_runtime();
  worker.thread = &thread;
  worker.os_id = thread.os_id();
  worker.awake_since = base::now();
  worker.processor = worker.owned;
  worker.exceptions = reinterpret_cast<base::ExceptionState*>(abi::__cxa_get_globals());
  if (base::has_tsan()) worker.native_fiber.adopt_thread();
  thread_state()->worker = thread_state()->own_worker = &worker;
  thread_state()->random = base::random_seed();

  bool has_host_mask = false;
  bool is_surplus = false;
  for (Goroutine* next = find_goroutine(worker, true); next != nullptr;) {
    has_host_mask = has_host_mask || base::adopt_host_signal_mask();
    run_goroutine(worker, *next);
    next = std::exchange(worker.successor, nullptr);
    if (next != nullptr) continue;
    is_surplus = is_one_too_many(worker);
    if (!is_surplus) next = find_goroutine(worker, false);
  }

  // The thread's destructors are about to destroy what goroutines left in its thread_local variables.
  base::race_release_for_all_threads(&worker);
  thread_state()->worker = thread_state()->own_worker = nullptr;
  {
    const SchedulerLock lock;
    --scheduler.worker_count;
    scheduler.leaving_workers -= is_surplus ? 1 : 0;
    worker.next = std::exchange(scheduler.retired_workers, &worker);
  }
  thread.leave_runtime();
}

}  // namespace tern::sched
