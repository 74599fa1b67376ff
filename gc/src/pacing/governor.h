// Feeds the pacer with what the process really uses, and tells allocations and the collector what it decides.
// An attached thread calls it in a RuntimeScope.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "pacing/malloc_watch.h"
#include "tern/base/lock.h"
#include "tern/gc/internal/pacer.h"
#include "tern/gc/stats.h"

namespace tern::gc {

struct Request {
  Trigger trigger;
  bool minor;
};

class Governor {
 public:
  Governor();

  // Managed objects: what the last cycle kept, and all that threads have reported since.
  int64_t heap_size() const;
  // What the last cycle left marked, without the objects that were born during it.
  int64_t old() const { return pacer_.old(); }

  // For allocations. Whether review() has something to decide.
  bool review_is_due(int64_t heap, bool may_own_memory) const;
  // Asks for a cycle if one is due with the heap at this size, and returns whether one is asked for.
  bool review(int64_t heap);
  // From the request to the end of the cycle.
  bool cycle_is_due() const { return cycle_due_; }
  Schedule schedule() const;
  // Unmanaged memory is far past its allowance, and destructors have yet to free it.
  bool malloc_is_overdue() const { return malloc_urgency_ >= Urgency::overdue; }
  bool malloc_is_due() const { return malloc_urgency_ >= Urgency::due; }

  // For the collector's thread.
  std::optional<Request> take_request();
  bool has_request() const { return has_request_; }
  // Whether the cycle that is about to begin should look for garbage behind unmanaged blocks.
  bool unwinds(Trigger trigger, bool minor);
  // Returns the cycle's goal.
  int64_t begin_cycle(Trigger trigger, bool minor);
  // `freed_total` is all the bytes that cycles have found dead, this one included.
  void end_cycle(const CycleResult& result, int64_t freed_total);
  void end_sweep();
  // Takes the baselines that wait for a cycle's destructors. They have not `all_begun` if the next one cannot wait.
  void settle(const Unwound& unwound, bool all_begun);
  void update_limiter();
  void follow_container_limit();
  // Resident bytes above what the limit allows, less a margin.
  int64_t excess_resident();
  bool limit_is_lost() const { return limit_lost_; }
  // Whether memory outside the managed heap can call for a cycle.
  bool needs_watching() const;
  bool gc_is_off() const;

  int set_gc_percent(int percent);
  int64_t memory_limit();
  base::MemoryLimit limit_setting();
  int64_t set_limit_setting(base::MemoryLimit setting);
  void add_stats(MemStats& stats, int64_t unreported);

 private:
  void measure(base::Nanos max_age) TERN_REQUIRES(lock_);
  void replan(int64_t heap) TERN_REQUIRES(lock_);
  void ask(Request request) TERN_REQUIRES(lock_);
  void publish_schedule() TERN_REQUIRES(lock_);
  int64_t malloc_bytes() const TERN_REQUIRES(lock_);

  base::Lock lock_;
  Pacer pacer_;  // Changed under the lock. Its settings, and old() on the collector's thread, are read without.
  CpuLimiter limiter_ TERN_GUARDED_BY(lock_);
  Plan plan_ TERN_GUARDED_BY(lock_);
  Overhead overhead_ TERN_GUARDED_BY(lock_);
  std::optional<Request> request_ TERN_GUARDED_BY(lock_);
  base::MemoryLimit limit_setting_ TERN_GUARDED_BY(lock_);
  bool follows_container_ = limit_setting_.container_share > 0;
  bool sweeping_ TERN_GUARDED_BY(lock_) = false;
  bool limiting_ TERN_GUARDED_BY(lock_) = false;

  // Of the cycle that is asked for or running.
  int64_t heap_start_ TERN_GUARDED_BY(lock_) = 0;
  bool minor_ TERN_GUARDED_BY(lock_) = false;

  int64_t outside_heap_ TERN_GUARDED_BY(lock_) = 0;  // Anonymous resident memory that is not Tern's heap.
  base::Nanos measured_at_ TERN_GUARDED_BY(lock_) = 0;
  int64_t most_allocated_ TERN_GUARDED_BY(lock_) = 0;
  int64_t most_objects_ TERN_GUARDED_BY(lock_) = 0;
  int64_t heap_at_replan_ TERN_GUARDED_BY(lock_) = 0;
  int64_t pages_at_replan_ TERN_GUARDED_BY(lock_) = 0;

  MallocWatch malloc_;

  // For the collector's thread alone.
  base::Nanos limiter_time_ = 0;
  base::Nanos limiter_charged_ = 0;
  base::Nanos limiter_assist_ = 0;

  alignas(base::kCacheLine) std::atomic<int64_t> freed_total_{0};
  std::atomic<int64_t> marked_{0};
  std::atomic<int64_t> review_at_{0};
  std::atomic<base::Nanos> reviewed_at_{0};
  std::atomic<bool> cycle_due_{false};
  std::atomic<bool> has_request_{false};
  std::atomic<bool> settling_{false};
  std::atomic<Urgency> malloc_urgency_{Urgency::none};
  std::atomic<bool> limit_lost_{false};
  Schedule schedule_;  // Read member by member without the lock. A mix of two does no harm.
};

Governor& governor();

}  // namespace tern::gc
