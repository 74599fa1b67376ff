// Goroutine stacks: a pool for each size, and who may touch a stack when.
//
// A thread claims a stack before it runs on it. The monitor, to give back pages, and a reporter, to unwind, hold it.
// Switches are frequent and holds are rare, so only the holder pays for a fence:
//
//     thread                       holder
//     use = running                holds += 1
//     (compiler fence)             fence on all threads
//     holds? then back off         use == running? then leave it alone
//
// Leaving a stack releases `use`, which publishes its context and frames to whoever acquires that next.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/records.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/thread.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/internal/host.h"

namespace tern::sched {

struct Goroutine;
struct Worker;

// A switch uses only the first cache line's worth, and those of two records never share a cache line.
struct alignas(base::kCacheLine / 2) Stack {
  // Room for a frame of a library that was built without -fstack-clash-protection.
  static constexpr size_t kGuardSize = size_t{16} << 10;
  static_assert(kGuardSize % base::kOsPageSize == 0);
  // After this many passes of the trimmer without running, it counts as idle.
  static constexpr uint8_t kIdlePasses = 1;

  // A hold that only wake_stack() ends, so that a switch needs no test of its own for it.
  static constexpr uint8_t kDormant = 128;

  enum class Use : uint8_t {
    parked,  // Or free. No thread is on it.
    running,
    resting,  // A thread is on it, but leaves the frames from `resting_context` up alone.
  };

  explicit Stack(base::StackBounds usable) : bounds(usable) {}

  // Fails while the last thread has yet to leave the stack, or someone holds it.
  bool try_claim() { return use.load(std::memory_order_acquire) == Use::parked && try_run(Use::parked); }

  bool try_run(Use before) {
    use.store(Use::running, std::memory_order_relaxed);
    base::compiler_fence();
    if (holds.load(std::memory_order_acquire) != 0) [[unlikely]] {
      use.store(before, std::memory_order_release);
      return false;
    }
    idle_passes.store(0, std::memory_order_relaxed);
    return true;
  }

  // How long it has been parked, less a second or so. It costs a switch nothing, since the trimmer notes the time.
  base::Nanos time_parked() const {
    return idle_passes.load(std::memory_order_acquire) > kIdlePasses ? base::now() - idle_since : 0;
  }

  base::StackBounds mapping() const {
    return {bounds.low - kGuardSize, base::align_up(bounds.high, gc::StackRoot::kAlignment)};
  }

  std::byte* context = nullptr;  // Null while it is free.
  base::StackBounds bounds;      // Without the guard.
  gc::StackRoot* root = nullptr;
  std::atomic<Goroutine*> goroutine{nullptr};
  std::atomic<Use> use{Use::running};
  std::atomic<uint8_t> holds{0};
  std::atomic<uint8_t> idle_passes{0};  // Of the trimmer, since it last ran.
  uint8_t size_class = 0;
  bool guarded = false;
  Stack* next = nullptr;
  union {
    Stack* next_chain = nullptr;  // While it is free.
    Worker* pinned_to;            // While its goroutine is pinned.
  };

  std::byte* resting_context = nullptr;
  std::atomic<base::Nanos> idle_since{0};
  base::SanitizerFiber fiber;
};

static_assert(sizeof(Stack) == 96);

using StackTable = RecordTable<Stack, 4096, 16384>;
extern constinit StackTable all_stacks;

// Class 0 is TERN_STACK. The others are powers of two.
inline constexpr uint8_t kDefaultStackClass = 0;
// For `usable_size`, where zero is the default, and `extra` bytes more. Throws std::invalid_argument if there is none.
uint8_t stack_class_for(size_t usable_size, size_t extra);
size_t stack_class_size(uint8_t size_class);

// Of the default class. Few, since each has pages that are resident.
using StackCache = FreeList<Stack, 16>;

// In a RuntimeScope. Running out of address space is fatal. A thread without a processor frees with a null cache.
Stack& allocate_stack(StackCache& cache, uint8_t size_class);
void free_stack(StackCache* cache, Stack& stack);

// For a stack without a guard: whether something has been written just past its end.
bool has_overflowed(const Stack& stack);

// Whether the stack at `index` of all_stacks ends where the next one begins.
bool lies_below_next(size_t index);

// Gives back all that free neighbours in all_stacks take, page tables and guards too, and spares cycles a look at them.
// The caller holds them. False if the kernel refuses.
bool make_dormant(size_t first, size_t end);
// For whoever has allocated the stack and cannot claim it. Returns whether it was dormant.
bool wake_stack(Stack& stack);

}  // namespace tern::sched
