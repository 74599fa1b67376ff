// How the heap profiler and the agent reach Tern's malloc, which may be in another shared object than they are.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tern/heap/page_heap.h"

namespace tern::heap {

// Each thread counts down the bytes that it is asked for, and samples the block that takes the count below zero.
// malloc holds no lock during these calls, and none of them changes errno.
struct MallocSampler {
  // Where the count starts: for a new thread, and after each sample.
  int32_t (*distance)() noexcept;
  // `charged` is what the block took off the count. Returns a ticket, or zero if the block is not to be followed.
  // It may call malloc, and those blocks must not be sampled.
  uint64_t (*allocated)(size_t charged, size_t block_size) noexcept;
  // Once for each ticket, from any thread.
  void (*freed)(uint64_t ticket) noexcept;
  // A thread that finds this changed starts its count again.
  const std::atomic<uint32_t>& rate_changes;
};

struct MallocLink {
  std::atomic<const MallocSampler*> sampler{nullptr};  // Never null again, once set.
  PageStats (*page_stats)() = nullptr;
  const Arena* arena = &heap::arena;
  // Visits the free blocks that threads keep. It takes no lock, so it is for a copy of the process, where nothing runs.
  void (*for_each_cached)(void (*visit)(const void* block, void* argument), void* argument) = nullptr;
};

}  // namespace tern::heap

// Defined by tern::malloc, and exported by libtern_malloc.so.
extern "C" [[gnu::visibility("default")]] tern::heap::MallocLink tern_malloc_link;
