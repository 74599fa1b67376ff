// Processors, the threads that hold them, and the state that they share.
//
// As in Go, a thread needs a processor to pick a goroutine, and there are GOMAXPROCS processors. Unlike Go's, a
// goroutine can change threads only where it asks to, because C++ may hold a lock or a thread-local address anywhere
// else. So one that blocks its thread or runs too long keeps the thread and loses the processor. It is then "adrift"
// until it gets one back, or parks.
//
// A worker uses its processor only inside the scheduler, so the monitor can take it at any other time:
//
//     worker                         monitor, under the lock
//     depth += 1                     owned = null
//     (compiler fence)               fence on all threads
//     read owned                     depth != 0? then put it back
//     null? then ask under the lock
//
// So outside the lock, a null `owned` does not prove that the processor has gone. Only `adrift` does.
//
// No work is left beside an idle processor. Work on a shared queue is added under the lock, where a worker also makes
// its last check before it sleeps. Work on a processor's own queue has a running owner, so a missed wake-up loses only
// parallelism, and the monitor makes up for it on its next round.
//
// So an access here is relaxed where only one thread writes and reads it back, where the fence above orders it, or
// where it is a hint: a stale one costs a round of the monitor, and is checked under the lock before anything moves.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/goroutine_record.h"
#include "core/records.h"
#include "core/run_queue.h"
#include "core/stack.h"
#include "tern/base/fiber.h"
#include "tern/base/internal/thread.h"
#include "tern/base/lock.h"
#include "tern/base/sanitizer.h"
#include "time/timer_heap.h"

namespace tern::sched {

inline constexpr int kMaxProcessors = 1024;  // The monitor keeps a note of each on its stack.

// Adds to a counter that only one thread writes.
template <typename T>
TERN_INLINE void bump(std::atomic<T>& counter, std::type_identity_t<T> delta = 1) {
  counter.store(counter.load(std::memory_order_relaxed) + delta, std::memory_order_release);
}

struct Processor {
  using Queue = RunQueue<Goroutine>;

  Queue queue;

  // Written by the owner, and read by anyone.
  std::atomic<uint64_t> switches{0};
  std::atomic<uint32_t> exchanges{0};  // Channel operations.
  // Its goroutines are best left together, so waking one need not wake a worker. See watch().
  std::atomic<bool> watched{false};
  // Set by anyone: at its next switch the owner should see to timers, sockets and the shared queues.
  std::atomic<bool> chores_wanted{false};

  // The owner's.
  int until_chores = 0;
  StackCache stacks;
  GoroutineCache goroutines;

  // Written under the scheduler's lock.
  std::atomic<Worker*> owner{nullptr};
  std::atomic<uint64_t> grants{0};
  uint64_t switches_when_lent = UINT64_MAX;  // When a waiting thread last got it.
  Processor* next_idle = nullptr;

  TimerHeap timers;

  struct alignas(base::kCacheLine) ThiefNotes {
    std::atomic<base::Nanos> looked_at{0};
    std::atomic<uint32_t> exchanges{0};
    std::atomic<bool> is_talkative{false};
    std::atomic<base::Nanos> robbed_at{0};
    std::atomic<base::Nanos> trial_interval{0};
  } notes;
};

// A thread that runs goroutines.
struct alignas(base::kCacheLine) Worker {
  enum class Outlook : uint8_t { quick, waits, sleeps };

  void await_grant(base::Nanos deadline) {
    while ((awake_since = base::now()) < deadline && granted == 0) base::futex_wait(granted, 0, deadline);
  }
  // Inside the scheduler, or just after.
  bool is_in_grace() const { return processor == nullptr && grace > 0; }

  // The thread's own.
  base::Thread* thread = nullptr;
  Processor* processor = nullptr;  // `owned`, as of entering the scheduler.
  base::ExceptionState* exceptions = nullptr;
  Stack* left_stack = nullptr;     // The stack that it has just switched from.
  Goroutine* successor = nullptr;  // Picked on a goroutine's stack, to be started from the thread's own.
  std::byte* native_context = nullptr;
  base::SanitizerFiber native_fiber;
  base::Nanos awake_since = 0;  // Its last wait: for a processor, or in a call that was likely to wait.
  base::Nanos usual_run = 0;    // Before such a call.
  int grace = 0;                // How many more times it may enter the scheduler without asking for a processor.

  // Written by the thread, and read by the monitor.
  std::atomic<Goroutine*> goroutine{nullptr};
  std::atomic<int> depth{1};  // Of Callers. The scheduler's own loop counts as one.
  std::atomic<bool> in_blocking{false};
  std::atomic<Outlook> outlook{Outlook::quick};  // Of the call that it is in.
  std::atomic<uint32_t> calls{0};                // That may block.
  std::atomic<uint32_t> brief_runs{0};
  std::atomic<int> os_id{0};
  // Set by the monitor, and cleared by the thread.
  std::atomic<bool> yield_wanted{false};
  std::atomic<bool> was_found_blocked{false};

  // Written under the scheduler's lock.
  std::atomic<Processor*> owned{nullptr};
  std::atomic<uint32_t> granted{0};  // A futex: it may go on.
  std::atomic<bool> adrift{false};
  std::atomic<bool> aside{false};  // Adrift by choice: it wants no processor, and is not stopped for lack of one.
  bool spinning = false;           // Also written by the thread, while it has a processor.
  bool parked_pinned = false;
  bool woken_early = false;
  Worker* next = nullptr;
  Worker* previous = nullptr;

  // The monitor's.
  base::Nanos cpu_time_seen = 0;
  uint32_t calls_seen = 0;
  uint32_t brief_runs_seen = 0;
};

struct Scheduler {
  // Read at every wake-up, and seldom written.
  alignas(base::kCacheLine) std::atomic<int> available{0};  // Processors that may start. Negative if too many run.
  std::atomic<int> spinning{0};                             // Workers that are looking for work.
  std::atomic<bool> started{false};
  std::atomic<uint64_t> random_seed{0};

  // The rest is written under the lock.
  alignas(base::kCacheLine) base::Lock lock;
  Fifo<Goroutine> queue;
  std::atomic<int> urgent{0};  // How many at its head should not wait behind a processor's own.
  // Goroutines that can go on only on their own threads: pinned or back from a blocking call, and preempted.
  Fifo<Worker> waiting;
  Fifo<Worker> preempted;
  std::atomic<base::Nanos> preempted_turn{0};    // When one of those last got a processor.
  std::atomic<bool> preempted_went_last{false};  // No worker has looked for a goroutine since.

  std::atomic<int> max_procs{0};
  std::atomic<int> busy{0};
  int marker_procs TERN_GUARDED_BY(lock) = 0;
  std::atomic<bool> max_procs_is_fixed{false};
  Processor* idle_processors TERN_GUARDED_BY(lock) = nullptr;

  Worker* idle_workers TERN_GUARDED_BY(lock) = nullptr;  // Most recent first, so that the rest can retire.
  Worker* retired_workers TERN_GUARDED_BY(lock) = nullptr;
  std::atomic<int> worker_count{0};
  int leaving_workers TERN_GUARDED_BY(lock) = 0;  // Of those, because they are beyond the cap.
  std::atomic<int> idle_count{0};
  std::atomic<int> adrift_count{0};
  std::atomic<bool> has_poller{false};
  std::atomic<int> max_threads{10'000};             // Go's default.
  std::atomic<base::Nanos> next_thread_attempt{0};  // Zero until the kernel has refused one.
  std::atomic<bool> thread_wanted{false};           // By a caller that could not start one itself.
  std::atomic<uint64_t> handoffs{0};

  RecordTable<Processor, 8, kMaxProcessors / 8> processors;
  RecordTable<Worker, 64, 16384> workers;
};
extern constinit Scheduler scheduler;

template <typename Visit>
void for_each_processor(Visit visit) {
  for (size_t i = 0, count = scheduler.processors.size(); i < count; ++i) visit(scheduler.processors[i]);
}

// Holds the scheduler's lock, and wakes or starts threads after releasing it. An attached thread must be in a
// RuntimeScope.
class TERN_GUARD_TYPE SchedulerLock {
 public:
  // Starting a thread calls malloc. If the holder may not, the monitor does it.
  enum class StartsThreads : bool { no, yes };

  explicit SchedulerLock(StartsThreads starts = StartsThreads::yes) TERN_ACQUIRES(scheduler.lock) : starts_(starts) {
    scheduler.lock.lock();
  }
  ~SchedulerLock() TERN_RELEASES();
  SchedulerLock(const SchedulerLock&) = delete;
  SchedulerLock& operator=(const SchedulerLock&) = delete;

  // Gives the worker an idle processor, if one may start.
  bool acquire(Worker& worker) TERN_REQUIRES(scheduler.lock);
  // Makes the worker's processor idle. Its goroutines go to the shared queue.
  void release(Worker& worker) TERN_REQUIRES(scheduler.lock);
  // Gives the worker's processor, goroutines and all, to the first of `queue`.
  void hand_over(Worker& worker, Fifo<Worker>& queue) TERN_REQUIRES(scheduler.lock);
  // Takes the processor from a worker that is outside the scheduler, or returns false.
  bool revoke(Worker& worker) TERN_REQUIRES(scheduler.lock);
  // The worker, which has none, is to get a processor now or in its turn.
  void enlist(Worker& worker, Fifo<Worker>& queue) TERN_REQUIRES(scheduler.lock);

  // Starts an idle processor on a worker that will look for goroutines, unless one is looking already.
  void wake_worker() TERN_REQUIRES(scheduler.lock);
  // Starts a worker without a processor, if the cap allows.
  bool start_spare() TERN_REQUIRES(scheduler.lock) { return new_worker() != nullptr; }
  // At the cap on threads: starts one more for a runnable goroutine that holds a lock of libc's, which the others may
  // be waiting for. Returns whether there was one.
  bool rescue_lock_holder() TERN_REQUIRES(scheduler.lock);
  // Puts idle processors to use, if there is anything for them to do.
  void dispatch() TERN_REQUIRES(scheduler.lock);

  // The worker, which has no processor and is in no queue, is to run without one.
  void set_adrift(Worker& worker) TERN_REQUIRES(scheduler.lock);
  void end_drift(Worker& worker) TERN_REQUIRES(scheduler.lock);
  void add_idle(Worker& worker) TERN_REQUIRES(scheduler.lock);
  void remove_idle(Worker& worker) TERN_REQUIRES(scheduler.lock);
  void set_limits(int max_procs, int marker_procs) TERN_REQUIRES(scheduler.lock);

 private:
  void grant(Worker& worker, Processor& processor) TERN_REQUIRES(scheduler.lock);
  void lend(Processor& processor, Fifo<Worker>& queue) TERN_REQUIRES(scheduler.lock);
  void make_idle(Processor& processor) TERN_REQUIRES(scheduler.lock);
  void wake_later(Worker& worker) TERN_REQUIRES(scheduler.lock);
  Processor& take_idle_processor() TERN_REQUIRES(scheduler.lock);
  Worker* new_worker() TERN_REQUIRES(scheduler.lock);
  Worker* add_worker() TERN_REQUIRES(scheduler.lock);
  void send_looking(Worker& worker) TERN_REQUIRES(scheduler.lock);

  StartsThreads starts_;
  Worker* to_wake_ = nullptr;
  Worker* to_start_ = nullptr;
};

// In a RuntimeScope. Starts the monitor on first use, and fits the process for goroutines. Fatal in a forked child.
void ensure_started();
[[noreturn]] void refuse_forked_child();

// Whether a worker that looked would find a goroutine.
bool has_work();
base::Nanos earliest_timer();
// `processor` is the caller's, or null.
void fire_all_timers(Processor* processor, base::Nanos now);
TimerHeap& nearest_timers(Processor* processor);

// There is work for another processor.
TERN_INLINE void announce_work() {
  if (scheduler.available.load(std::memory_order_relaxed) > 0 &&
      scheduler.spinning.load(std::memory_order_relaxed) == 0) [[unlikely]] {
    SchedulerLock().wake_worker();
  }
}

// The owner adds to the end of its queue.
void push_overflowing(Processor& processor, Goroutine& goroutine);
TERN_INLINE void push_local(Processor& processor, Goroutine& goroutine) {
  if (!processor.queue.try_push(goroutine)) [[unlikely]] {
    push_overflowing(processor, goroutine);
  }
}

enum class Turn : uint8_t {
  next,     // Its waker is likely to wait soon.
  newborn,  // Next too, but it has no ties to this processor yet.
  last,
};

// Queues a runnable goroutine. `processor` is the caller's, or null.
void enqueue_shared(Goroutine& goroutine);
// Ahead of all others, for a new goroutine that allocations may be waiting for.
void enqueue_first(Goroutine& goroutine);
TERN_INLINE void enqueue(Processor* processor, Goroutine& goroutine, Turn turn) {
  if (processor == nullptr || goroutine.is_pinned) [[unlikely]] {
    return enqueue_shared(goroutine);
  }
  Goroutine* const last = turn != Turn::last ? processor->queue.swap_next(goroutine) : &goroutine;
  if (last != nullptr) {
    push_local(*processor, *last);
    if (turn != Turn::next) processor->watched.store(false, std::memory_order_relaxed);
  }
  if (!processor->watched.load(std::memory_order_relaxed)) announce_work();
}

// The body of a worker's thread.
void run_worker(void* worker);

}  // namespace tern::sched
