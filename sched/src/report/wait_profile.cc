// The block and mutex profiles.
#include <algorithm>

#include "core/caller.h"
#include "report/observe.h"
#include "tern/sched/internal/profiling.h"

namespace tern::sched {

constinit WaitProfile block_profile;
constinit WaitProfile mutex_profile;
constinit std::atomic<int> wait_profiles_on{0};

namespace {

// Keeps the wait with probability `chance` in `out_of`, and scales it to match.
void sample_wait(WaitProfile& profile, base::Nanos length, int64_t chance, int64_t out_of) {
  chance = std::clamp<int64_t>(chance, 1, out_of);
  if (thread_state()->random == 0) thread_state()->random = base::random_seed();
  if (random_below(static_cast<uint32_t>(out_of)) >= chance) return;
  base::StackRecord& record = profile.stacks.intern_caller();
  record.counters[0] += WaitProfile::kCountsPerWait * out_of / chance;
  record.counters[1] += static_cast<int64_t>(static_cast<__int128_t>(length) * out_of / chance);
}

}  // namespace

int64_t WaitProfile::set_rate(int64_t value) {
  value = std::clamp<int64_t>(value, 0, UINT32_MAX);
  const int64_t old = rate.exchange(value);
  wait_profiles_on += static_cast<int>(value != 0) - static_cast<int>(old != 0);
  return old;
}

void WaitTimer::start(WaitReason reason) {
  if (reason == WaitReason::sleep || reason == WaitReason::io) return;
  const bool is_lock =
      reason == WaitReason::mutex || reason == WaitReason::rw_mutex_lock || reason == WaitReason::rw_mutex_shared;
  stage_ = is_lock ? Stage::waiting_for_lock : Stage::waiting;
  time_ = base::now();
}

void WaitTimer::stop() {
  time_ = base::now() - time_;
  const int64_t rate = mutex_profile.rate;
  if (stage_ == Stage::waiting_for_lock && rate != 0) sample_wait(mutex_profile, time_, 1, rate);
  stage_ = Stage::woken;
}

void WaitTimer::report() {
  const base::Nanos length = stage_ == Stage::woken ? time_ : base::now() - time_;
  if (const int64_t rate = block_profile.rate; rate != 0) sample_wait(block_profile, length, length, rate);
}

}  // namespace tern::sched
