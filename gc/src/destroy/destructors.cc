#include "destroy/destructors.h"

#include <algorithm>

#include "destroy/dead_slots.h"
#include "destroy/lock_priority.h"
#include "destroy/owned_bytes.h"
#include "destroy/queue.h"
#include "destroy/runner_pool.h"
#include "mark/phase.h"
#include "pacing/collector.h"
#include "roots/stacks.h"
#include "tern/base/process.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/internal/host.h"
#include "tern/heap/free_observer.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

using base::kMillisecond;
using base::Nanos;

// A look holds the lock for about a microsecond a goroutine. With no rest between looks, nobody else would get it.
constexpr Nanos kRestPerRunner = 10 * base::kMicrosecond;
// The last goroutine stays this long. In a busy service it then never queues for a processor to start on.
constexpr Nanos kLinger = 100 * kMillisecond;
// Far longer than a service holds a lock in the ordinary way.
constexpr Nanos kStuckAfter = 100 * kMillisecond;

// It lies on its goroutine's stack.
struct Runner {
  Hand hand;
  DestructorTally tally;
  OwnedBytes owned;
  size_t bytes_freed = 0;  // Since it last took the lock.
  bool starts_aside = false;

  // Under the lock.
  Runner* next = nullptr;
  const StackRoot* stack = nullptr;
  base::Thread* thread = nullptr;  // That it was on when it took its hand.
  uint64_t hands = 0;
  bool is_blocked = false;
  // What the collector saw at its last look.
  uint64_t progress_seen = 0;
  Nanos cpu_seen = 0;
};

constinit DestructorQueue queue;
Runner* runners TERN_GUARDED_BY(destructor_lock) = nullptr;
int runner_count = 0;  // Changed under the lock. A goroutine that is one of them needs none to see that it is not zero.
int runners_not_begun TERN_GUARDED_BY(destructor_lock) = 0;
int runners_for_parked TERN_GUARDED_BY(destructor_lock) = 0;  // Of the last that were started.
int runners_at_work TERN_GUARDED_BY(destructor_lock) = 0;     // With a hand, and not known to be blocked.
bool has_idle_runner TERN_GUARDED_BY(destructor_lock) = false;

std::atomic<size_t> bytes_freed{0};  // Changed under the lock.
std::atomic<int64_t> graph_room{0};

// Hints for allocations, which the lock's holder writes.
struct alignas(base::kCacheLine) Hints {
  std::atomic<bool> has_work{false};
  std::atomic<bool> has_backlog{false};
  // `wake_epoch` as the last look began, if none had ended since the one before and none was using the CPU. Or 0.
  std::atomic<uint64_t> stalled_in_epoch{0};
  std::atomic<bool> allocation_waits{false};
  std::atomic<Nanos> outrun_until{0};
};
constinit Hints hints;

std::atomic<uint64_t> wake_epoch{1};  // Rises when a destructor gets a lock that it has waited for.
std::atomic<int> waiting_for_cycle{0};
std::atomic<bool> stopped{false};
std::atomic<uint64_t> calls_to_work{0};
constinit base::Signal called_to_work;
constinit base::Signal progress;

template <typename T>
void set_hint(std::atomic<T>& hint, T value) {
  if (hint.load(std::memory_order_relaxed) != value) hint.store(value, std::memory_order_relaxed);
}

void update_hints() TERN_REQUIRES(destructor_lock) {
  const bool has_work = !stopped && (queue.size() != 0 || (runners_at_work != 0 && unwinding.has_edges()));
  set_hint(hints.has_work, has_work);
  if (!has_work) set_hint(hints.outrun_until, Nanos{0});
  set_hint(hints.has_backlog, !stopped && queue.backlog_size() != 0);
}

// Returns whether others may be waiting to hear of the hand that it has finished.
bool change_hands(Runner& runner, base::Thread& thread) TERN_REQUIRES(destructor_lock) {
  Hand& hand = runner.hand;
  const uint64_t cycle = hand.cycle;
  const bool was_blocked = std::exchange(runner.is_blocked, false);
  if (hand.count != 0 && !was_blocked) --runners_at_work;
  bytes_freed.store(bytes_freed.load(std::memory_order_relaxed) + std::exchange(runner.bytes_freed, 0),
                    std::memory_order_relaxed);
  const size_t due_before = queue.size();
  unwinding.apply(runner.tally);
  queue.release(hand, hand.count);
  std::fill_n(hand.slots, hand.count, nullptr);
  // What an object owned goes next, and alone. Blocks are then freed in the order that shared_ptr would free them in,
  // where taking turns among chains would shuffle malloc's free lists a little more in each cycle.
  const size_t most =
      queue.size() > due_before ? 1 : std::min<size_t>(2 * hand.count, queue.size() / (2 * runner_count)) + 1;
  queue.deal(hand, stopped ? 0 : most);
  runner.tally.has_objects = hand.count != 0;
  if (hand.count != 0) ++runners_at_work;
  runner.thread = &thread;
  runner.tally.thread.store(&thread, std::memory_order_release);
  ++runner.hands;
  update_hints();
  return was_blocked || hand.cycle != cycle;
}

void run_hand(Runner& runner) {
  Hand& hand = runner.hand;
  const uint32_t count = hand.count;  // Or fewer by now, but then `begun` says so.
  runner.tally.running_cycle = hand.is_from_graph ? hand.cycle : 0;
  for (uint32_t index = 0; !stopped && index < count; index = hand.begun++) {
    std::byte* const slot = hand.slots[index];
    heap::Lane& lane = heap::Lane::of(heap::find_slot(slot));
    base::race_acquire(&progress);
    lane.life_of(slot) = heap::kDue;
    runner.tally.running = hand.nodes[index];
    heap::free_interest()->every_block = 1;
    lane.kind().destroy(lane.object_in(slot));
    heap::free_interest()->every_block = 0;
    lane.life_of(slot) = heap::kDestroyed;
    base::race_release(&progress);
    runner.owned.add(lane, runner.tally.bytes_freed);
    runner.bytes_freed += std::exchange(runner.tally.bytes_freed, 0);
    if (index + 1 == count) return;
    if (runner.tally.releases.empty() && runner.tally.written.empty()) continue;
    const base::RuntimeScope scope;  // Now, since the next one may block.
    const base::LockGuard guard(destructor_lock);
    unwinding.apply(runner.tally);
  }
}

void run_while_any_is_due(Runner& runner) {
  base::race_acquire(&phase);
  for (bool more = true; more;) {
    // Thousands that were parked on one lock must not take a thread each when it is released.
    if (std::exchange(runner.starts_aside, false) || base::load_relaxed(runner_count) <= host().max_procs() + 1) {
      host().step_aside();
    }
    bool is_news = false;
    {
      const base::RuntimeScope scope;
      // Or what it allocates from another goroutine's runs would not be scratch.
      if (runner.thread != &scope.thread() && scope.thread().cache != nullptr) scope.thread().cache->retire(false);
      const base::LockGuard guard(destructor_lock);
      is_news = change_hands(runner, scope.thread());
      more = !stopped && (runner.hand.count != 0 || queue.size() != 0);
    }
    if (is_news || !more) {
      runner.owned.flush();
      progress.notify_all();
      wake_collector();
    }
    if (is_news) base::race_acquire(&phase);
    run_hand(runner);
  }
}

// Returns false if the goroutine is to end, and has left the list.
bool await_work(Runner& runner) {
  for (bool has_waited = false;; has_waited = true) {
    uint64_t calls = 0;
    {
      const base::RuntimeScope scope;
      const base::LockGuard guard(destructor_lock);
      if (has_waited) has_idle_runner = false;
      if (!stopped && queue.size() != 0) return true;
      if (has_waited || has_idle_runner || stopped) {
        Runner** link = &runners;
        while (*link != &runner) link = &(*link)->next;
        *link = runner.next;
        --runner_count;
        return false;
      }
      has_idle_runner = true;
      calls = calls_to_work;
    }
    const base::RuntimeScope scope;
    scope.thread().while_safe(
        [&] { called_to_work.wait([&] { return calls_to_work != calls; }, base::now() + kLinger); });
  }
}

void run_destructors() {
  Runner runner;
  DestructorTally*& registered = Stacks::tally_of(*base::Thread::current()->stack_root);
  registered = &runner.tally;
  {
    const base::RuntimeScope scope;
    const base::LockGuard guard(destructor_lock);
    runner.starts_aside = runners_not_begun-- > runners_for_parked;
    runner.stack = scope.thread().stack_root;
    runner.next = std::exchange(runners, &runner);
  }
  do {
    run_while_any_is_due(runner);
  } while (await_work(runner));
  registered = nullptr;
  runner.tally.releases.unmap();
  runner.tally.written.unmap();
}

constinit LockWaiters lock_waiters TERN_GUARDED_BY(destructor_lock);

// The collector's look at one goroutine that has a hand.
void look_at(Runner& runner, RunnersSeen& seen, Nanos& cpu_time) TERN_REQUIRES(destructor_lock) {
  const uint64_t place = runner.hands * (Hand::kCapacity + 1) + std::min(runner.hand.begun.load(), runner.hand.count);
  const bool has_advanced = std::exchange(runner.progress_seen, place) != place;
  // First, so that a lock which it gets during this look is left for the next.
  const bool has_got_lock = runner.tally.has_got_lock && runner.tally.has_got_lock.exchange(false);
  base::Thread& thread = *runner.tally.thread;
  const bool is_parked = base::load_relaxed(thread.stack_root) != runner.stack;
  // Each new goroutine begins one. If that counted, a lock that blocks them all would have ever more of them started.
  const bool is_at_its_first = runner.hands == 1 && runner.hand.begun <= 1;
  seen.advancing += has_advanced && !is_at_its_first ? 1 : 0;
  const void* const lock = runner.tally.awaited_lock.load(std::memory_order_relaxed);
  if (lock != nullptr) {
    lock_waiters.add(lock, is_parked);
  } else if (is_parked) {
    ++seen.parked;
  }
  // Once found blocked, it counts as that until it has finished or got its lock. Asking the kernel again would cost
  // with thousands of them.
  if (has_got_lock && std::exchange(runner.is_blocked, false)) ++runners_at_work;
  if (runner.is_blocked) return;
  const Nanos used = is_parked ? 0 : base::cpu_time_of(thread.os_id());
  cpu_time += std::clamp<Nanos>(used - std::exchange(runner.cpu_seen, used), 0, kTendInterval);
  const bool is_awake = !is_parked && (thread.is_throttled() || !base::is_thread_asleep(thread.os_id()));
  seen.awake += is_awake ? 1 : 0;
  if (has_advanced && is_awake)
    return queue.release(runner.hand, std::min(runner.hand.begun.load(), runner.hand.count) - 1);
  queue.take_back(runner.hand);
  runner.progress_seen = runner.hands * (Hand::kCapacity + 1) + runner.hand.count;
  if (has_advanced || is_awake) return;
  runner.is_blocked = true;
  --runners_at_work;
}

}  // namespace

DestructorTally* running_destructor_tally() {
  if (base::load_relaxed(runner_count) == 0) return nullptr;
  const base::Thread* thread = base::Thread::current();
  if (thread == nullptr || thread->stack_root == nullptr) return nullptr;
  return Stacks::tally_of(*thread->stack_root);
}

DestructorCounts destructor_counts() { return {queue.destroyed(), bytes_freed, graph_room}; }

uint64_t pending_destructors() {
  const base::LockGuard guard(destructor_lock);
  uint64_t pending = queue.size();
  for (const Runner* runner = runners; runner != nullptr; runner = runner->next) {
    pending += runner->hand.count - runner->hand.released;
  }
  return pending;
}

bool destructor_awaits(const void* lock) {
  const base::ScopeIfAttached scope;
  const base::LockGuard guard(destructor_lock);
  for (const Runner* runner = runners; runner != nullptr; runner = runner->next) {
    if (runner->tally.awaited_lock.load(std::memory_order_acquire) == lock) return true;
  }
  return false;
}

void free_dead_text() {
  OwnedBytes owned;
  size_t total = 0;
  base::race_acquire(&phase);
  const bool has_asan = base::has_asan();
  for_each_unreached(heap::kOwnsText, [&](heap::Lane& lane, std::byte* slot, size_t size) {
    if (has_asan) base::unpoison(slot, size);
    const size_t bytes = lane.kind().free_text(slot, size);
    owned.add(lane, bytes);
    total += bytes;
  });
  owned.flush();
  const base::LockGuard guard(destructor_lock);
  bytes_freed += total;
}

void start_destructors(uint64_t cycle) {
  const base::LockGuard guard(destructor_lock);
  queue.open(cycle);
  unwinding.start(cycle);
  graph_room = std::max(graph_room.load(), unwinding.node_count());
  update_hints();
}

Nanos tend_destructors() {
  static RunnerPool pool;
  static Nanos last_look = 0;
  static Nanos last_advance = 0;
  static Nanos next_look = 0;
  const Nanos time = base::now();
  int wanted = 0;
  bool calls = false;
  {
    const base::LockGuard guard(destructor_lock);
    if (stopped || (queue.size() == 0 && runners_at_work == 0)) {
      pool.reset();
      last_look = 0;
      set_hint(hints.stalled_in_epoch, uint64_t{0});
      return base::kForever;
    }
    if (last_look == 0) next_look = (last_advance = last_look = time) + kTendInterval;
    RunnersSeen seen{.runners = runner_count, .procs = host().max_procs()};
    const bool looks = time >= next_look;
    if (looks) {
      const uint64_t epoch = wake_epoch;
      seen.are_stuck = time >= last_advance + kStuckAfter;
      Nanos cpu_time = 0;
      for (Runner* runner = runners; runner != nullptr; runner = runner->next) {
        if (runner->hand.count != 0) look_at(*runner, seen, cpu_time);
      }
      lock_waiters.move_to(seen, !seen.are_stuck || destructors_are_outrun());
      if (seen.advancing != 0) last_advance = time;
      seen.cpus = static_cast<double>(cpu_time) / static_cast<double>(time - std::exchange(last_look, time));
      seen.allocation_waits = hints.allocation_waits.exchange(false);
      const bool are_stalled = seen.advancing + seen.awake == 0 && runners_not_begun == 0 && !has_idle_runner;
      set_hint(hints.stalled_in_epoch, are_stalled ? epoch : 0);
      update_hints();
      next_look = base::now() + std::max(kTendInterval, runner_count * kRestPerRunner);
    }
    if (queue.size() != 0 && runners_not_begun == 0) {
      calls = has_idle_runner;
      if (!calls && (looks || runner_count == 0)) wanted = pool.grow(seen);
    }
    if (wanted != 0) runners_for_parked = std::min(seen.parked, wanted - 1);
    runner_count += wanted;
    runners_not_begun += wanted;
    calls_to_work += calls ? 1 : 0;
  }
  if (calls) called_to_work.notify_all();
  if (wanted == 0) return next_look;
  watch_destructors_locks();
  while (wanted-- > 0) host().spawn("destructors", run_destructors);
  base::Thread::detach();
  return next_look;
}

Unwound stop_unwinding() {
  const bool all_begun = !destructors_have_work();
  bool complete = false;
  {
    const base::LockGuard guard(destructor_lock);
    for (Runner* runner = runners; runner != nullptr; runner = runner->next) queue.take_back(runner->hand);
    complete = !unwinding.has_edges() || (unwinding.dead_count() == 0 && runners_at_work == 0);
    queue.close();
    unwinding.stop();
    update_hints();
  }
  Unwound unwound = unwinding.settle();
  unwound.complete = complete;
  unwound.all_begun = all_begun;
  return unwound;
}

int64_t add_destructor_roots(Marker& marker, bool minor) {
  size_t bytes = 0;
  const base::LockGuard guard(destructor_lock);
  queue.for_each_root(minor, [&](const std::byte* slot) {
    marker.add(reinterpret_cast<Work>(slot));
    bytes += heap::find_slot(slot).size();
  });
  return static_cast<int64_t>(bytes);
}

void release_destructor_memory() {
  unwinding.release_memory();
  graph_room = 0;
  const base::LockGuard guard(destructor_lock);
  queue.release_memory();
}

void stop_destructors() { stopped = true; }

bool destructors_are_done(uint64_t cycle) {
  const base::LockGuard guard(destructor_lock);
  uint64_t oldest = queue.oldest_cycle();
  for (const Runner* runner = runners; runner != nullptr; runner = runner->next) {
    if (runner->hand.count != 0) oldest = std::min(oldest, runner->hand.cycle);
  }
  return oldest > cycle || stopped;
}

DestructorIsWaiting::DestructorIsWaiting() {
  if (running_destructor_tally() != nullptr) ++waiting_for_cycle;
}
DestructorIsWaiting::~DestructorIsWaiting() {
  if (running_destructor_tally() != nullptr) --waiting_for_cycle;
}
bool DestructorIsWaiting::any() { return waiting_for_cycle != 0; }

bool destructors_have_work() { return hints.has_work.load(std::memory_order_relaxed); }
bool destructors_are_stalled() { return hints.stalled_in_epoch == wake_epoch; }
void note_that_a_destructor_got_its_lock() { ++wake_epoch; }
void note_that_allocation_waits() { set_hint(hints.allocation_waits, true); }
void note_that_destructors_are_outrun(Nanos until) { set_hint(hints.outrun_until, until); }
bool destructors_are_outrun() {
  const Nanos until = hints.outrun_until.load(std::memory_order_relaxed);
  return until != 0 && destructors_have_work() && base::now() < until;
}
bool destructors_have_backlog() { return hints.has_backlog.load(std::memory_order_relaxed); }

bool wait_for_destructors(uint64_t cycle, Nanos patience, Nanos deadline) {
  const auto done = [&] {
    const base::ScopeIfAttached scope;
    return destructors_are_done(cycle);
  };
  bool are_done = false;
  for (uint64_t seen = UINT64_MAX; !are_done && seen != queue.destroyed() && base::now() < deadline;) {
    seen = queue.destroyed();
    are_done = progress.wait(done, std::min(base::now() + patience, deadline));
  }
  base::race_acquire(&progress);
  return are_done;
}

}  // namespace tern::gc
