// What go(), run() and blocking() are made of. Not for users.
#pragma once

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tern/base/internal/arch.h"
#include "tern/sched/internal/closure.h"

namespace tern {
class WaitGroup;
struct GoOptions;
}  // namespace tern

namespace tern::sched {

struct Goroutine;

// Moves from `closure`. The caller's address is the goroutine's spawn site. `options` and `group` may be null.
void spawn(const ClosureType& type, void* closure, const GoOptions* options, WaitGroup* group);
void run_main(void (*body)(void*), void* argument);
void run_blocking(void (*body)(void*), void* argument);

// False after the error, so that the caller can spare the user further ones.
template <typename F, typename... Arguments>
constexpr bool check_call() {
  constexpr bool kCallable = std::is_invocable_v<F&, Arguments...>;
  static_assert(kCallable,
                "go(f, arguments...) calls f with copies of the arguments: pass all that it takes, and std::ref for a "
                "reference");
  return kCallable;
}

template <typename F, typename... Arguments>
TERN_INLINE void spawn_call(const GoOptions* options, WaitGroup* group, F& function, Arguments&... arguments) {
  constexpr bool kCallable = check_call<F, Arguments...>();
  if constexpr (kCallable && sizeof...(Arguments) == 0) {
    spawn(Closure<F>::kType, &function, options, group);
  } else if constexpr (kCallable) {
    auto call = [function = std::move(function), bound = std::tuple<Arguments...>(std::move(arguments)...)]() mutable {
      static_cast<void>(std::apply(function, std::move(bound)));
    };
    spawn(Closure<decltype(call)>::kType, &call, options, group);
  }
}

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

}  // namespace tern::sched
