// The collector's thread. It runs the cycles, and between them tends destructors, the limit and idle pages.
#pragma once

#include <cstdint>

namespace tern::gc {

// Starts the thread if need be, and has it look at the governor's request. Ends a forked child, which has no collector.
void wake_collector();
void start_collector();
void refuse_in_forked_child();
// Dead frames below the caller would otherwise show through the unwritten parts of the frames that wait.
void clear_dead_frames();

enum class Forced : uint8_t {
  full,
  minor,
  out_of_memory,  // Full, for an allocation, which may not switch goroutines.
};

// Returns once a cycle that began after the call has been swept and its destructors have run. Not in a RuntimeScope.
void collect_and_wait(Forced kind);

// Runs the callback of on_memory_pressure, on a goroutine of its own.
void report_memory_pressure();

}  // namespace tern::gc
