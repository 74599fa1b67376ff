// What the scheduler gathers for profiles and traces. Not for users: see tern/profile.h.
#pragma once

#include <cstdint>
#include <string_view>

#include "tern/base/internal/os.h"
#include "tern/base/stack_table.h"

namespace tern::sched {

// A record's counters are the estimated number of waits, in parts of kCountsPerWait, and their nanoseconds.
struct WaitProfile {
  static constexpr int64_t kCountsPerWait = 1024;

  base::StackTable stacks;
  std::atomic<int64_t> rate{0};  // Zero is off.

  // Returns the old one.
  int64_t set_rate(int64_t value);
};

// Waits for channels and locks, by the waiter's stack. It keeps every wait of `rate` nanoseconds, and shorter ones in
// proportion.
extern constinit WaitProfile block_profile;
// Waits for locks, by the stack that unlocked. It keeps one in `rate`.
extern constinit WaitProfile mutex_profile;

// For a signal handler. False on a plain thread.
bool running_goroutine_name(std::string_view& name);

// Adds the goroutines that exist already to the event log. Call it from a plain thread.
void log_existing_goroutines();

}  // namespace tern::sched
