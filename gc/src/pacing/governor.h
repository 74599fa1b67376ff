// Runs the pacer in the real process: under a lock, on what the gauge measures. It decides nothing itself.
// An attached thread calls it in a RuntimeScope.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "pacing/gauge.h"
#include "tern/base/lock.h"
#include "tern/gc/internal/pacer.h"

namespace tern::gc {

class Governor {
 public:
  Governor();

  // Managed objects: what the last cycle kept, and all that threads have reported since.
  int64_t heap_size() const;

  // For allocations. These take no lock.
  Orders orders() const;
  int64_t step() const { return order_at(offsetof(Orders, step)); }
  bool cycle_is_due() const { return cycle_is_due_; }
  // Whether review() has something to decide.
  bool review_is_due(int64_t heap, bool may_own_memory) const;
  // It rises whenever the orders may have come to let a waiting allocation through, and `eased` then tells.
  uint64_t easings() const { return easings_; }
  // These rise before the easing that a cycle's end brings.
  uint64_t cycles_ended() const { return cycles_ended_; }
  uint64_t full_cycles_ended() const { return full_cycles_ended_; }
  base::Signal eased;
  std::atomic<int> waiting_threads{0};

  // Pacer::review. Returns whether a cycle is asked for.
  bool review(int64_t upcoming = 0, bool wants_full_cycle = false);

  // For the collector's thread.
  bool has_request() const { return has_request_; }
  std::optional<Request> request();
  bool unwinds(Request cycle);
  bool relaxes_barrier(bool minor);
  base::Nanos lead_in(Request cycle);
  // Returns the cycle's goal.
  int64_t begin_cycle(Request cycle);
  // What the last cycle left marked, without the objects that were born during it.
  int64_t old();
  // `freed_total` is all the bytes that cycles have found dead, this one included.
  void end_cycle(const CycleResult& result, int64_t freed_total);
  void end_sweep();
  void settle(const Unwound& unwound);
  // Tells the pacer where the CPU has gone, every few milliseconds.
  void account();
  void follow_container_limit();
  // Resident bytes that should go back to the OS at once.
  int64_t excess_resident();
  base::Nanos next_periodic_cycle();
  bool limit_is_lost() const { return limit_is_lost_; }
  // Whether memory outside the managed heap can call for a cycle.
  bool needs_watching() const;

  int set_gc_percent(int percent);
  int64_t memory_limit() const { return memory_limit_; }
  base::MemoryLimit limit_setting();
  int64_t set_limit_setting(base::MemoryLimit setting);
  void add_stats(MemStats& stats, int64_t unreported);

 private:
  int64_t order_at(size_t offset) const { return orders_[offset / sizeof(int64_t)].load(std::memory_order_relaxed); }
  Readings read(base::Nanos max_age = Gauge::kFresh) TERN_REQUIRES(lock_);
  void publish() TERN_REQUIRES(lock_);
  void change_settings(const PacerSettings& settings) TERN_REQUIRES(lock_);

  base::Lock lock_;
  base::MemoryLimit limit_setting_ TERN_GUARDED_BY(lock_);
  Gauge gauge_ TERN_GUARDED_BY(lock_);
  std::atomic<int64_t> freed_total_{0};
  Pacer pacer_ TERN_GUARDED_BY(lock_);
  Orders at_last_easing_ TERN_GUARDED_BY(lock_);
  int64_t most_allocated_ TERN_GUARDED_BY(lock_) = 0;
  int64_t most_objects_ TERN_GUARDED_BY(lock_) = 0;

  // For the collector's thread alone: totals as of the last account.
  CpuUse accounted_;

  // Copies, which are read without the lock. The words of the orders may be of two versions, since each is a value that
  // the pacer chose within the last moment. But all are stored before `cycle_is_due_`, so none is of an earlier cycle.
  alignas(base::kCacheLine) std::array<std::atomic<int64_t>, sizeof(Orders) / sizeof(int64_t)> orders_{};
  std::atomic<bool> cycle_is_due_{false};
  std::atomic<bool> has_request_{false};
  std::atomic<bool> limit_is_lost_{false};
  std::atomic<bool> follows_container_{false};
  std::atomic<int64_t> memory_limit_{0};
  std::atomic<base::Nanos> reviewed_at_{0};
  std::atomic<uint64_t> easings_{0};
  std::atomic<uint64_t> cycles_ended_{0};
  std::atomic<uint64_t> full_cycles_ended_{0};
};

Governor& governor();

}  // namespace tern::gc
