// What the pacer is told. Sizes are in bytes, and "work" is bytes scanned. Not for users.
#pragma once

#include <cstdint>

#include "tern/base/nanos.h"
#include "tern/base/settings.h"

namespace tern::gc {

struct PacerSettings {
  int gc_percent = 100;
  int64_t memory_limit = base::kNoLimit;
  bool generations = true;
};

// Whose malloc the process has. Only Tern's tells of every free.
enum class Malloc : uint8_t { tern, glibc, other };

// The process at one moment.
struct Readings {
  base::Nanos time = 0;
  int64_t heap = 0;           // Managed objects: what the last cycle kept, and all allocated since.
  int64_t managed_pages = 0;  // That they lie in.
  int64_t fixed = 0;          // The rest of what counts against the limit, but for free pages: collecting reuses none.

  Malloc malloc = Malloc::tern;
  int64_t malloc_bytes = 0;  // Its pages. For another than Tern's, all anonymous memory outside the heap.
  bool has_owners = false;   // Some type's objects may own unmanaged memory.
  // Since the start.
  int64_t owners = 0;  // Such objects that were allocated.
  int64_t owned = 0;   // What they are expected to own, going by others of their types.
  int64_t deaths = 0;  // Destructors that have run.
  int64_t freed = 0;   // What dead ones were seen to free.

  int64_t graph_room = 0;  // Dead objects that the graph which orders destructors has memory for, as a part of `fixed`.
};

struct CycleResult {
  bool minor = false;
  bool forced = false;
  int64_t heap_start = 0;
  int64_t allocated_during = 0;
  int64_t marked = 0;  // All marked objects, those of earlier cycles and those allocated during this one included.
  int64_t dying = 0;   // Unreachable, but kept for destructors.
  bool unwinds = false;
  int64_t suspects = 0;  // Of `marked`: only unmanaged blocks lead to them.
  int64_t backlog = 0;   // Of `marked`: dead since an earlier cycle, with destructors that are still due.
  int64_t heap_work = 0;
  int64_t root_work = 0;
  int64_t unmanaged_work = 0;  // Of `root_work`: words outside the stacks.
  base::Nanos duration = 0;
  base::Nanos assist_time = 0;
  base::Nanos background_time = 0;
  base::Nanos idle_time = 0;
  base::Nanos handshake_time = 0;  // With thousands of waiting threads, most of what a full cycle costs.
  base::Nanos parked_time = 0;     // Likewise with parked goroutines. It is part of the first three.
  int procs = 1;

  base::Nanos cost() const { return assist_time + background_time + idle_time + handshake_time; }
  base::Nanos stack_cost() const { return handshake_time + parked_time; }
};

// What a cycle's destructors did to the garbage behind unmanaged blocks.
struct Unwound {
  int64_t bytes = 0;         // Suspects that they showed to be dead, less dying objects that stay marked.
  int64_t roots_freed = 0;   // Ptrs in the blocks that they freed.
  int64_t roots_missed = 0;  // Those of them that led to no suspect.
  bool complete = true;      // They were not cut short by the next cycle.
  bool all_begun = true;     // None is still due.
};

// Where the CPU went during a few milliseconds.
struct CpuUse {
  base::Nanos elapsed = 0;
  base::Nanos collector = 0;  // Without idle marking.
  base::Nanos idle_marking = 0;
  base::Nanos program = 0;
  int waiting_threads = 0;  // For a cycle, in an allocation.
  int procs = 1;
  double quota = 0;  // The container's, in CPUs, if it has one.
};

}  // namespace tern::gc
