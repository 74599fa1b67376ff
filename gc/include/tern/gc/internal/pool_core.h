// The untyped part of Pool. Not for users.
//
// A pool's items are in two generations. As a cycle starts, the collector drops the victim generation and makes the
// current one the victim. A generation has a shard for each thread, with one slot and a stack.
//
// Anyone may take from a stack, under a lock that nobody waits for. Only its thread fills a slot, and while the
// generation is current only that thread empties it, with a plain load and store. Once it is the victim, others may
// take the item too, by an exchange. No item is given out twice, because:
//
//     owner                                collector                    thief
//     load slot; store null                current = null
//     keep the item only if the            fence on every thread
//       generation is still current        victim = the generation      load victim; exchange slot
//
// An owner that still saw the generation as current made its store before the fence, so a thief finds null.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tern/base/internal/thread.h"
#include "tern/gc/vector.h"

namespace tern::gc {

// An AtomicPtr whose loads make no Ptr, and which the collector's thread may write. Whoever loads one must be a thread
// whose registers are scanned, or be in a RegisterScope.
template <typename T>
struct PoolLink {
  TERN_INLINE T* load() const { return address.load(std::memory_order_acquire); }
  TERN_INLINE void store(T* value) {
    address.store(value, std::memory_order_release);
    write_barrier(this, value);
  }

  std::atomic<T*> address{nullptr};
};

struct alignas(base::kCacheLine) PoolShard {
  PoolLink<void> slot;
  std::atomic<bool> locked{false};
  std::atomic<bool> stocked{false};  // Whether the stack has items. Lets thieves pass without writing.
  Vector<Ptr<void>> stack;
};

// Its shards follow it in memory.
struct alignas(base::kCacheLine) PoolGeneration {
  PoolShard* shards() { return reinterpret_cast<PoolShard*>(this + 1); }

  uint32_t shard_count = 0;
  std::atomic<uint32_t> slots_robbed{0};
  Ptr<PoolGeneration> smaller;  // What this one replaced, when a thread with a higher index came.
};

// Managed, so that the collector can reach it wherever the Pool is, and after that has gone. The alignment keeps both
// generations on one card: a word that moves between them needs no barrier.
struct alignas(16) PoolState {
  PoolLink<PoolGeneration> current;
  PoolLink<PoolGeneration> victim;
  PoolGeneration* retiring = nullptr;  // On its way from one to the other, while nothing marks.
  Ptr<PoolState> next[2];              // In the lists of pools to age.
};

class PoolCore {
 public:
  // Null if the calling thread's slot is empty. Keep the result in a Ptr.
  TERN_INLINE void* take_own() {
    PoolState* const state = state_.load();
    PoolGeneration* generation = nullptr;
    PoolLink<void>* const slot = find_own_slot(state, generation);
    if (slot == nullptr) [[unlikely]] {
      return nullptr;
    }
    void* const item = slot->load();
    slot->address.store(nullptr, std::memory_order_relaxed);
    base::compiler_fence();
    return state->current.load() == generation ? item : nullptr;
  }
  Ptr<void> take_slow();

  TERN_INLINE void put(void* item) {
    PoolGeneration* generation = nullptr;
    PoolLink<void>* const slot = find_own_slot(state_.load(), generation);
    if (slot == nullptr || slot->load() != nullptr) [[unlikely]] {
      return put_slow(item);
    }
    slot->store(item);
  }

 private:
  // Null unless the thread has a shard in the current generation, and is attached and outside blocking().
  TERN_INLINE static PoolLink<void>* find_own_slot(PoolState* state, PoolGeneration*& generation) {
    if (state == nullptr || base::fast_paths().load<size_t, offsetof(base::FastPaths, stack_size)>() == 0)
        [[unlikely]] {
      return nullptr;
    }
    generation = state->current.load();
    const uint32_t index = base::Thread::current()->index();
    if (generation == nullptr || index >= generation->shard_count) [[unlikely]] {
      return nullptr;
    }
    return &generation->shards()[index].slot;
  }

  void put_slow(void* item);
  Ptr<PoolGeneration> generation_for(uint32_t index);

  PoolLink<PoolState> state_;
};

}  // namespace tern::gc
