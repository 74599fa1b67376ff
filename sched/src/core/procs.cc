// The scheduler's limits and statistics, and its side of the collector's interface.
#include <algorithm>
#include <utility>

#include "core/monitor.h"
#include "core/preempt.h"
#include "core/scheduler.h"
#include "tern/base/limits.h"
#include "tern/base/settings.h"
#include "tern/gc/internal/host.h"

namespace tern::sched {
namespace {

class SchedulerHost final : public gc::Host {
 public:
  int max_procs() override { return tern::max_procs(); }
  int busy_procs() override { return scheduler.busy.load(std::memory_order_relaxed); }
  void set_marker_procs(int count) override {
    tern::max_procs();
    const base::ScopeIfAttached scope;
    SchedulerLock().set_limits(scheduler.max_procs, count);
  }
  void spawn(const char* name, void (*body)()) override { spawn_runtime_goroutine(name, body); }
  void step_aside() override { sched::step_aside(); }
  void block(void (*wait)(void*), void* argument) override { run_blocking(wait, argument); }
};

constinit SchedulerHost scheduler_host;

}  // namespace

void update_max_procs() {
  if (base::debug_settings().updatemaxprocs == 0 || base::settings().max_procs != 0 || scheduler.max_procs_is_fixed)
    return;
  const int wanted = base::default_max_procs();
  if (wanted == scheduler.max_procs) return;
  SchedulerLock lock;
  if (!scheduler.max_procs_is_fixed) lock.set_limits(wanted, scheduler.marker_procs);
}

SchedulerStats scheduler_stats() {
  SchedulerStats stats{
      .goroutines = num_goroutines(),
      .goroutines_created = goroutines_created(),
      .runnable = scheduler.queue.size() + scheduler.waiting.size() + scheduler.preempted.size(),
      .max_procs = max_procs(),
      .busy_procs = scheduler.busy,
      .threads = scheduler.worker_count,
      .idle_threads = scheduler.idle_count + (scheduler.has_poller ? 1 : 0),
      .spinning_threads = scheduler.spinning,
      .stacks = all_stacks.size(),
      .switches = 0,
      .handoffs = scheduler.handoffs,
  };
  for_each_processor([&](const Processor& processor) {
    stats.runnable += processor.queue.size() + (processor.queue.has_next() ? 1 : 0);
    stats.switches += processor.switches;
  });
  return stats;
}

void randomize_scheduling(uint64_t seed) { scheduler.random_seed = seed; }

}  // namespace tern::sched

namespace tern {

using sched::scheduler;

gc::Host& gc::host() { return sched::scheduler_host; }

int max_procs() {
  int count = scheduler.max_procs.load(std::memory_order_relaxed);
  if (count != 0) return count;
  const int setting = base::settings().max_procs;
  scheduler.max_procs.compare_exchange_strong(
      count, std::min(setting != 0 ? setting : base::default_max_procs(), sched::kMaxProcessors));
  return scheduler.max_procs;
}

int set_max_procs(int count) {
  const int initial = max_procs();
  if (count < 1) return initial;
  const base::ScopeIfAttached scope;
  sched::SchedulerLock lock;
  const int before = scheduler.max_procs;
  scheduler.max_procs_is_fixed = true;
  lock.set_limits(count, scheduler.marker_procs);
  return before;
}

int set_max_threads(int count) {
  const base::ScopeIfAttached scope;
  sched::SchedulerLock lock;
  if (count < 1) return scheduler.max_threads;
  const int before = scheduler.max_threads.exchange(count);
  lock.dispatch();
  return before;
}

}  // namespace tern
