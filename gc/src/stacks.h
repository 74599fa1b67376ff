// Stacks as roots: those of threads, and those of parked goroutines. StackRoot says why a round misses none.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "function_ref.h"
#include "mutator.h"
#include "tern/gc/host.h"

namespace tern::gc {

class Stacks {
 public:
  // Calls `visit` with each piece of memory that holds the registers and live frames of a thread that stands still.
  static void for_each_thread_range(base::Thread& thread, const base::Snapshot& snapshot,
                                    FunctionRef<void(std::span<const std::byte>)> visit);

  // Before a round's handshake. `rescan_all` is for the first round of a full cycle.
  static void begin_round(bool first, bool rescan_all);

  // A round's handshake action.
  static void scan_thread(base::Thread& thread, const base::Snapshot& snapshot);

  // After the first round's handshake: Job::stacks.
  static void scan_some_parked(Marker& marker, size_t first);
  // After a closing round's handshake.
  static void rescan_parked(ShadeBuffer& buffer);

  // The barrier's part, for a slot on another goroutine's stack. False if it is on none.
  static bool note_write(const base::Thread& writer, const void* slot);

  // With the world stopped: each bound stack, and whether it has stood still since this cycle could have scanned it.
  static void for_each_parked(FunctionRef<void(std::span<const std::byte>, bool settled)> visit);

  // Where the running goroutine, if it runs destructors, counts what they free.
  static DestructorTally*& tally_of(StackRoot& root) { return root.tally_; }

 private:
  friend class StackRoot;

  static const std::byte* sp_of(const StackRoot& root);
  template <typename Visit>
  static void for_each_range(const StackRoot& root, Visit visit);
  static bool is_due(const StackRoot& root);
};

}  // namespace tern::gc
