// The runs that one thread allocates managed objects from.
//
// A kind's runs start at one slot and grow as they are used. Until the thread has used half a span's worth, the span
// goes back to its shelf as soon as the run is cut. So what a thread holds is never much more than it has allocated.
//
// A refill links free slots into a run, zeroes them, and marks them all allocated (or fresh, while a cycle runs). The
// inline path then only moves a pointer, so no handshake can come between an object's colour and its allocation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "tern/base/internal/thread.h"
#include "tern/heap/lane.h"
#include "tern/heap/sampling.h"

namespace tern::heap {

// Bytes handed out in runs, less what came back unused.
struct Allocated {
  int64_t white = 0;
  int64_t black = 0;
  int64_t owned = 0;  // Unmanaged memory that those objects are expected to own (Lane::owned_bytes).
  int64_t objects = 0;
  int64_t owners = 0;  // Those of them that may own some.

  int64_t managed() const { return white + black; }
};

// What all threads have reported since the start.
Allocated total_allocated();

// Used by its thread in a RuntimeScope, or by a handshake with that thread.
class ThreadCache {
 public:
  static constexpr size_t kEntrySize = 32;

  static ThreadCache& of(base::Thread& thread) { return thread.cache != nullptr ? *thread.cache : create(thread); }

  // A slot of a small kind. If it is `alone`, the inline path will not give out the next. Null if memory has run out.
  std::byte* allocate_small(Lane& lane, bool alone = false);

  // An object of `size` bytes in a span of its own, zeroed if `zero`. Handshakes go on while it is being zeroed, so
  // the cache may be retired during the call. Null if memory has run out.
  std::byte* allocate_large(base::Thread& thread, Lane& lane, size_t size, bool zero);

  // The most objects that the lane's next run may have, and making that one.
  size_t next_run_length(const Lane& lane);
  void shorten_run(const Lane& lane) { entry_of(lane.id()).appetite = 0; }

  // Gives every span and unused slot back. If the thread was `interrupted`, it may be in the middle of taking a slot.
  void retire(bool interrupted);

  const Allocated& unreported() const { return unreported_; }
  // Adds this thread's count to the total, and returns it.
  Allocated report();

  // Whether the heap profile wants the object that was just allocated. Ask after each.
  bool take_sample() { return std::exchange(sampled_, false); }

  // Whether it has allocated since it was last retired.
  bool is_active() const { return active_ != LaneId::none; }

  // Whether each run is allocated slots of a span of its lane's shelf, and retiring would find every span.
  bool is_valid();

 private:
  struct Entry {
    base::BumpRange run;
    Span* span;               // Of the run.
    uint16_t next_slot;       // Where the run ends.
    uint16_t appetite;        // The slots that it has lately used.
    LaneId next_active;       // Lanes with a run form a list.
    uint16_t unsampled : 12;  // Slots of a retired run that were passed over for sampling, and never used.
    bool holds_span : 1;
    bool listed : 1;
    bool sample_next : 1;  // The run was cut short, just before a slot that is to be sampled.
    bool black : 1;
  };
  static_assert(sizeof(Entry) == kEntrySize);

  static ThreadCache& create(base::Thread& thread);
  Entry& entry_of(LaneId lane) { return reinterpret_cast<Entry*>(table_)[static_cast<size_t>(lane)]; }
  static bool is_valid_entry(const Entry& entry, const Lane& lane);
  bool take_span(Entry& entry, const Lane& lane);
  static void put_span(Entry& entry, const Lane& lane);
  bool next_run(Entry& entry, Lane& lane, bool alone);
  size_t cut_at_sample(Entry& entry, size_t slots, size_t slot_size);
  void count(const Lane& lane, bool black, int64_t slots, size_t slot_size);

  Allocated unreported_;
  size_t until_sample_ = sample_distance();
  uint32_t rate_changes_ = sample_rate_changes;
  bool sampled_ = false;
  LaneId active_ = LaneId::none;
  // Raw, so that construction leaves the unused part unmapped.
  alignas(base::kCacheLine) std::byte table_[base::kLaneTableSize];
};

}  // namespace tern::heap
