#include "governor.h"

#include <algorithm>
#include <cinttypes>
#include <mutex>
#include <utility>

#include "background.h"
#include "destructors.h"
#include "tern/base/container.h"
#include "tern/base/fatal.h"
#include "tern/gc/host.h"
#include "tern/heap/page_heap.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

using Guard = std::lock_guard<base::Lock>;

// Reading the resident size takes about 10 microseconds.
constexpr base::Nanos kMeasureInterval = base::kMillisecond;
constexpr base::Nanos kLimiterInterval = 10 * base::kMillisecond;
constexpr int64_t kMinReviewStep = 1 << 20;
// Cycles that rest on a guess are this many of their own CPU times apart, and no closer than this.
constexpr int kGuessSpacing = 20;
constexpr base::Nanos kMinGuessInterval = 2 * base::kMillisecond;
constexpr base::Nanos kShortGuessInterval = 20 * base::kMillisecond;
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
  baseline_.in_use = baseline_.measured = malloc_bytes();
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

// Another allocator reuses what destructors freed without the resident size showing it, so growth is also reckoned
// from what objects of each type have turned out to own.
int64_t Governor::malloc_growth() const {
  const int64_t owned = heap::total_allocated().owned - baseline_.owned;
  const int64_t freed = signed_size(destructor_counts().freed.bytes_freed) - baseline_.freed;
  return std::max(malloc_bytes() - baseline_.measured, owned - freed);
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
  return base::load_relaxed(pacer_.memory_limit) != base::kNoLimit || heap::Lane::any_has_destructors();
}

bool Governor::review(int64_t heap) {
  const std::unique_lock guard(lock_, std::try_to_lock);
  if (!guard.owns_lock()) return false;
  if (needs_watching()) {
    measure(kMeasureInterval);
    reviewed_at_ = measured_at_;
  }
  replan(heap);
  if (heap >= plan_.trigger) ask({plan_.limited ? Trigger::memory_limit : Trigger::heap, plan_.minor});
  if (heap::Lane::any_has_destructors()) {
    const int64_t growth = malloc_growth();
    const int64_t allowance = pacer_.malloc_allowance(baseline_.in_use);
    const bool may_guess = objects_per_cycle_ != 0 && measured_at_ >= guess_after_ + guess_interval_;
    const int64_t guessed = may_guess ? (heap::total_allocated().objects - baseline_.objects) / objects_per_cycle_ : 0;
    if ((growth >= allowance || guessed >= 1) && !settling_) ask({Trigger::malloc_growth, false});
    // A guess holds allocation up only for a cycle that is short.
    malloc_overdue_ = growth / 2 >= allowance || (guessed >= 2 && guess_interval_ <= kShortGuessInterval);
  }
  return has_request_;
}

std::optional<Request> Governor::take_request() {
  const Guard guard(lock_);
  has_request_ = false;
  return std::exchange(request_, std::nullopt);
}

int64_t Governor::begin_cycle(Trigger trigger, bool minor) {
  const Guard guard(lock_);
  if (!cycle_due_) heap_start_ = heap_size();
  request_.reset();
  has_request_ = false;
  cycle_due_ = true;
  minor_ = minor;
  grew_by_malloc_ = trigger == Trigger::malloc_growth;
  if (!minor) {
    at_full_cycle_.owned = heap::total_allocated().owned;
    at_full_cycle_.objects = heap::total_allocated().objects;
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
  const Guard guard(lock_);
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
    if (needs_watching()) measure(kMeasureInterval);
    const DestructorTally freed = destructor_counts().freed;
    at_full_cycle_.measured = malloc_bytes();
    at_full_cycle_.freed = signed_size(freed.bytes_freed);
    roots_freed_before_ = signed_size(freed.roots_freed);
    guess_after_ = base::now();
    guess_interval_ = std::max(kGuessSpacing * (result.background_time + result.idle_time), kMinGuessInterval);
    settling_ = true;
  }
  replan(heap_size());
}

void Governor::end_sweep() {
  const Guard guard(lock_);
  sweeping_ = false;
  // Only allocating can show whether the new holes fit. Doubting them could leave no room in which to find out.
  overhead_.hole_use = 1;
  heap_at_replan_ = heap_size();
  pages_at_replan_ = signed_size(heap::page_stats().managed);
  replan(heap_at_replan_);
}

void Governor::settle(bool complete) {
  if (!settling_) return;
  const DestructorTally freed = destructor_counts().freed;
  const int64_t freed_now = signed_size(freed.bytes_freed) - at_full_cycle_.freed;
  // What destructors gave to free() or delete[] is not in the tally. Only the resident size can show it.
  const int64_t grown = at_full_cycle_.measured - baseline_.measured;
  // Tern's own malloc needs no help with that.
  const bool unexplained = grew_by_malloc_ && freed_now < grown / 2 && heap::page_stats().malloc == 0;
  if (unexplained && complete) base::trim_malloc();
  const uint64_t destructors = destructor_counts().run;

  const Guard guard(lock_);
  if (needs_watching()) measure(grew_by_malloc_ ? 0 : kMeasureInterval);
  // Garbage that still waits for a destructor must not count as in use, or the allowance would grow with it.
  // Nor may what another allocator keeps for reuse. Its resident size will not grow until that is used up, so the next
  // cycle is also due after as many objects as this one took.
  const bool unseen = unexplained && destructors != baseline_.destructors && !base::malloc_is_glibcs();
  if (unseen && grown >= pacer_.malloc_allowance(baseline_.in_use)) {
    const int64_t objects = std::max<int64_t>(at_full_cycle_.objects - baseline_.objects, 1);
    objects_per_cycle_ = objects_per_cycle_ != 0 ? std::min(objects_per_cycle_, objects) : objects;
  }
  baseline_.objects = at_full_cycle_.objects;
  baseline_.destructors = destructors;
  if (complete && objects_per_cycle_ == 0)
    baseline_.in_use = std::clamp<int64_t>(at_full_cycle_.measured - freed_now, 0, malloc_bytes());
  baseline_.measured = malloc_bytes();
  baseline_.owned = at_full_cycle_.owned;
  baseline_.freed = signed_size(freed.bytes_freed);
  settling_ = false;
  malloc_overdue_ = false;
  const bool follow_up = pacer_.settle(signed_size(freed.roots_freed) - roots_freed_before_, complete);
  replan(heap_size());
  limit_lost_ = plan_.limit_lost;
  if (follow_up) ask({Trigger::follow_up, false});
}

void Governor::update_limiter() {
  const base::Nanos time = base::now();
  if (time - limiter_time_ < kLimiterInterval) return;
  const int procs = host().max_procs();
  const int running = std::min(host().busy_procs() + busy_plain_threads, procs);
  const Guard guard(lock_);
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
    const Guard guard(lock_);
    if (follows_container_) pacer_.memory_limit = limit_setting_.resolve(container);
  }
}

int64_t Governor::excess_resident() {
  const Guard guard(lock_);
  return outside_heap_ + signed_size(heap::page_stats().resident()) -
         (pacer_.memory_limit - pacer_.memory_limit / kLimitMarginShare);
}

int Governor::set_gc_percent(int percent) {
  const Guard guard(lock_);
  const int old = std::exchange(pacer_.gc_percent, std::max(percent, base::kGcOff));
  replan(heap_size());
  return old;
}

int64_t Governor::set_memory_limit(int64_t bytes) {
  if (bytes >= 0) return set_limit_setting({.bytes = bytes});
  const Guard guard(lock_);
  return pacer_.memory_limit;
}

base::MemoryLimit Governor::limit_setting() {
  const Guard guard(lock_);
  return limit_setting_;
}

int64_t Governor::set_limit_setting(base::MemoryLimit setting) {
  const int64_t bytes = setting.container_share > 0 ? setting.resolve(base::container_memory_limit()) : setting.bytes;
  const Guard guard(lock_);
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
  const Guard guard(lock_);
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
