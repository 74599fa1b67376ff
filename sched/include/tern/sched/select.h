// Waiting for one of several channel operations, as Go's select does.
//
//   size_t chosen = select(on_recv(jobs, [](std::optional<Job> job) { ... }),
//                          on_send(results, std::move(result), [] { ... }),
//                          on_recv(after(1s)),
//                          otherwise([] { ... }));
//
// Among the cases that are ready, each is equally likely. A case on a nil channel is never ready, and `otherwise`
// runs only if no other is. The handler runs after the operation, on the caller's goroutine, and may be left out.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "tern/fwd.h"
#include "tern/sched/chan.h"
#include "tern/sched/internal/select_cases.h"

namespace tern {

// The handler gets an empty optional if the channel is closed.
template <typename T, typename Handler = sched::NoHandler>
[[nodiscard]] sched::RecvCase<T, Handler> on_recv(const Chan<T>& chan, Handler handler = {}) {
  static_assert(std::invocable<Handler&, std::optional<T>> || std::invocable<Handler&>,
                "on_recv's handler takes a std::optional<T>, which is empty if the channel is closed, or nothing");
  return {chan, std::move(handler)};
}

template <typename T, typename Handler = sched::NoHandler>
[[nodiscard]] sched::RecvCase<T, Handler> on_recv(const RecvChan<T>& chan, Handler handler = {}) {
  return on_recv(Chan<T>(chan.channel()), std::move(handler));
}

template <typename T, typename... Rest>
__attribute__((unavailable(
    "a SendChan can only send: to receive, take a RecvChan or a Chan"))) sched::RecvCase<T, sched::NoHandler>
on_recv(const SendChan<T>& chan, Rest&&... rest);

// An lvalue is copied. An rvalue is moved from only if this case is chosen, so it must last until select returns.
template <typename T, typename Value = T, typename Handler = sched::NoHandler>
[[nodiscard]] sched::SendCase<T, Handler> on_send(const Chan<T>& chan, Value&& value, Handler handler = {}) {
  static_assert(std::convertible_to<Value, T>,
                "on_send(chan, value): pass what the channel carries, with std::move if that cannot be copied");
  static_assert(std::invocable<Handler&>, "on_send's handler takes no arguments");
  return {chan, std::forward<Value>(value), std::move(handler)};
}

template <typename T, typename Value = T, typename Handler = sched::NoHandler>
[[nodiscard]] sched::SendCase<T, Handler> on_send(const SendChan<T>& chan, Value&& value, Handler handler = {}) {
  return on_send(Chan<T>(chan.channel()), std::forward<Value>(value), std::move(handler));
}

template <typename T, typename... Rest>
__attribute__((unavailable(
    "a RecvChan can only receive: to send, take a SendChan or a Chan"))) sched::SendCase<T, sched::NoHandler>
on_send(const RecvChan<T>& chan, Rest&&... rest);

template <typename Handler = sched::NoHandler>
[[nodiscard]] sched::DefaultCase<Handler> otherwise(Handler handler = {}) {
  static_assert(std::invocable<Handler&>, "otherwise's handler takes no arguments");
  return sched::DefaultCase<Handler>(std::move(handler));
}

// Returns the position of the chosen case. Throws ChannelError if that is a send on a closed channel.
template <sched::Case... Cases>
size_t select(Cases&&... cases) {
  constexpr size_t kDefaults = (size_t{Cases::kIsDefault} + ... + 0);
  static_assert(kDefaults <= 1, "a select has at most one otherwise()");
  std::array<sched::Operation, sizeof...(Cases)> operations{cases.operation()...};
  size_t chosen = 0;
#ifdef __cpp_exceptions
  try {
    chosen = sched::select_operation(operations, kDefaults == 0);
  } catch (const ChannelError&) {
    (cases.lose(), ...);
    throw;
  }
#else
  chosen = sched::select_operation(operations, kDefaults == 0);
#endif
  [[maybe_unused]] size_t position = 0;
  if constexpr (kDefaults != 0) {
    if (chosen == operations.size()) ((chosen = Cases::kIsDefault ? position : chosen, ++position), ...);
  }
  position = 0;
  ((position++ != chosen ? cases.lose() : void()), ...);
  position = 0;
  ((position++ == chosen ? cases.win(operations[chosen]) : void()), ...);
  return chosen;
}

template <typename C, typename... Rest>
  requires requires(const C& chan) { chan.channel(); }
__attribute__((unavailable("select takes cases, not channels: write select(on_recv(a), on_send(b, value))"))) size_t
select(const C& chan, Rest&&... rest);

// Any case, for a list that is known only at run time:
//
//   std::vector<SelectCase> cases;
//   for (const Chan<int>& input : inputs) cases.push_back(on_recv(input, handle));
//   size_t chosen = select(cases);
//
// A list can be selected on again and again. A send case owns its value, and is never ready once it has been chosen.
class SelectCase {
 public:
  template <sched::Case C>
  SelectCase(C&& inner) : case_(gc::make_closure<sched::CaseHolder<C>, false>(std::forward<C>(inner))) {}
  SelectCase(SelectCase&& other) noexcept = default;
  SelectCase& operator=(SelectCase&& other) noexcept {
    SelectCase(std::move(other)).case_.swap(case_);
    return *this;
  }
  // At once, so that a value which was never sent does not wait for the collector.
  ~SelectCase() {
    if (case_) case_->~AnyCase();
  }

 private:
  friend size_t select(std::span<SelectCase> cases);

  Ptr<sched::AnyCase> case_;
};

size_t select(std::span<SelectCase> cases);

}  // namespace tern
