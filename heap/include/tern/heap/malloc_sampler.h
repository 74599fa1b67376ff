// How a heap profile samples malloc's blocks, at no cost to the inline paths.
//
// Each thread counts down the bytes that it draws from the shared heap: a large block, or a refill of its cache. The
// call that ends the count gets a span to itself, so its free takes the slow path too. Samples thus show where memory
// is held and where it grows, but not a block that is freed and reused within a thread's cache.
#pragma once

#include <atomic>
#include <cstddef>

namespace tern::heap {

// Both run on the program's thread, with no lock held. They may allocate, and what they allocate is not sampled.
struct MallocSampler {
  // `block` of `size` bytes stands for `weight` bytes. Returns how many bytes to count before the thread's next sample.
  size_t (*allocated)(void* block, size_t size, size_t weight) noexcept;
  // Only for sampled blocks, and before their memory can be used again.
  void (*freed)(void* block) noexcept;
};

// May be set or cleared at any time. The sampler must never be destroyed.
inline std::atomic<const MallocSampler*> malloc_sampler{nullptr};

}  // namespace tern::heap
