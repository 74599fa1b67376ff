// The record of a thread that uses managed memory, and the ways in which it yields to the collector.
//
// An attached thread is in one of three conditions:
//  - in user code, where a handshake may interrupt it by signal at any instruction;
//  - in a RuntimeScope, where a handshake is put off until the scope ends or the thread polls;
//  - safe: it has published its registers and stack pointer, and a handshake is run for it by the requester.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"

// What higher modules keep for a thread. base only stores these.
namespace tern::heap {
class ThreadCache;
}
namespace tern::gc {
struct Mutator;
class StackRoot;
}  // namespace tern::gc

namespace tern::base {

class Thread;
struct BlockingCall;
struct Supervisor;

// Zeros that stand in for the allocation table of a thread that must take the allocator's slow path.
inline constexpr size_t kLaneTableSize = size_t{256} << 10;
extern std::byte closed_lanes[kLaneTableSize];

// What inline code reads. The stack is the part in which a Ptr needs no barrier. It is empty and the lanes are closed
// until the thread attaches, and again in a BlockingScope, which sends every barrier and allocation to its slow path.
struct FastPaths {
  std::byte* stack_low = nullptr;
  size_t stack_size = 0;
  std::byte* lanes = closed_lanes;
  Thread* thread = nullptr;
};
TERN_THREAD_LOCAL(FastPaths, tern_fast_paths, fast_paths)

// Where a thread that stands still keeps its pointers.
struct Snapshot {
  // The caller's own, which must last as long as the snapshot is in use.
  TERN_INLINE static Snapshot here() {
    Snapshot snapshot{.frame = Frame::here()};
    snapshot.registers.capture();
    snapshot.low = snapshot.frame.sp;
    return snapshot;
  }

  // Stopped by Tern's signal, at any instruction.
  bool interrupted() const { return !signal_frame.empty(); }

  // Outside the thread's stack on a signal stack or another library's fiber.
  Frame frame{};
  std::byte* low = nullptr;  // Where that frame begins. Null if there is nothing to scan.
  CalleeSaved registers{};
  std::span<const std::byte> signal_frame{};  // All the registers, as the kernel saved them.
};

class alignas(kCacheLine) Thread {
 public:
  // Null unless the calling thread is attached.
  TERN_INLINE static Thread* current() { return fast_paths().load<Thread*, offsetof(FastPaths, thread)>(); }

  // Attaches the calling thread if need be. It stays so until it has exited. Records are reused, but never freed.
  TERN_INLINE static Thread& attach() {
    Thread* thread = current();
    return thread != nullptr ? *thread : attach_slow();
  }

  // Detaches the calling thread now, if it is attached. It must be in no scope, and on its own stack.
  static void detach();

  // Small and dense among the attached threads.
  uint32_t index() const { return index_; }
  int os_id() const { return os_id_; }
  // The stack in use: the thread's own, or a goroutine's.
  StackBounds stack() const { return stack_; }
  StackBounds native_stack() const { return native_stack_; }
  // The thread has never stored a Ptr in its stack below this.
  std::byte* deepest_ptr() const { return deepest_ptr_; }
  bool in_runtime() const { return depth_ != 0; }
  // Also while it waits in the runtime, since a signal handler may run there.
  bool in_blocking_scope() const { return blocking_; }
  // In blocking(), where frames lie below the stack pointer that it has published.
  bool has_unpublished_frames() const { return user_scopes_ != 0; }
  bool is_throttled() const { return throttled_.load(std::memory_order_relaxed); }

  // The methods from here to answer() are for the thread itself.

  // RuntimeScope without the scope, for a goroutine switch: one goroutine enters, and the next one leaves.
  TERN_INLINE void enter_runtime() {
    ++depth_;
    compiler_fence();
    if (blocking_) [[unlikely]] {
      enter_from_blocking();
    }
  }
  TERN_INLINE void leave_runtime() {
    compiler_fence();
    if (blocking_) [[unlikely]] {
      return leave_to_blocking();
    }
    --depth_;
    compiler_fence();
    if (requested_.load(std::memory_order_relaxed) != kNone && depth_ == 0) [[unlikely]] {
      answer();
    }
  }

  // Answers a handshake in the middle of a RuntimeScope. No runtime lock may be held.
  TERN_INLINE void poll() {
    if (requested_.load(std::memory_order_relaxed) != kNone) [[unlikely]] {
      answer();
    }
  }

  // Runs `wait` in the safe condition: no signal interrupts it, and handshakes go on without the thread. It must not
  // touch managed memory or a Ptr, and no runtime lock may be held. Call it in a RuntimeScope.
  template <typename Wait>
  TERN_INLINE void while_safe(Wait&& wait) {
    const Outer outer = begin_wait(Snapshot::here());
    wait();
    end_wait(outer);
  }

  // Likewise, for an allocation that the collector holds up. The next goroutine would be held up too, so this one keeps
  // its processor as if it were running.
  template <typename Wait>
  void while_throttled(Wait&& wait) {
    throttled_.store(true, std::memory_order_relaxed);
    while_safe(wait);
    throttled_.store(false, std::memory_order_relaxed);
  }

  // Likewise, for a thread whose stack and registers keep nothing alive.
  template <typename Wait>
  void while_idle(Wait&& wait) {
    const Outer outer = begin_wait(Snapshot{});
    wait();
    end_wait(outer);
  }

  // In a RuntimeScope, as the thread moves to another stack.
  TERN_INLINE void set_stack(StackBounds stack, std::byte* deepest_ptr) {
    stack_ = stack;
    deepest_ptr_ = deepest_ptr;
    FastPaths* paths = fast_paths().operator->();
    paths->stack_low = deepest_ptr;
    paths->stack_size = static_cast<size_t>(stack.high - deepest_ptr);
  }

  // In a RuntimeScope: Ptrs may now lie this deep in the stack.
  void deepen_stack(std::byte* deepest_ptr);

  // In a RuntimeScope: gives the allocator's inline path its table.
  void set_lanes(std::byte* lanes);

  // In a RuntimeScope inside a BlockingScope, where handshakes see neither registers nor the newer frames.
  // Extends what they scan down to `slot`.
  void expose_slot(const void* slot);
  // Shows them `object`, until the next call.
  void expose_object(const void* object) { exposed_object_ = object; }
  const void* exposed_object() const { return exposed_object_; }

  // Any thread: signals this one, unless it is safe. If the signal finds it in user code, Supervisor::on_interrupt
  // runs.
  void interrupt();

  // These stay with the record when that is reused.
  heap::ThreadCache* cache = nullptr;
  gc::Mutator* mutator = nullptr;
  uint32_t round = 0;                   // The last marking round that the thread has answered.
  gc::StackRoot* stack_root = nullptr;  // Of the goroutine that it runs. Null on its own stack.
  // ASan's, for the stack in use.
  void* fake_stack = nullptr;
  // While set, the thread calls this each time that it has given up one of libc's locks.
  void (*after_unlock)(Thread& thread) = nullptr;

 private:
  friend class BlockingScope;
  friend class Registry;
  friend class Roster;

  enum State : uint32_t {
    kRunning,
    kSignalled,  // Running, with a signal on its way. It cannot become safe until that has arrived.
    kHandling,   // Running in the handler, where it takes no further signal.
    kSafe,
    kClaimed,  // Safe, and held so by a handshake.
    kAwaited,  // Claimed, and the thread sleeps until it is released.
  };

  enum Request : uint8_t { kNone, kAction, kStop };

  // Since the last handshake that sets threads aside.
  enum Stillness : uint8_t { kHasRun, kHasNotRun, kSetAside };

  // What a wait puts back as it ends.
  struct Outer {
    bool blocking;
    bool runs_while_safe;
    int safe_depth;
    Snapshot snapshot;
  };

  static Thread& attach_slow();
  Outer begin_wait(const Snapshot& snapshot);
  void end_wait(const Outer& outer);
  void close_fast_paths();
  void open_fast_paths();
  void answer();
  void become_safe(const Snapshot& snapshot);
  void become_running();
  void enter_from_blocking();
  void leave_to_blocking();

  int depth_ = 0;
  bool blocking_ = false;
  std::atomic<bool> runs_while_safe_{false};
  std::atomic<Stillness> stillness_{kSetAside};
  std::atomic<Request> requested_{kNone};
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> throttled_{false};
  std::atomic<uint32_t> state_{kSafe};
  StackBounds stack_;

  std::byte* deepest_ptr_ = nullptr;
  StackBounds native_stack_;
  void* signal_context_ = nullptr;  // While it is in the handler.
  Snapshot published_{};
  Snapshot blocking_snapshot_{};
  int safe_depth_ = 0;  // While `blocking_`: it is safe at this depth, and running at any greater.
  int user_scopes_ = 0;
  const void* exposed_object_ = nullptr;
  std::byte* lanes_ = closed_lanes;
  uint32_t index_ = 0;
  int os_id_ = 0;
  std::atomic<bool> attached_{true};
  Thread* next_ = nullptr;
};

// Marks runtime code that a handshake or a preemption must not interrupt. Attaches the thread. Scopes nest, and must
// not span a goroutine switch or a long wait (see Thread::while_safe).
class RuntimeScope {
 public:
  TERN_INLINE RuntimeScope() : thread_(Thread::attach()) { thread_.enter_runtime(); }
  TERN_INLINE ~RuntimeScope() { thread_.leave_runtime(); }
  RuntimeScope(const RuntimeScope&) = delete;
  RuntimeScope& operator=(const RuntimeScope&) = delete;

  Thread& thread() const { return thread_; }

 private:
  Thread& thread_;
};

// For a thread that may or may not be attached: a RuntimeScope if it is.
class ScopeIfAttached {
 public:
  ScopeIfAttached() {
    if (thread_ != nullptr) thread_->enter_runtime();
  }
  ~ScopeIfAttached() {
    if (thread_ != nullptr) thread_->leave_runtime();
  }
  ScopeIfAttached(const ScopeIfAttached&) = delete;
  ScopeIfAttached& operator=(const ScopeIfAttached&) = delete;

 private:
  Thread* thread_ = Thread::current();
};

// Keeps the thread safe while it runs user code, so that no handshake signals it. That code may still use Ptrs and
// allocate: both go through slow paths, whose RuntimeScope suspends the safe condition. It must not switch
// goroutines. Construct it outside any RuntimeScope, in a frame that lasts as long as the scope. Scopes nest.
class BlockingScope {
 public:
  // A wait in libc leaves the caller's frames as they are, unless a signal handler runs.
  enum class Body : bool { libc, user_code };

  TERN_INLINE BlockingScope() { begin(Snapshot::here(), Body::user_code); }
  // Also tells the scheduler, if the thread runs a goroutine.
  BlockingScope(BlockingCall& call, Body body);
  ~BlockingScope() { end(); }
  BlockingScope(const BlockingScope&) = delete;
  BlockingScope& operator=(const BlockingScope&) = delete;

  // Ahead of the destructor, or in its place.
  void end();

 private:
  void begin(const Snapshot& snapshot, Body body);

  Thread* thread_ = nullptr;  // Null once it has ended.
  BlockingCall* call_ = nullptr;
  const Supervisor* told_ = nullptr;
  Body body_ = Body::user_code;
  bool is_nested_ = false;
  bool ran_while_safe_ = false;
};

// Whether this process was forked from one that ran Tern on other threads. They do not exist here, and may have held
// locks.
bool is_forked_child();

}  // namespace tern::base
