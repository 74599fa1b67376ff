// A goroutine's record, and the changes of its state.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/records.h"
#include "report/observe.h"
#include "tern/base/internal/arch.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/internal/inspect.h"

namespace tern::sched {

struct Locals;
struct Stack;

// All that a goroutine costs until it first runs. Most touch only the first two cache lines.
struct alignas(base::kCacheLine) Goroutine {
  // What is left of the second cache line, and of the third.
  static constexpr size_t kClosureSize = 56;
  static constexpr size_t kNameSize = 48;

  // Each transition is made by whoever has the goroutine to itself: its creator, its waker, or the thread that runs it.
  void on_create() { set_state(GoroutineState::runnable, base::EventKind::go_create); }
  void on_run() { set_state(GoroutineState::running, base::EventKind::go_run); }
  void on_yield() { set_state(GoroutineState::runnable, base::EventKind::go_yield); }
  void on_block(WaitReason reason, const void* object) {
    wait_reason = reason;
    wait_object = object;
    set_state(GoroutineState::waiting, base::EventKind::go_block);
  }
  void on_unblock() { set_state(GoroutineState::runnable, base::EventKind::go_unblock); }
  void on_syscall() { set_state(GoroutineState::syscall, base::EventKind::go_syscall); }
  void on_exit() { set_state(GoroutineState::dead, base::EventKind::go_exit); }

  void set_name(std::string_view text);

  Goroutine* next = nullptr;  // In the global run queue or a free list.
  Stack* stack = nullptr;     // Null until it first runs.
  const ClosureType* closure_type = nullptr;
  WaitGroup* group = nullptr;
  uint64_t id = 0;
  uint64_t parent_id = 0;
  uintptr_t spawn_site = 0;
  std::atomic<GoroutineState> state{GoroutineState::dead};
  WaitReason wait_reason = WaitReason::none;
  uint8_t stack_class = 0;
  uint8_t name_length = 0;
  bool closure_is_inline = false;
  bool is_runtime = false;
  bool is_pinned = false;
  bool has_deadline = false;  // Its wait may end by a timer.

  union {
    std::byte closure[kClosureSize];
    void* outside_closure;
    Goroutine* next_chain = nullptr;
  };
  const void* wait_object = nullptr;

  std::atomic<Locals*> locals{nullptr};  // Null again by the time that it ends.
  int pins = 0;                          // ThreadPins, and locks that know their owner.
  int plain_locks = 0;                   // libc's other locks. Only a hint, since another goroutine may unlock one.
  char name[kNameSize] = {};

 private:
  TERN_INLINE void set_state(GoroutineState to, base::EventKind event) {
    log_transition(event, *this);
    state.store(to, std::memory_order_release);
  }
};
static_assert(sizeof(Goroutine) == 192);

using GoroutineTable = RecordTable<Goroutine, 4096, 65536>;
extern constinit GoroutineTable all_goroutines;

// What a processor keeps so that starting and ending a goroutine touches nothing shared.
struct GoroutineCache {
  static constexpr int kChain = 64;  // A guess: the depot's lock is then a small share of a spawn.

  FreeList<Goroutine, kChain> free;
  uint64_t next_id = 0;
  uint64_t id_limit = 0;
  // The runtime's own goroutines are not counted.
  std::atomic<uint64_t> started{0};
  std::atomic<uint64_t> ended{0};
};

struct Processor;

// Ends the goroutine's life, after its closure's. `processor` is the caller's, or null.
void retire_goroutine(Processor* processor, Goroutine& goroutine);

// Runs and destroys the closure. Called on the goroutine, outside any scope.
void run_closure(Goroutine& goroutine);

// Starts a goroutine that num_goroutines() leaves out.
void spawn_runtime_goroutine(const char* name, void (*body)());

// Runs `task` on a new goroutine, which inherits nothing. For ThreadSanitizer, that comes after what its maker did
// before share_task.
void share_task(const Ptr<Task>& task);
void start_task(Ptr<Task> task);

uint64_t goroutines_created();

}  // namespace tern::sched
