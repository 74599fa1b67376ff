// Decides when unmanaged memory has grown enough to be worth a cycle, because dead objects may own it.
//
// Growth counts from a baseline that is taken once a full cycle's destructors have run. Garbage that still waits for
// one must not count as in use, or the allowance would grow with it. The governor's lock guards all of this.
#pragma once

#include <cstdint>

#include "tern/base/internal/os.h"
#include "tern/gc/internal/pacer.h"

namespace tern::gc {

enum class Urgency : uint8_t {
  none,
  due,
  overdue,  // Allocation should wait for the cycle, and keep pace with its destructors.
};

// `bytes` is always the size of malloc's memory now.
class MallocWatch {
 public:
  void start(int64_t bytes) { baseline_.in_use = baseline_.measured = at_full_cycle_.measured = bytes; }
  Urgency review(int64_t bytes, base::Nanos time, const Pacer& pacer) const;

  void begin_full_cycle(int64_t bytes, bool for_growth);
  void end_full_cycle(base::Nanos cpu_time);
  bool cycle_was_for_growth() const { return for_growth_; }
  // Whether glibc should tidy up before the baseline is taken. The collector's thread may ask without the lock.
  bool wants_trim() const;
  // Takes the baseline. It is not `complete` if some destructors have yet to begin.
  void settle(int64_t bytes, bool complete, const Pacer& pacer);

 private:
  struct Reading {
    int64_t in_use = 0;
    int64_t measured = 0;
    int64_t owned = 0;
    int64_t freed = 0;
    int64_t objects = 0;  // Managed ones, allocated so far.
    uint64_t destructors = 0;
  };

  // Whether the destructors' tally falls short of the growth that called for the cycle. It lacks what they gave to
  // free() or delete[], which only the resident size can show.
  bool growth_is_unexplained() const;

  Reading baseline_;
  Reading at_full_cycle_;  // As it began. It says nothing of what is allocated later, which may all be garbage.
  int64_t grown_between_cycles_ = 0;
  bool for_growth_ = false;
  // Where frees cannot be seen: the number of objects that it last took for the resident size to call for a cycle.
  int64_t objects_per_cycle_ = 0;
  base::Nanos guess_after_ = 0;
  base::Nanos guess_interval_ = 0;
};

}  // namespace tern::gc
