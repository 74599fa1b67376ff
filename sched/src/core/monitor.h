// The thread that watches the processors from outside, like Go's sysmon.
#pragma once

#include <atomic>
#include <cstdint>

#include "tern/base/internal/os.h"

namespace tern::sched {

// How long a goroutine may run while others wait. Half of Go's, since the monitor takes a round or two to notice.
inline constexpr base::Nanos kTimeSlice = 5 * base::kMillisecond;

enum class Vigilance : uint8_t {
  asleep,  // No processor is busy.
  normal,  // A round every millisecond or so.
  alert,   // Several rounds a millisecond.
};

// A futex.
extern std::atomic<uint32_t> monitor_vigilance;

void start_monitor();

inline void rouse_monitor(Vigilance at_least) {
  const auto wanted = static_cast<uint32_t>(at_least);
  if (monitor_vigilance.load() < wanted && monitor_vigilance.exchange(wanted) < wanted)
    base::futex_wake(monitor_vigilance);
}

// While one exists, a deadlock is fatal.
class DeadlockWatch {
 public:
  DeadlockWatch();
  ~DeadlockWatch();
  DeadlockWatch(const DeadlockWatch&) = delete;
  DeadlockWatch& operator=(const DeadlockWatch&) = delete;
};

// For the monitor, while no processor is busy. Returns when to call it again.
base::Nanos check_for_deadlock(base::Nanos now);

// For the monitor: has GOMAXPROCS follow the affinity mask and the CPU quota, unless it was set.
void update_max_procs();

}  // namespace tern::sched
