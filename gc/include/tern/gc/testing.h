// For tests of the collector, and of code that must be right whenever it runs. Not for production.
#pragma once

#include <cstdint>

namespace tern::gc::testing {

// Named places in a cycle, in order.
enum class Checkpoint : uint8_t {
  threads_scanned,    // The barrier is on and each thread's stack has been scanned once. Nothing is traced yet.
  suspects_recorded,  // Only in a cycle that unwinds: what only unmanaged blocks lead to is known.
  relaxed,    // Only in a cycle that began with a relaxed barrier: no marker has work, and that is about to end.
  drained,    // No marker has work. Reached before every closing round.
  closing,    // A closing round has scanned every stack, and has yet to decide.
  finishing,  // Marks are final. Weak references are not cleared yet.
  sweeping,   // The cycle has ended. Nothing has been swept, unless by an allocation.
};

// `hook` runs on the collector's thread at each checkpoint, and halts the cycle for as long as it takes. It must not
// touch a Ptr. Null removes it.
void set_checkpoint_hook(void (*hook)(Checkpoint));

// Like collect(), but traces only what was allocated since the last cycle.
void collect_minor();

// Has every cycle look for garbage behind unmanaged blocks, whether or not that pays.
void always_unwind(bool always);

// Has every cycle that does not unwind begin with a relaxed barrier, as long ones do.
void always_relax(bool always);

// Breaks the barrier on purpose, to prove that a test would notice.
void disable_shading(bool disabled);

// Whether `address` is in a slot that is allocated, and in one that the current or last cycle marked.
bool is_allocated(const void* address);
bool is_marked(const void* address);

}  // namespace tern::gc::testing
