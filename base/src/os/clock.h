// Time as the kernel spells it.
#pragma once

#include <ctime>

#include "tern/base/internal/os.h"

namespace tern::base {

constexpr timespec to_timespec(Nanos time) { return {.tv_sec = time / kSecond, .tv_nsec = time % kSecond}; }

// Zero if there is no such clock.
Nanos read_clock(clockid_t clock);

// Counts a thread's CPU time.
constexpr clockid_t cpu_clock_of(int os_id) {
  // The kernel's name for the clock, which pthread_getcpuclockid also gives, but that needs the thread to be alive.
  constexpr unsigned kPerThreadSchedulerClock = 6;
  return static_cast<clockid_t>((~static_cast<unsigned>(os_id) << 3) | kPerThreadSchedulerClock);
}

}  // namespace tern::base
