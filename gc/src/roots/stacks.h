// Stacks as roots: those of threads, and those of parked goroutines. StackRoot says why a round misses none.
//
// A stack's live frames usually lie above its stack pointer. But a fiber or a signal handler may be running on other
// memory, or on a local array with the frames that it suspended below. Only a walk that arrives at the stack's first
// frame proves that this is not so. Without that proof the stack is scanned as deep as a Ptr was ever stored in it,
// which the barrier keeps track of. On other memory, Ptrs are roots as they are anywhere else.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mark/mutator.h"
#include "roots/conservative.h"
#include "roots/function_ref.h"
#include "tern/base/handshake.h"
#include "tern/gc/internal/host.h"

namespace tern::gc {

// Calls `visit(value)` for what the words of a stack lead to. A closure that may be running counts as part of the
// stack, since it assigns to its raw captures without a barrier.
template <typename Visit>
TERN_INLINE void visit_frames(std::span<const std::byte> frames, Visit&& visit) {
  visit_pointers(frames, [&](const void* /*word*/, const void* value) {
    visit(value);
    if ((heap::page_entry(heap::arena.offset_of(value) >> heap::kPageShift).flags & heap::kClosures) == 0) return;
    const heap::Slot slot = heap::find_slot(value);
    if (!slot || base::load_relaxed(*slot.mark) == heap::kFree) return;
    visit_pointers({slot.start, slot.size()}, [&](const void* /*word*/, const void* held) { visit(held); });
  });
}

class Stacks {
 public:
  // Calls `visit` with each piece of memory that holds the registers and live frames of a thread that stands still.
  static void for_each_thread_range(base::Thread& thread, const base::Snapshot& snapshot,
                                    FunctionRef<void(std::span<const std::byte>)> visit);

  // Returns the options for the round's handshake. `rescan_all` is for the first round of a full cycle.
  [[nodiscard]] static base::HandshakeOptions begin_round(bool first, bool rescan_all);

  // For the handshake that ends a cycle. A thread that has stood still through a whole one has no cache, and leads only
  // to old objects. So until it wakes, only the first round of a full cycle asks it.
  static void set_aside(base::Thread& thread, bool is_set_aside);

  // A round's handshake action. ShadeBuffer::flush_left_blocks must follow the handshake.
  static void scan_thread(base::Thread& thread, const base::Snapshot& snapshot);

  // After the first round's handshake: Job::stacks.
  static void scan_some_parked(Marker& marker, size_t first);
  // After a closing round's handshake.
  static void rescan_parked(ShadeBuffer& buffer);

  // The barrier's part, for a slot on the thread's own stack.
  static void note_own_write(base::Thread& thread, const void* slot);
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
