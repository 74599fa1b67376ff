// What the collector keeps for each attached thread.
#pragma once

#include <cstdint>

#include "mark/marker.h"
#include "mark/phase.h"
#include "tern/base/internal/thread.h"

namespace tern::gc {

// Queues unmarked objects for the markers. It never marks one itself: with the mark set and the object not yet in a
// queue, a round could find nothing new and end marking before the object's children were seen.
class ShadeBuffer {
 public:
  // In a RuntimeScope, while marking.
  TERN_INLINE void shade(const void* address) {
    if (needs_marking(address)) push(address);
  }

  // These two do not look at marks, and do not veto. So a flush must follow before a closing round can succeed.
  TERN_INLINE void queue(const void* address) {
    if (block_ == nullptr || block_->count == WorkBlock::kCapacity) [[unlikely]] {
      make_room();
    }
    block_->items[block_->count++] = reinterpret_cast<Work>(address);
  }
  // Of at most a card's size.
  void queue_words(base::Piece words);

  // Hands what is still unmarked to the markers.
  void flush();

  // Like queue(), for a handshake's action. The thread stands still meanwhile, so it leaves full blocks unread, and the
  // collector looks at their marks once the handshake has returned.
  TERN_INLINE void queue_for_collector(const void* address) {
    if (block_ != nullptr && block_->count == WorkBlock::kCapacity) [[unlikely]] {
      leave_for_collector();
    }
    queue(address);
  }
  static void flush_left_blocks();

 private:
  void leave_for_collector();
  void push(const void* address);
  void drop_marked();
  void make_room();

  WorkBlock* block_ = nullptr;
};

// Used by its thread in a RuntimeScope, or by a handshake with that thread.
struct Mutator {
  static Mutator& of(base::Thread& thread) { return thread.mutator != nullptr ? *thread.mutator : create(thread); }

  ShadeBuffer shaded;
  uint64_t counted_in_cycle = 0;
  int64_t unpaid_bytes = 0;      // Reported, but not yet put to the pacer.
  size_t large_block_bytes = 0;  // From malloc, since those last ended its runs.
  // Objects that it made while destructors were blocked, and how many more unlocks may show that it was in their way.
  uint64_t unpaced_objects = 0;
  int unlocks_to_try = 0;

 private:
  static Mutator& create(base::Thread& thread);
};

}  // namespace tern::gc
