#include "pacing/governor.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstddef>
#include <cstring>
#include <utility>

#include "mark/background.h"
#include "mark/checkpoint.h"
#include "tern/base/fatal.h"
#include "tern/base/limits.h"
#include "tern/base/process.h"
#include "tern/gc/internal/host.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

// A hundredth of what the limiter's bucket holds.
constexpr base::Nanos kAccountInterval = 10 * base::kMillisecond;
// A ceiling moves a little with each review. Waiting threads are woken only if it has risen enough for several of them.
constexpr int64_t kLeastEasing = 1 << 20;

Readings first_readings(Gauge& gauge) {
  gauge.refresh(0, base::kNoLimit);
  return gauge.read(0);
}

}  // namespace

constinit std::atomic<uint64_t> stack_trims_wanted{0};

Governor& governor() {
  // Never destroyed: runtime threads outlive main.
  alignas(Governor) static std::byte storage[sizeof(Governor)];
  static auto* const instance = new (storage) Governor;
  return *instance;
}

Governor::Governor()
    : limit_setting_(base::settings().memory_limit),
      pacer_({.gc_percent = base::settings().gc_percent,
              .memory_limit = limit_setting_.resolve(base::container_memory_limit()),
              .generations = base::debug_settings().gcgenerations != 0},
             first_readings(gauge_)),
      follows_container_(limit_setting_.container_share > 0) {
  publish();
}

int64_t Governor::heap_size() const {
  const int64_t freed = freed_total_;
  return std::max<int64_t>(heap::total_allocated().managed() - freed, 0);
}

bool Governor::needs_watching() const {
  return memory_limit_ != base::kNoLimit || heap::Lane::any_has(heap::kDestructors | heap::kOwnsText);
}

Readings Governor::read(base::Nanos max_age) {
  // Tern's malloc knows its own size.
  if (memory_limit_ != base::kNoLimit || (needs_watching() && heap::page_stats().malloc == 0)) {
    gauge_.refresh(max_age, memory_limit_);
  }
  return gauge_.read(heap_size());
}

void Governor::publish() {
  const Orders& orders = pacer_.orders();
  int64_t words[sizeof orders / sizeof(int64_t)];
  std::memcpy(words, &orders, sizeof words);
  for (size_t i = 0; i < std::size(words); ++i) orders_[i].store(words[i], std::memory_order_relaxed);
  cycle_is_due_ = orders.cycle_is_due;
  has_request_ = pacer_.request().has_value();
  limit_is_lost_ = pacer_.limit_is_lost();
  stack_trims_wanted.store(pacer_.stack_trims(), std::memory_order_relaxed);
  memory_limit_ = pacer_.settings().memory_limit;
  heap::set_resident_ceiling(std::max<int64_t>(memory_limit_ - gauge_.beside_heap(), 0));

  Orders& before = at_last_easing_;
  const bool has_eased =
      before.cycle_is_due && (!orders.cycle_is_due || orders.malloc_urgency < before.malloc_urgency ||
                              orders.goal_ceiling - before.goal_ceiling >= kLeastEasing ||
                              orders.limit_ceiling - before.limit_ceiling >= kLeastEasing);
  if (has_eased || !before.cycle_is_due) before = orders;
  before.goal_ceiling = std::min(before.goal_ceiling, orders.goal_ceiling);
  before.limit_ceiling = std::min(before.limit_ceiling, orders.limit_ceiling);
  before.malloc_urgency = orders.malloc_urgency;
  if (!has_eased) return;
  ++easings_;
  eased.notify_all();
  work_pool.changed.notify_all();
}

Orders Governor::orders() const {
  const bool is_due = cycle_is_due_;
  int64_t words[sizeof(Orders) / sizeof(int64_t)];
  for (size_t i = 0; i < std::size(words); ++i) words[i] = orders_[i].load(std::memory_order_relaxed);
  auto orders = std::bit_cast<Orders>(words);
  orders.cycle_is_due = is_due;
  return orders;
}

bool Governor::review_is_due(int64_t heap, bool may_own_memory) const {
  return heap >= order_at(offsetof(Orders, review_at)) ||
         (may_own_memory && base::now() - reviewed_at_.load(std::memory_order_relaxed) >= Gauge::kFresh);
}

bool Governor::review(int64_t upcoming, bool wants_full_cycle) {
  // It waits for the lock, whose holder may be off its CPU for as long as the others would go on allocating.
  const base::LockGuard guard(lock_);
  const Readings now = read();
  reviewed_at_ = now.time;
  pacer_.review(now, upcoming, wants_full_cycle);
  publish();
  return has_request_;
}

std::optional<Request> Governor::request() {
  const base::LockGuard guard(lock_);
  return pacer_.request();
}

bool Governor::unwinds(Request cycle) {
  const base::LockGuard guard(lock_);
  return always_unwinds || pacer_.unwinds(cycle);
}

bool Governor::relaxes_barrier(bool minor) {
  const base::LockGuard guard(lock_);
  return always_relaxes || pacer_.relaxes_barrier(minor);
}

base::Nanos Governor::lead_in(Request cycle) {
  const base::LockGuard guard(lock_);
  return pacer_.lead_in(cycle);
}

int64_t Governor::begin_cycle(Request cycle) {
  const base::LockGuard guard(lock_);
  pacer_.begin_cycle(cycle, read());
  publish();
  if (base::debug_settings().gcpacertrace > 0) {
    const Schedule& schedule = pacer_.orders().schedule;
    const double ratio =
        static_cast<double>(schedule.expected_work) / static_cast<double>(schedule.goal - schedule.heap_start);
    const double workers = host().max_procs() * kBackgroundShare;
    base::print("pacer: assist ratio=%g (scan %" PRId64 " MB in %" PRId64 "->%" PRId64 " MB) workers=%d+%g\n", ratio,
                schedule.expected_work >> 20, schedule.heap_start >> 20, schedule.goal >> 20, static_cast<int>(workers),
                (workers - static_cast<int>(workers)) / host().max_procs());
  }
  return pacer_.plan().goal;
}

int64_t Governor::old() {
  const base::LockGuard guard(lock_);
  return pacer_.old();
}

void Governor::end_cycle(const CycleResult& result, int64_t freed_total) {
  const base::LockGuard guard(lock_);
  const int64_t goal = pacer_.plan().goal;
  const int64_t expected_work = pacer_.orders().schedule.expected_work;
  freed_total_ = freed_total;
  ++cycles_ended_;
  if (!result.minor) ++full_cycles_ended_;
  pacer_.end_cycle(result, read());
  publish();
  if (base::debug_settings().gcpacertrace > 0) {
    const int64_t heap_end = result.heap_start + result.allocated_during;
    base::print("pacer: %" PRId64 "%% CPU (25 exp.) for %" PRId64 "+%" PRId64 "+%" PRId64 " B work (%" PRId64
                " B exp.) in %" PRId64 " B -> %" PRId64 " B (∆goal %" PRId64 ", cons/mark %g)\n",
                100 * (result.assist_time + result.background_time) / (result.duration * result.procs + 1),
                result.heap_work, mark_totals.stacks_scanned.load(), mark_totals.unmanaged_scanned.load(),
                expected_work, result.heap_start, heap_end, heap_end - goal, pacer_.cons_mark(result.minor));
  }
}

void Governor::end_sweep() {
  const base::LockGuard guard(lock_);
  pacer_.end_sweep(read());
  publish();
}

void Governor::settle(const Unwound& unwound) {
  bool trims = false;
  if (unwound.all_begun) {
    const base::LockGuard guard(lock_);
    trims = pacer_.wants_trim(read());
  }
  if (trims) base::trim_malloc();
  const base::LockGuard guard(lock_);
  pacer_.settle(unwound, read(trims ? 0 : Gauge::kFresh));
  publish();
}

void Governor::account() {
  const base::Nanos time = base::now();
  if (time - accounted_.elapsed < kAccountInterval) return;
  CpuUse use{.elapsed = time, .collector = cpu_totals.charged(), .idle_marking = cpu_totals.idle};
  const base::LockGuard guard(lock_);
  // The kernel adds up every thread's time for this, so it is asked only if the answer matters.
  if (pacer_.is_cramped()) use.program = base::process_cpu_time() - use.collector - use.idle_marking;
  const CpuUse before = std::exchange(accounted_, use);
  use.elapsed = std::min(time - before.elapsed, base::kSecond);
  use.collector -= before.collector;
  use.idle_marking -= before.idle_marking;
  use.program = before.program != 0 ? std::max<base::Nanos>(use.program - before.program, 0) : 0;
  use.waiting_threads = waiting_threads;
  use.procs = host().max_procs();
  if (pacer_.is_cramped() && use.waiting_threads != 0) use.quota = base::container_cpu_quota().value_or(0);
  pacer_.account(use);
  publish();
}

void Governor::change_settings(const PacerSettings& settings) {
  memory_limit_ = settings.memory_limit;
  pacer_.change_settings(settings, read(0));
  publish();
}

void Governor::follow_container_limit() {
  if (!follows_container_) return;
  const int64_t container = base::container_memory_limit();
  const base::LockGuard guard(lock_);
  PacerSettings settings = pacer_.settings();
  settings.memory_limit = limit_setting_.resolve(container);
  if (settings.memory_limit != memory_limit_) change_settings(settings);
}

int64_t Governor::excess_resident() {
  const base::LockGuard guard(lock_);
  return pacer_.excess_of(gauge_.beside_heap() + static_cast<int64_t>(heap::page_stats().resident()));
}

base::Nanos Governor::next_periodic_cycle() {
  const base::LockGuard guard(lock_);
  return pacer_.next_periodic_cycle();
}

int Governor::set_gc_percent(int percent) {
  const base::LockGuard guard(lock_);
  PacerSettings settings = pacer_.settings();
  const int old = std::exchange(settings.gc_percent, std::max(percent, base::kGcOff));
  change_settings(settings);
  return old;
}

base::MemoryLimit Governor::limit_setting() {
  const base::LockGuard guard(lock_);
  return limit_setting_;
}

int64_t Governor::set_limit_setting(base::MemoryLimit setting) {
  const int64_t bytes = setting.container_share > 0 ? setting.resolve(base::container_memory_limit()) : setting.bytes;
  const base::LockGuard guard(lock_);
  limit_setting_ = setting;
  follows_container_ = setting.container_share > 0;
  PacerSettings settings = pacer_.settings();
  const int64_t old = std::exchange(settings.memory_limit, bytes);
  change_settings(settings);
  return old;
}

void Governor::add_stats(MemStats& stats, int64_t unreported) {
  const base::LockGuard guard(lock_);
  gauge_.refresh(0, memory_limit_);
  const Readings now = gauge_.read(heap_size());
  const heap::PageStats pages = heap::page_stats();
  stats.heap_alloc = now.heap + unreported;
  stats.heap_live = pacer_.marked();
  stats.next_gc = pacer_.plan().goal;
  // Unused runs are taken off the total when they come back, but a counter must not fall.
  stats.total_alloc = most_allocated_ = std::max(most_allocated_, heap::total_allocated().managed() + unreported);
  const int64_t frees = heap::objects_swept_away();
  stats.mallocs = most_objects_ = std::max({most_objects_, heap::total_allocated().objects, frees});
  stats.frees = frees;
  stats.heap_inuse = pages.managed;
  stats.heap_idle = pages.free_resident;
  stats.heap_released = pages.released;
  stats.malloc_bytes = now.malloc_bytes;
  stats.limit_used = pages.resident() + gauge_.beside_heap();
  stats.memory_limit = memory_limit_;
  stats.gc_percent = pacer_.settings().gc_percent;
}

}  // namespace tern::gc
