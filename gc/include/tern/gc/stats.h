// What the collector reports about itself. Every function may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace tern {

// Sizes are in bytes and durations in nanoseconds.
struct MemStats {
  uint64_t heap_alloc = 0;     // Managed objects: those that the last cycle kept, and all allocated since.
  uint64_t heap_live = 0;      // Managed objects that the last cycle marked.
  uint64_t next_gc = 0;        // The heap goal.
  uint64_t total_alloc = 0;    // Managed objects allocated since the start.
  uint64_t mallocs = 0;        // Their number. A thread counts a run of slots ahead, and reports in steps.
  uint64_t frees = 0;          // How many of them sweeping has freed.
  uint64_t heap_inuse = 0;     // Pages that hold managed objects.
  uint64_t heap_idle = 0;      // Free pages that are still resident.
  uint64_t heap_released = 0;  // Free pages that were given back to the OS.
  uint64_t malloc_bytes = 0;   // malloc's pages. Without tern::malloc: all anonymous memory outside Tern's heap.
  uint64_t stack_bytes = 0;    // Stack that the last full cycle scanned.
  uint64_t limit_used = 0;     // What counts against the memory limit.
  int64_t memory_limit = 0;    // The largest int64_t if there is none.
  int gc_percent = 0;          // -1 if off.
  uint64_t num_gc = 0;
  uint64_t num_forced_gc = 0;
  uint64_t num_minor_gc = 0;
  uint64_t destructors_run = 0;
  uint64_t destructors_pending = 0;
  int64_t last_gc_unix = 0;  // When the last cycle ended.
  int64_t pause_total = 0;
  int64_t gc_cpu_total = 0;  // Pauses, assists and background marking, without idle marking.
  int64_t gc_idle_cpu_total = 0;
  int64_t gc_assist_cpu_total = 0;
};

// Takes a few microseconds, and stops nothing.
MemStats mem_stats();

enum class Trigger : uint8_t {
  heap,           // The heap neared GOGC's goal.
  memory_limit,   // The heap neared the goal that the memory limit set.
  malloc_growth,  // Unmanaged memory grew, and destructors may free some.
  follow_up,      // Only in what Tern 0.1 recorded.
  periodic,       // Two minutes passed without a full cycle.
  forced,         // collect() or free_os_memory().
  out_of_memory,  // An allocation failed.
};

const char* trigger_name(Trigger trigger);

// One collection cycle: every field of the gctrace line, in bytes and nanoseconds.
struct CycleRecord {
  uint64_t number = 0;  // From 1.
  Trigger trigger = Trigger::heap;
  bool minor = false;  // Traced only objects allocated since the cycle before.
  int64_t start = 0;   // Since the runtime started.
  int64_t start_unix = 0;
  double gc_cpu_fraction = 0;  // Since the runtime started, of GOMAXPROCS.
  // The world does not stop. A pause is the longest time that any one thread stood still.
  int64_t start_pause = 0;
  int64_t mark_time = 0;
  int64_t end_pause = 0;
  int64_t start_pause_cpu = 0;
  int64_t assist_cpu = 0;
  int64_t background_cpu = 0;
  int64_t idle_cpu = 0;
  int64_t end_pause_cpu = 0;
  uint64_t heap_start = 0;
  uint64_t heap_end = 0;
  uint64_t heap_marked = 0;
  uint64_t heap_goal = 0;     // Of this cycle.
  uint64_t stack_bytes = 0;   // Scanned.
  uint64_t global_bytes = 0;  // Unmanaged memory scanned for Ptrs.
  int procs = 0;
  // These two are not in the line.
  uint64_t heap_scanned = 0;
  uint64_t heap_dying = 0;  // Unreachable, but kept for destructors.
};

// Go's gctrace line for the cycle, without a newline.
std::string gctrace_line(const CycleRecord& cycle);

// The runtime keeps this many of the latest cycles, and never waits for a reader.
inline constexpr size_t kCycleHistory = 4096;

// Copies the oldest kept cycles whose number is above `after`, and returns how many. If the first one is not
// `after + 1`, those between were overwritten.
size_t read_cycles(uint64_t after, std::span<CycleRecord> out);

// Blocks the calling thread until a cycle above `after` has ended or `timeout` nanoseconds have passed, and returns
// whether one has. In a goroutine, wrap it in blocking().
bool wait_for_cycle(uint64_t after, int64_t timeout);

}  // namespace tern
