// Starting goroutines, and living beside code that blocks. Every function may also be called from a plain thread.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tern/base/arch.h"
#include "tern/sched/internal/closure.h"

namespace tern {

class WaitGroup;

struct GoOptions {
  size_t stack_size = 0;    // At least this many bytes, up to 1 GiB. Zero means TERN_STACK, 256 KiB by default.
  std::string_view name{};  // Shown in reports and profiles. It is copied, and cut at 47 bytes.
};

namespace sched {

struct Goroutine;

// Moves from `closure`. The caller's address is the goroutine's spawn site. `options` and `group` may be null.
void spawn(const ClosureType& type, void* closure, const GoOptions* options, WaitGroup* group);
void run_main(void (*body)(void*), void* argument);
void run_blocking(void (*body)(void*), void* argument);

// Has `runner` call `function`, and returns what that returned.
template <typename F>
TERN_INLINE decltype(auto) call_through(void (*runner)(void (*)(void*), void*), F& function) {
  using R = std::invoke_result_t<F&>;
  if constexpr (std::is_void_v<R>) {
    auto body = [&] { function(); };
    runner(call_erased<decltype(body)>, &body);
  } else if constexpr (std::is_reference_v<R>) {
    std::remove_reference_t<R>* result = nullptr;
    auto body = [&] {
      R reference = function();
      result = &reference;
    };
    runner(call_erased<decltype(body)>, &body);
    return static_cast<R>(*result);
  } else {
    std::optional<std::remove_cv_t<R>> result;
    auto body = [&] { result.emplace(function()); };
    runner(call_erased<decltype(body)>, &body);
    return R(std::move(*result));
  }
}

}  // namespace sched

// Runs `function` on a new goroutine. An exception that escapes it ends the process. Raw pointers that it captures keep
// their objects alive.
template <std::invocable F>
TERN_INLINE void go(F function) {
  sched::spawn(sched::Closure<F>::kType, &function, nullptr, nullptr);
}

// Throws std::invalid_argument if the stack size is out of range.
template <std::invocable F>
TERN_INLINE void go(const GoOptions& options, F function) {
  sched::spawn(sched::Closure<F>::kType, &function, &options, nullptr);
}

// Runs `function` as the main goroutine, on a stack of 8 MiB, and returns its result (0 if it has none). Other
// goroutines go on. While it runs, a deadlock ends the process with a report.
template <std::invocable F>
TERN_INLINE auto run(F&& function) {
  if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
    sched::call_through(sched::run_main, function);
    return 0;
  } else {
    return sched::call_through(sched::run_main, function);
  }
}

// Runs a call that may block its thread, and returns its result. Meanwhile the processor runs other goroutines, and no
// signal of Tern's interrupts the call. The goroutine stays on its thread, errno is kept and exceptions pass through.
template <std::invocable F>
TERN_INLINE decltype(auto) blocking(F&& function) {
  return sched::call_through(sched::run_blocking, function);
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
// takes one. At the cap, runnable goroutines wait for a thread. Returns the old value; below one it only asks.
int set_max_threads(int count);

// While it lives, the goroutine runs only on its present thread, and the thread runs no other goroutine. For
// thread_local state, recursive mutexes and libraries that are tied to a thread. Pins nest.
class ThreadPin {
 public:
  ThreadPin();
  ~ThreadPin();
  ThreadPin(const ThreadPin&) = delete;
  ThreadPin& operator=(const ThreadPin&) = delete;

 private:
  sched::Goroutine* goroutine_;  // Null on a plain thread.
};

}  // namespace tern
