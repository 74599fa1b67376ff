#include "tern/gc/internal/pacer/malloc_growth.h"

#include <algorithm>

namespace tern::gc {
namespace {

// Allocation waits at this many allowances. The second is the room for the cycle that the first has started.
constexpr int64_t kOverdue = 2;
// Frees explain growth if they are this share of it. Rounding and fragments hide a third for some allocators.
constexpr int64_t kExplainedShare = 2;
// A trim looks at every free block, so it is worth its cost only after this share of the whole has been freed.
constexpr int64_t kTrimShare = 4;

// Cycles that rest on a guess are this many of their own CPU times apart, so a wrong one costs at most 5%.
constexpr int kGuessSpacing = 20;
// A guess holds allocation up only for cycles this cheap, for which that is a short wait.
constexpr base::Nanos kCheapCycle = base::kMillisecond;
// The guess loses this share with each cycle, so it is gone some hundred cycles after its cause.
constexpr double kGuessDecay = 1.0 / 16;
// It stays while memory is more than this share of an allowance above where it was. That shows it to be too low
// already, and is less than what would call for a cycle.
constexpr int64_t kGuessToleranceShare = 4;
// The rise may be live data instead, so it is accepted after this many cycles. If it is not, this is how slowly the
// size creeps up under an allocator that never gives memory back.
constexpr int kMaxCyclesOnGuess = 256;

}  // namespace

void MallocGrowth::start(const Readings& now) {
  baseline_ = at_cycle_ = now;
  in_use_ = now.malloc_bytes;
  fixed_in_use_ = now.fixed;
}

// An allocator reuses what was freed without its size showing it, so growth is also reckoned from what objects of each
// type have turned out to own.
int64_t MallocGrowth::seen_growth(const Readings& now) const {
  return std::max(now.malloc_bytes - baseline_.malloc_bytes,
                  (now.owned - baseline_.owned) - (now.freed - baseline_.freed));
}

Urgency MallocGrowth::review(const Readings& now, int64_t allowance) const {
  const int64_t seen = seen_growth(now);
  const double guessed = now.time >= next_guess_ ? guess_ * static_cast<double>(now.owners - baseline_.owners) : 0;
  const double allowances = guessed / static_cast<double>(allowance);
  if (seen / kOverdue >= allowance || (allowances >= kOverdue && guess_is_cheap_)) return Urgency::overdue;
  return seen >= allowance || allowances >= 1 ? Urgency::due : Urgency::none;
}

Urgency MallocGrowth::review_near_limit(const Readings& now, int64_t room, int64_t least_allowance) const {
  const int64_t grown = now.fixed - fixed_in_use_;
  // One share of the room that there was is left over, for what threads take between two readings.
  const int64_t allowance = std::max((room + grown) / (kOverdue + 1), least_allowance);
  return grown / kOverdue >= allowance ? Urgency::overdue : grown >= allowance ? Urgency::due : Urgency::none;
}

void MallocGrowth::begin_full_cycle(const Readings& now, int64_t allowance) {
  was_seen_to_grow_ = now.has_owners && now.malloc_bytes - baseline_.malloc_bytes >= allowance;
  grown_between_cycles_ = now.malloc_bytes - at_cycle_.malloc_bytes;
  at_cycle_ = now;
}

void MallocGrowth::end_full_cycle(base::Nanos time, base::Nanos cost) {
  next_guess_ = time + kGuessSpacing * cost;
  guess_is_cheap_ = cost <= kCheapCycle;
}

bool MallocGrowth::is_unexplained(const Readings& now) const {
  return was_seen_to_grow_ && now.malloc != Malloc::tern &&
         now.freed - at_cycle_.freed < (at_cycle_.malloc_bytes - baseline_.malloc_bytes) / kExplainedShare;
}

bool MallocGrowth::wants_trim(const Readings& now) const {
  // glibc reuses small blocks in the order in which another thread freed them, and that scatters them more with each
  // cycle, until programs run at a third of their speed. A trim merges them.
  return now.malloc == Malloc::glibc &&
         (is_unexplained(now) || now.freed - baseline_.freed >= at_cycle_.malloc_bytes / kTrimShare);
}

void MallocGrowth::revise_guess(const Readings& now, int64_t allowance) {
  if (now.malloc == Malloc::other && is_unexplained(now) && now.deaths != baseline_.deaths) {
    const int64_t owners = std::max<int64_t>(at_cycle_.owners - baseline_.owners, 1);
    guess_ = std::max(
        guess_, static_cast<double>(at_cycle_.malloc_bytes - baseline_.malloc_bytes) / static_cast<double>(owners));
    cycles_on_guess_ = kMaxCyclesOnGuess;
  } else if (now.malloc_bytes <= size_at_guess_ + allowance / kGuessToleranceShare) {
    guess_ = guess_ >= 1 ? guess_ * (1 - kGuessDecay) : 0;
  }
  if (++cycles_on_guess_ > kMaxCyclesOnGuess) {
    cycles_on_guess_ = 0;
    size_at_guess_ = now.malloc_bytes;
  }
}

void MallocGrowth::settle(const Readings& now, bool all_begun, int64_t allowance) {
  // An allocator's size includes what is free for reuse. So the estimate rises only by growth that destructors have not
  // undone, or each allowance would become part of the next.
  const int64_t kept = std::max<int64_t>(grown_between_cycles_ - (now.freed - baseline_.freed), 0);
  int64_t left = std::min({at_cycle_.malloc_bytes - (now.freed - at_cycle_.freed), now.malloc_bytes, in_use_ + kept});
  if (is_unexplained(now) && now.deaths != baseline_.deaths) {
    // The objects that were born since the cycle began may own as much as those before, and be garbage too.
    const int64_t owners = std::max<int64_t>(at_cycle_.owners - baseline_.owners, 1);
    const int64_t each = (at_cycle_.malloc_bytes - baseline_.malloc_bytes) / owners;
    left = std::min(left, now.malloc_bytes - each * std::min(now.owners - at_cycle_.owners, owners));
  }
  revise_guess(now, allowance);
  if (all_begun) in_use_ = std::max<int64_t>(guess_ == 0 ? left : std::min(left, in_use_), 0);
  // New garbage may have taken the place of the old already. If that counted, each cycle would start a step higher.
  fixed_in_use_ = std::min(now.fixed, at_cycle_.fixed - (now.freed - at_cycle_.freed));
  baseline_ = now;
  baseline_.owners = at_cycle_.owners;
  baseline_.owned = at_cycle_.owned;
}

}  // namespace tern::gc
