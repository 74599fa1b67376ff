// Starting goroutines, and living beside code that blocks. Every function may also be called from a plain thread.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "tern/sched/internal/spawn.h"

namespace tern {

struct GoOptions {
  size_t stack_size = 0;    // At least this many bytes, up to 1 GiB. Zero means TERN_STACK, 8 MiB by default.
  std::string_view name{};  // Shown in reports and profiles. It is copied, and cut at 47 bytes.
  bool inherits = true;     // The creator's Labels and inherited Locals. Not for a worker that outlives the request.
};

// Calls `function` on a new goroutine, with copies of `arguments`. An exception that escapes it ends the process. Raw
// pointers among its captures and arguments keep their objects alive.
template <typename F, typename... Arguments>
  requires(!std::same_as<F, GoOptions>)
TERN_INLINE void go(F function, Arguments... arguments) {
  sched::spawn_call(nullptr, nullptr, function, arguments...);
}

// Throws std::invalid_argument if the stack size is out of range.
template <typename F, typename... Arguments>
TERN_INLINE void go(const GoOptions& options, F function, Arguments... arguments) {
  sched::spawn_call(&options, nullptr, function, arguments...);
}

// Runs `function` as the main goroutine, on a stack of at least 8 MiB, and returns its result (0 if it has none). Other
// goroutines go on. While it runs, a deadlock ends the process with a report.
template <typename F>
TERN_INLINE auto run(F&& function) {
  static_assert(std::invocable<F&>, "run takes a function without arguments: write run([&] { return f(x); })");
  if constexpr (!std::invocable<F&>) {
    return 0;
  } else if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
    sched::call_through(sched::run_main, function);
    return 0;
  } else {
    return sched::call_through(sched::run_main, function);
  }
}

// For a wait that is not in one of the libc functions that Tern wraps. Returns the function's result. Meanwhile the
// processor runs other goroutines, and no signal of Tern's interrupts the call. The goroutine stays on its thread,
// errno is kept and exceptions pass through.
template <typename F>
TERN_INLINE decltype(auto) blocking(F&& function) {
  static_assert(std::invocable<F&>,
                "blocking takes a function without arguments: write blocking([&] { return f(x); })");
  if constexpr (std::invocable<F&>) return sched::call_through(sched::run_blocking, function);
}

// Lets other goroutines run.
void yield();

// Goroutines that have been started and have not ended, apart from the runtime's own.
size_t num_goroutines();

// Unique in the process, and never reused. Zero on a plain thread.
uint64_t goroutine_id();

// Renames the calling goroutine. Does nothing on a plain thread.
void set_goroutine_name(std::string_view name);

// GOMAXPROCS: how many goroutines may run at once, at most 1024. The setter returns the old value, and only asks if
// `count` is below one. Once it is set, the value no longer follows the CPU quota.
int max_procs();
int set_max_procs(int count);

// The most threads that may run goroutines, 10,000 by default. Each blocked call, preempted goroutine and ThreadPin
// takes one. At the cap, runnable goroutines wait for a thread, and 10 s of standstill end the process. Returns the old
// value; below one it only asks.
int set_max_threads(int count);

// While it lives, the goroutine runs only on its present thread, and the thread runs no other goroutine. For
// thread_local state and libraries that are tied to a thread. Pins nest.
class ThreadPin {
 public:
  [[nodiscard("give it a name, or it ends at once")]] ThreadPin();
  ~ThreadPin();
  ThreadPin(const ThreadPin&) = delete;
  ThreadPin& operator=(const ThreadPin&) = delete;

 private:
  sched::Goroutine* goroutine_;  // Null on a plain thread.
};

}  // namespace tern
