// What the collector and the scheduler need from each other. Not for users.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tern/base/internal/thread.h"
#include "tern/gc/internal/barrier.h"

namespace tern::gc {

// The scheduler, as the collector sees it. Calls come from threads that need not be attached.
class Host {
 public:
  // GOMAXPROCS. Does not start the scheduler.
  virtual int max_procs() = 0;
  // How many processors are running goroutines. Idle marking uses the others. Cheap: markers ask often.
  virtual int busy_procs() = 0;
  // Markers now stand in for `count` processors (less than GOMAXPROCS), which should stop at their next switch.
  virtual void set_marker_procs(int count) = 0;
  // Starts a runtime goroutine, which num_goroutines() leaves out. It goes ahead of those that wait, and has a thread's
  // stack. Attaches the calling thread.
  virtual void spawn(const char* name, void (*body)()) = 0;
  // The calling goroutine gives up its processor, and runs on beside GOMAXPROCS others until it next waits. Cheap if
  // it does so already.
  virtual void step_aside() = 0;
  // Runs `wait` as blocking() does, from a goroutine or a plain thread.
  virtual void block(void (*wait)(void*), void* argument) = 0;

 protected:
  ~Host() = default;
};

// Defined by the scheduler.
Host& host();

// Whether destructors are due or a cycle is under way. Either may yet wake a goroutine, so it is no deadlock.
bool has_pending_work();

// Pacer::stack_trims, for the scheduler's monitor.
extern constinit std::atomic<uint64_t> stack_trims_wanted;

struct DestructorTally;

// A goroutine stack as a root. The record lasts as long as the process, and so must the stack's mapping (its pages
// may be discarded), because the collector reads parked stacks without locking them.
//
// A marking round must see each goroutine standing still once. Each thread's handshake scans the goroutine that it
// is running. After that the thread scans a goroutine before resuming it, unless the round has seen it. The collector
// scans what remains. So a switch costs one comparison, and no goroutine can dodge a round by moving.
class StackRoot {
 public:
  static constexpr size_t kAlignment = size_t{64} << 10;

  // Registers the stack that occupies `mapping`, guard included. Both ends are multiples of kAlignment.
  // `saved_sp` must stay valid. It holds the stack pointer of the parked goroutine, whose callee-saved registers lie
  // above it on the stack, and is null while no goroutine is bound. Call it in a RuntimeScope.
  static StackRoot& add(base::StackBounds mapping, std::byte* usable_high, std::byte* const* saved_sp);

  // Call in the RuntimeScope of a switch, before the goroutine (new or parked) runs on `thread`.
  // The thread must not answer a handshake until it is on the new stack and has saved the old one's pointer.
  TERN_INLINE void resume(base::Thread& thread, base::StackBounds usable) {
    if (round_.load(std::memory_order_relaxed) != thread.round) [[unlikely]] {
      resume_slow(thread);
    }
    thread.stack_root = this;
    thread.set_stack(usable, deepest_ptr_.load(std::memory_order_relaxed));
  }

  // Likewise, when the thread goes back to its own stack. That stack is no root while the thread runs a goroutine.
  TERN_INLINE static void resume_native(base::Thread& thread) {
    thread.stack_root = nullptr;
    thread.set_stack(thread.native_stack(), thread.native_stack().low);
  }

  // Cycles skip a stack from when it has no goroutine until before it gets one. The two calls take turns.
  void set_dormant(bool dormant) const;

  // Under ASan, after each switch and still in its RuntimeScope.
  static void note_fake_stack(base::Thread& thread);

 private:
  friend class Stacks;

  void resume_slow(base::Thread& thread);
  base::StackBounds mapping() const { return {high_ - granules_ * kAlignment, high_}; }

  std::byte* const* saved_sp_ = nullptr;
  std::byte* high_ = nullptr;
  uint32_t granules_ = 0;                     // The mapping's size, in units of kAlignment.
  std::atomic<uint32_t> round_{0};            // The round of the thread that last ran it.
  std::atomic<uint32_t> written_{0};          // The round in which another goroutine or thread last stored a Ptr in it.
  std::atomic<uint32_t> deepest_written_{0};  // In words from the top.
  std::atomic<std::byte*> deepest_ptr_{nullptr};  // Nobody has ever stored a Ptr below this.
  DestructorTally* tally_ = nullptr;
  void* fake_stack_ = nullptr;
  uint32_t index_ = 0;
  std::atomic<bool> thread_is_aside_{false};  // It waits on a thread that most handshakes pass over.
};

}  // namespace tern::gc
