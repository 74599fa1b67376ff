#include "tern/gc/control.h"

#include <limits>

#include "destroy/destructors.h"
#include "mark/background.h"
#include "pacing/collector.h"
#include "pacing/cycle_log.h"
#include "pacing/governor.h"
#include "tern/gc/atomic_ptr.h"
#include "tern/gc/internal/host.h"
#include "tern/gc/internal/limit_setting.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern {
namespace {

using PressureCallback = Function<void(const MemStats&)>;

constinit AtomicPtr<PressureCallback> pressure_callback;
std::atomic<bool> has_pressure_callback{false};  // For the collector's thread, which loads no Ptr.
std::atomic<bool> pressure_callback_running{false};

// Runs `call` where it may take the runtime's locks, without attaching a thread that only watches.
template <typename Call>
auto with_governor(Call call) {
  gc::refuse_in_forked_child();
  gc::Governor& governor = gc::governor();
  const base::ScopeIfAttached scope;
  return call(governor);
}

template <typename Change>
auto change_setting(Change change) {
  const auto old = with_governor([&](gc::Governor& governor) {
    const auto result = change(governor);
    governor.review();
    return result;
  });
  gc::wake_collector();
  return old;
}

}  // namespace

void collect() { gc::collect_and_wait(gc::Forced::full); }

void free_os_memory() {
  collect();
  // Objects whose destructors have just run are freed by the next cycle.
  if (heap::Lane::any_has(heap::kDestructors)) collect();
  gc::host().block(
      [](void*) {
        heap::halt_pager();
        heap::release_free_pages(std::numeric_limits<size_t>::max());
        base::trim_malloc();
      },
      nullptr);
}

int set_gc_percent(int percent) {
  return change_setting([&](gc::Governor& governor) { return governor.set_gc_percent(percent); });
}

int64_t set_memory_limit(int64_t bytes) {
  if (bytes < 0) return memory_limit();
  return change_setting([&](gc::Governor& governor) { return governor.set_limit_setting({.bytes = bytes}); });
}

int64_t memory_limit() {
  return with_governor([](gc::Governor& governor) {
    governor.follow_container_limit();
    return governor.memory_limit();
  });
}

base::MemoryLimit gc::memory_limit_setting() {
  return with_governor([](Governor& governor) { return governor.limit_setting(); });
}

void gc::set_memory_limit_setting(base::MemoryLimit setting) {
  change_setting([&](Governor& governor) { return governor.set_limit_setting(setting); });
}

MemStats mem_stats() {
  MemStats stats = with_governor([](gc::Governor& governor) {
    MemStats from_governor;
    // Not reported here, or a thread that asked often would never fill a step and look at the trigger.
    base::Thread* thread = base::Thread::current();
    const bool allocates = thread != nullptr && thread->cache != nullptr;
    governor.add_stats(from_governor, allocates ? heap::ThreadCache::of(*thread).unreported().managed() : 0);
    from_governor.destructors_pending = gc::pending_destructors();
    return from_governor;
  });
  gc::add_cycle_totals(stats);
  stats.destructors_run = gc::destructor_counts().run;
  stats.gc_cpu_total = gc::cpu_totals.charged();
  stats.gc_idle_cpu_total = gc::cpu_totals.idle;
  stats.gc_assist_cpu_total = gc::cpu_totals.assist;
  return stats;
}

void on_memory_pressure(PressureCallback callback) {
  pressure_callback = callback ? make<PressureCallback>(std::move(callback)) : nullptr;
  if (pressure_callback.load()) has_pressure_callback = true;
  gc::start_collector();
}

void attach_thread() { base::Thread::attach(); }

void gc::report_memory_pressure() {
  if (!has_pressure_callback || pressure_callback_running.exchange(true)) return;
  host().spawn("memory pressure", [] {
    if (const Ptr<PressureCallback> callback = pressure_callback) (*callback)(mem_stats());
    pressure_callback_running = false;
  });
  base::Thread::detach();
}

}  // namespace tern
