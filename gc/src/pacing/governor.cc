#include "pacing/governor.h"

#include <algorithm>
#include <cinttypes>
#include <utility>

#include "destroy/destructors.h"
#include "mark/background.h"
#include "mark/checkpoint.h"
#include "tern/base/fatal.h"
#include "tern/base/limits.h"
#include "tern/gc/internal/host.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

// Reading the resident size takes about 10 microseconds.
constexpr base::Nanos kMeasureInterval = base::kMillisecond;
constexpr base::Nanos kLimiterInterval = 10 * base::kMillisecond;
constexpr int64_t kMinReviewStep = 1 << 20;
// The scavenger keeps the resident size this far under the limit, as Go's does.
constexpr int64_t kLimitMarginShare = 20;

int64_t signed_size(size_t size) { return static_cast<int64_t>(size); }

}  // namespace

Governor& governor() {
  // Never destroyed: runtime threads outlive main.
  alignas(Governor) static std::byte storage[sizeof(Governor)];
  static auto* const instance = new (storage) Governor;
  return *instance;
}

Governor::Governor() : limit_setting_(base::settings().memory_limit) {
  pacer_.gc_percent = base::settings().gc_percent;
  pacer_.generations = base::debug_settings().gcgenerations != 0;
  pacer_.memory_limit = limit_setting_.resolve(base::container_memory_limit());
  measure(0);
  malloc_.start(malloc_bytes());
  replan(0);
}

int64_t Governor::heap_size() const {
  const int64_t freed = freed_total_;
  return std::max<int64_t>(heap::total_allocated().managed() - freed, 0);
}

void Governor::measure(base::Nanos max_age) {
  const base::Nanos time = base::now();
  if (time - measured_at_ < max_age) return;
  measured_at_ = time;
  // The heap may change between the two readings, and must not be taken for something else.
  const size_t before = heap::page_stats().resident();
  const size_t resident = base::anonymous_resident_bytes();
  outside_heap_ =
      std::max<int64_t>(signed_size(resident) - signed_size(std::max(before, heap::page_stats().resident())), 0);
}

int64_t Governor::malloc_bytes() const {
  const size_t own = heap::page_stats().malloc;
  return own != 0 ? signed_size(own) : outside_heap_;
}

void Governor::replan(int64_t heap) {
  const heap::PageStats pages = heap::page_stats();
  const int64_t managed_pages = signed_size(pages.managed);
  const int64_t objects = heap_size();
  overhead_.fixed = outside_heap_ + signed_size(pages.malloc);
  // Until the sweep is over, garbage would count as holes.
  if (!sweeping_) {
    overhead_.holes = std::max<int64_t>(managed_pages - objects, 0);
    if (const int64_t allocated = objects - heap_at_replan_; allocated >= kMinReviewStep) {
      const double grew = static_cast<double>(managed_pages - pages_at_replan_) / static_cast<double>(allocated);
      overhead_.hole_use = (overhead_.hole_use + 1 - std::clamp(grew, 0.0, 1.0)) / 2;
      heap_at_replan_ = objects;
      pages_at_replan_ = managed_pages;
    }
  }
  plan_ = pacer_.plan(overhead_);
  heap::set_resident_ceiling(std::max<int64_t>(pacer_.memory_limit - outside_heap_, 0));
  const int64_t next_review = heap + std::max((std::min(plan_.goal, 2 * heap) - marked_) / 32, kMinReviewStep);
  review_at_ = cycle_due_ ? next_review : std::min(next_review, plan_.trigger);
  if (cycle_due_) publish_schedule();
}

void Governor::publish_schedule() {
  // With the limiter on, allocation is held to GOGC alone. A cycle that started early is in no hurry either.
  const Schedule schedule = pacer_.schedule(limiting_ ? plan_.percent_goal : plan_.goal, heap_start_, minor_);
  base::store_release(schedule_.heap_start, schedule.heap_start);
  base::store_release(schedule_.goal, schedule.goal);
  base::store_release(schedule_.expected_work, schedule.expected_work);
  base::store_release(schedule_.worst_work, schedule.worst_work);
}

Schedule Governor::schedule() const {
  return {base::load_relaxed(schedule_.heap_start), base::load_relaxed(schedule_.goal),
          base::load_relaxed(schedule_.expected_work), base::load_relaxed(schedule_.worst_work)};
}

void Governor::ask(Request request) {
  if (cycle_due_) return;
  request_ = request;
  heap_start_ = heap_size();
  minor_ = request.minor;
  publish_schedule();
  cycle_due_ = true;
  has_request_ = true;
}

bool Governor::review_is_due(int64_t heap, bool may_own_memory) const {
  return heap >= review_at_.load(std::memory_order_relaxed) ||
         (may_own_memory && base::now() - reviewed_at_.load(std::memory_order_relaxed) >= kMeasureInterval);
}

bool Governor::needs_watching() const {
  return base::load_relaxed(pacer_.memory_limit) != base::kNoLimit ||
         heap::Lane::any_has(heap::kDestructors | heap::kOwnsText);
}

bool Governor::review(int64_t heap) {
  // It waits for the lock, whose holder may be off its CPU for as long as the others go on allocating.
  const base::LockGuard guard(lock_);
  if (needs_watching()) {
    measure(kMeasureInterval);
    reviewed_at_ = measured_at_;
  }
  replan(heap);
  if (heap >= plan_.trigger) ask({plan_.limited ? Trigger::memory_limit : Trigger::heap, plan_.minor});
  if (heap::Lane::any_has(heap::kDestructors | heap::kOwnsText)) {
    malloc_urgency_ = malloc_.review(malloc_bytes(), measured_at_, pacer_);
    // Until the last cycle has settled, its garbage counts too. But allocation must have a cycle to wait for.
    if (malloc_urgency_ >= (settling_ ? Urgency::overdue : Urgency::due)) ask({Trigger::malloc_growth, false});
  }
  return has_request_;
}

std::optional<Request> Governor::take_request() {
  const base::LockGuard guard(lock_);
  has_request_ = false;
  return std::exchange(request_, std::nullopt);
}

bool Governor::unwinds(Trigger trigger, bool minor) {
  const base::LockGuard guard(lock_);
  return always_unwinds || pacer_.unwinds(minor, trigger == Trigger::forced || trigger == Trigger::out_of_memory);
}

int64_t Governor::begin_cycle(Trigger trigger, bool minor) {
  const base::LockGuard guard(lock_);
  if (!cycle_due_) heap_start_ = heap_size();
  request_.reset();
  has_request_ = false;
  cycle_due_ = true;
  minor_ = minor;
  if (!minor) {
    if (needs_watching()) measure(kMeasureInterval);
    malloc_.begin_full_cycle(malloc_bytes(), trigger == Trigger::malloc_growth);
  }
  replan(heap_size());
  if (base::debug_settings().gcpacertrace > 0) {
    const double ratio =
        static_cast<double>(schedule_.expected_work) / static_cast<double>(schedule_.goal - schedule_.heap_start);
    const double workers = host().max_procs() * kBackgroundShare;
    base::print("pacer: assist ratio=%g (scan %" PRId64 " MB in %" PRId64 "->%" PRId64 " MB) workers=%d+%g\n", ratio,
                schedule_.expected_work >> 20, heap_start_ >> 20, schedule_.goal >> 20, static_cast<int>(workers),
                (workers - static_cast<int>(workers)) / host().max_procs());
  }
  return plan_.goal;
}

void Governor::end_cycle(const CycleResult& result, int64_t freed_total) {
  const base::LockGuard guard(lock_);
  pacer_.end_cycle(result);
  if (base::debug_settings().gcpacertrace > 0) {
    const int64_t heap_end = result.heap_start + result.allocated_during;
    base::print("pacer: %" PRId64 "%% CPU (25 exp.) for %" PRId64 "+%" PRId64 "+%" PRId64 " B work (%" PRId64
                " B exp.) in %" PRId64 " B -> %" PRId64 " B (∆goal %" PRId64 ", cons/mark %g)\n",
                100 * (result.assist_time + result.background_time) / (result.duration * result.procs + 1),
                result.heap_work, mark_totals.stacks_scanned.load(), mark_totals.unmanaged_scanned.load(),
                schedule_.expected_work, result.heap_start, heap_end, heap_end - plan_.goal,
                pacer_.cons_mark(result.minor));
  }
  freed_total_ = freed_total;
  marked_ = result.marked;
  sweeping_ = true;
  cycle_due_ = false;
  if (!result.minor) {
    malloc_.end_full_cycle(result.background_time + result.idle_time);
    settling_ = true;
  }
  replan(heap_size());
}

void Governor::end_sweep() {
  const base::LockGuard guard(lock_);
  sweeping_ = false;
  // Only allocating can show whether the new holes fit. Doubting them could leave no room in which to find out.
  overhead_.hole_use = 1;
  heap_at_replan_ = heap_size();
  pages_at_replan_ = signed_size(heap::page_stats().managed);
  replan(heap_at_replan_);
}

void Governor::settle(const Unwound& unwound, bool all_begun) {
  if (settling_ && all_begun && malloc_.wants_trim()) base::trim_malloc();
  const base::LockGuard guard(lock_);
  pacer_.settle(unwound);
  marked_ -= std::min<int64_t>(unwound.bytes, marked_);
  const bool was_full = settling_.exchange(false);
  if (was_full) {
    if (needs_watching()) measure(malloc_.cycle_was_for_growth() ? 0 : kMeasureInterval);
    malloc_.settle(malloc_bytes(), all_begun, pacer_);
    malloc_urgency_ = malloc_.review(malloc_bytes(), measured_at_, pacer_);
    if (malloc_urgency_ == Urgency::none && request_ && request_->trigger == Trigger::malloc_growth) {
      request_.reset();
      has_request_ = cycle_due_ = false;
    }
  }
  replan(heap_size());
  if (was_full) limit_lost_ = plan_.limit_lost;
}

void Governor::update_limiter() {
  const base::Nanos time = base::now();
  if (time - limiter_time_ < kLimiterInterval) return;
  const int procs = host().max_procs();
  const int running = std::min(host().busy_procs() + busy_plain_threads, procs);
  const base::LockGuard guard(lock_);
  const base::Nanos elapsed = std::min(time - std::exchange(limiter_time_, time), 10 * base::kSecond);
  const base::Nanos charged_before = std::exchange(limiter_charged_, cpu_totals.charged());
  const base::Nanos assist_before = std::exchange(limiter_assist_, cpu_totals.assist);
  // An assist is timed by the clock, and more threads than processors may be in one.
  const base::Nanos charged = std::min(limiter_charged_ - charged_before, procs * elapsed);
  const base::Nanos assist = limiter_assist_ - assist_before;
  // Idle processors count for neither side.
  const base::Nanos mutator = std::min(std::max(running, 1) * elapsed - assist, procs * elapsed - charged);
  limiter_.add(plan_.limited ? charged : 0, std::max<base::Nanos>(mutator, 0), procs);
  limiting_ = limiter_.is_limiting();
  if (limiting_) limit_lost_ = true;
  if (cycle_due_) publish_schedule();
}

void Governor::follow_container_limit() {
  if (base::load_relaxed(follows_container_)) {
    const int64_t container = base::container_memory_limit();
    const base::LockGuard guard(lock_);
    if (follows_container_) pacer_.memory_limit = limit_setting_.resolve(container);
  }
}

int64_t Governor::excess_resident() {
  const base::LockGuard guard(lock_);
  return outside_heap_ + signed_size(heap::page_stats().resident()) -
         (pacer_.memory_limit - pacer_.memory_limit / kLimitMarginShare);
}

int Governor::set_gc_percent(int percent) {
  const base::LockGuard guard(lock_);
  const int old = std::exchange(pacer_.gc_percent, std::max(percent, base::kGcOff));
  replan(heap_size());
  return old;
}

int64_t Governor::memory_limit() {
  const base::LockGuard guard(lock_);
  return pacer_.memory_limit;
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
  const int64_t old = std::exchange(pacer_.memory_limit, bytes);
  measure(0);
  replan(heap_size());
  limit_lost_ = limit_lost_ && plan_.limit_lost;
  return old;
}

bool Governor::gc_is_off() const { return base::load_relaxed(pacer_.gc_percent) < 0; }

void Governor::add_stats(MemStats& stats, int64_t unreported) {
  const base::LockGuard guard(lock_);
  measure(0);
  const heap::PageStats pages = heap::page_stats();
  stats.heap_alloc = heap_size() + unreported;
  stats.heap_live = marked_;
  stats.next_gc = plan_.goal;
  // Unused runs are taken off the total when they come back, but a counter must not fall.
  stats.total_alloc = most_allocated_ = std::max(most_allocated_, heap::total_allocated().managed() + unreported);
  const int64_t frees = heap::objects_swept_away();
  stats.mallocs = most_objects_ = std::max({most_objects_, heap::total_allocated().objects, frees});
  stats.frees = frees;
  stats.heap_inuse = pages.managed;
  stats.heap_idle = pages.free_resident;
  stats.heap_released = pages.released;
  stats.malloc_bytes = malloc_bytes();
  stats.limit_used = pages.resident() + outside_heap_;
  stats.memory_limit = pacer_.memory_limit;
  stats.gc_percent = pacer_.gc_percent;
}

}  // namespace tern::gc
