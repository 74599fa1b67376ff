// Decides when unmanaged memory has grown enough to be worth a cycle, because dead objects may own it. Not for users.
//
// Growth counts from a baseline that is taken once a full cycle's destructors have run. Garbage that still waits for
// one must not count as in use, or the allowance would grow with it.
#pragma once

#include <cstdint>

#include "tern/gc/internal/pacer/facts.h"

namespace tern::gc {

enum class Urgency : uint8_t {
  none,
  due,
  overdue,  // Allocation should wait for the cycle, and keep pace with its destructors.
};

// `allowance` is always how far it may grow, given in_use().
class MallocGrowth {
 public:
  void start(const Readings& now);
  int64_t in_use() const { return in_use_; }
  Urgency review(const Readings& now, int64_t allowance) const;
  // The same for the memory limit, under which `room` is left. It counts all unmanaged memory, such as mappings too.
  Urgency review_near_limit(const Readings& now, int64_t room, int64_t least_allowance) const;

  void begin_full_cycle(const Readings& now, int64_t allowance);
  void end_full_cycle(base::Nanos time, base::Nanos cost);
  // Whether glibc should tidy up before the baseline is taken.
  bool wants_trim(const Readings& now) const;
  // Takes the baseline. What is in use is not known unless the destructors have `all_begun`.
  void settle(const Readings& now, bool all_begun, int64_t allowance);

 private:
  int64_t seen_growth(const Readings& now) const;
  // Whether what was seen to be freed falls short of the growth that called for the cycle. It lacks what went to free()
  // or delete[], which only the resident size can show.
  bool is_unexplained(const Readings& now) const;
  void revise_guess(const Readings& now, int64_t allowance);

  int64_t in_use_ = 0;
  int64_t fixed_in_use_ = 0;
  Readings baseline_;
  Readings at_cycle_;  // As it began. It says nothing of what is allocated later, which may all be garbage.
  int64_t grown_between_cycles_ = 0;
  bool was_seen_to_grow_ = false;

  // An allocator that keeps what is freed does not grow again until that is used up. Where the frees are not seen
  // either, growth is a guess: so much for each object that may own memory.
  double guess_ = 0;
  int64_t size_at_guess_ = 0;
  int cycles_on_guess_ = 0;
  base::Nanos next_guess_ = 0;
  bool guess_is_cheap_ = false;
};

}  // namespace tern::gc
