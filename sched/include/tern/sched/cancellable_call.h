// blocking(), for a call that its library lets another thread interrupt.
#pragma once

#include <concepts>
#include <exception>
#include <system_error>
#include <type_traits>

#include "tern/sched/context.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/internal/semaphore.h"
#include "tern/sched/result.h"

namespace tern {
namespace sched {

// Has a cancellation call `interrupt`, but only until the watch ends. Not for users.
class CancelWatch {
 public:
  CancelWatch(const Context& context, void (*interrupt)(void*), void* argument);
  ~CancelWatch() { stop(); }
  CancelWatch(const CancelWatch&) = delete;
  CancelWatch& operator=(const CancelWatch&) = delete;

  // Ends the watch, and rethrows what `interrupt` threw.
  void finish();

 private:
  void stop();

  CancelCallback callback_;
  std::exception_ptr failure_;
  Semaphore interrupted_;
  bool is_watching_ = false;
};

template <typename R>
using ResultOf =
    std::conditional_t<kIsResult<R>, R, Result<std::conditional_t<std::same_as<R, std::error_code>, void, R>>>;

}  // namespace sched

// As blocking(call), and if the context is cancelled meanwhile, `on_cancel` runs to make `call` return:
//
//   Result<PGresult*> rows = blocking(context, [&] { return PQexec(db, query); }, [&] { PQcancel(cancel, text, size);
//   });
//
// Returns what `call` returned, even if it was interrupted. A Result or a std::error_code is not wrapped again. If the
// context is cancelled already, neither function runs, and the result is its error.
//
// `on_cancel` runs at most once, on another goroutine, and is over before this returns or throws. It may come just
// before `call` begins or just after it ends. What it throws is thrown here, unless `call` throws too.
template <typename Call, typename OnCancel>
TERN_INLINE auto blocking(const Context& context, Call&& call, OnCancel&& on_cancel) {
  constexpr bool kCallable = std::invocable<Call&> && std::invocable<OnCancel&>;
  static_assert(kCallable, "blocking(context, call, on_cancel) takes two functions without arguments");
  if constexpr (kCallable) {
    using R = std::remove_cv_t<std::invoke_result_t<Call&>>;
    static_assert(!std::is_reference_v<R>, "a Result cannot hold a reference: have the call return a pointer");
    using Outcome = sched::ResultOf<R>;
    if (const std::error_code error = context.err()) return Outcome(error);
    auto interrupt = [&] { static_cast<void>(on_cancel()); };
    sched::CancelWatch watch(context, sched::call_erased<decltype(interrupt)>, &interrupt);
    if constexpr (std::is_void_v<R>) {
      blocking(call);
      watch.finish();
      return Outcome();
    } else {
      Outcome outcome(blocking(call));
      watch.finish();
      return outcome;
    }
  }
}

}  // namespace tern
