#include <algorithm>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"
#include "tern/sched/internal/wait_queue.h"

namespace tern::sched {

void SpinLock::lock_slow() {
  // Staying away for a while lets the holder go on with the cache line, which gets more done than taking turns would.
  constexpr int kFirstPause = 16, kLongestPause = 256, kSpins = 8, kYields = 16;
  constexpr base::Nanos kNap = 50 * base::kMicrosecond;
  for (int round = 0;; ++round) {
    if (round < kSpins) {
      for (int i = std::min(kFirstPause << round, kLongestPause); i > 0; --i) base::cpu_relax();
    } else if (round < kSpins + kYields) {
      base::yield_cpu();
    } else {
      base::nap_until(base::now() + kNap);  // The holder has lost its CPU.
    }
    if (!held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire)) return;
  }
}

}  // namespace tern::sched
