// What the scheduler gathers for profiles and traces. Not for users: see tern/profile.h.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tern/base/internal/os.h"
#include "tern/base/stack_table.h"
#include "tern/sched/labels.h"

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

// The most that a goroutine's labels take as one text.
inline constexpr size_t kMaxLabelText = base::StackRecord::kMaxLabel;
// For a signal handler. Copies the text of the running goroutine's labels, or the plain thread's.
std::string_view running_labels(std::span<char> buffer);
// The result points into `text`.
std::vector<Labels::Label> decode_labels(std::string_view text);

// Adds the goroutines that exist already to the event log. Call it from a plain thread.
void log_existing_goroutines();

}  // namespace tern::sched
