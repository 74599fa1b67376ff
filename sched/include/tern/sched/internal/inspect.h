// The scheduler as reports, the agent and tests see it. Not for users.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tern::sched {

enum class GoroutineState : uint8_t { dead, runnable, running, waiting, syscall };

enum class WaitReason : uint8_t {
  none,
  sleep,
  io,
  chan_receive,
  chan_receive_nil,
  chan_send,
  chan_send_nil,
  select,
  select_no_cases,
  mutex,
  rw_mutex_lock,
  rw_mutex_shared,
  cond,
  wait_group,
  semaphore,
};

struct GoroutineInfo {
  uint64_t id;
  uint64_t parent_id;    // Zero if a plain thread or the runtime started it.
  uintptr_t spawn_site;  // An address inside the call of go().
  std::string_view name;
  GoroutineState state;
  WaitReason wait_reason;
  const void* wait_object;  // The channel, lock or descriptor. For a select, its std::span<Operation>.
  int64_t waited;           // In nanoseconds, and up to a few seconds short. Zero if it is pinned.
  bool pinned;
  bool is_runtime;
  size_t stack_size;
  // Innermost first, for base::symbolize. Of a deeper stack, the first and last kMaxFrames / 2. Only the closure's
  // entry if it has not started, and empty if its thread did not stop in time.
  std::span<const uintptr_t> frames;
  size_t elided_frames;
  std::string_view labels{};  // For decode_labels. Only for_each_goroutine gives them.

  static constexpr size_t kMaxFrames = 100;  // As in Go's tracebacks.

  // Go's word for the state, such as "chan receive".
  const char* status() const;
};

// Visits every goroutine while the others run, so one that starts or ends meanwhile may be missed. Call it from a plain
// thread.
void for_each_goroutine(void (*visit)(const GoroutineInfo& goroutine, void* argument), void* argument);

struct SchedulerStats {
  size_t goroutines;  // As num_goroutines().
  uint64_t goroutines_created;
  size_t runnable;  // In run queues, or waiting for a processor on their own threads.
  int max_procs;
  int busy_procs;
  int threads;  // That run goroutines.
  int idle_threads;
  int spinning_threads;
  size_t stacks;  // In use or cached.
  uint64_t switches;
  uint64_t handoffs;  // Processors that left a goroutine which blocked its thread or ran too long.
};

// Cheap, and does not start the scheduler.
SchedulerStats scheduler_stats();

// For stress tests: reorders run queues, moves goroutines and forces yields at random. Zero turns it off.
void randomize_scheduling(uint64_t seed);

}  // namespace tern::sched
