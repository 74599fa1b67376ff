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
#include <type_traits>
#include <utility>

#include "tern/sched/chan.h"

namespace tern {
namespace sched {

struct NoHandler {
  void operator()() const {}
};

// A case gives select its operation(). Then one case gets win(), after all the others have got lose().
struct CaseBase {
  static constexpr bool kIsDefault = false;
  void lose() {}
  void own_value() {}  // The case is about to outlive the expression that made it.
};

template <typename T, typename Handler>
class RecvCase : public CaseBase {
 public:
  RecvCase(const Chan<T>& chan, Handler handler) : channel_(chan.channel()), handler_(std::move(handler)) {}

  Operation operation() { return {.channel = channel_.get(), .slot = landing_.address()}; }
  void win(const Operation& done) {
    std::optional<T> value = done.received ? landing_.take() : std::nullopt;
    if constexpr (std::invocable<Handler&, std::optional<T>>) {
      handler_(std::move(value));
    } else {
      static_assert(std::invocable<Handler&>, "on_recv's handler takes a std::optional<T>, or nothing");
      handler_();
    }
  }

 private:
  Ptr<Channel> channel_;
  Handler handler_;
  Landing<T> landing_{};
};

template <typename T, typename Handler>
class SendCase : public CaseBase {
 public:
  template <typename Value>
  SendCase(const Chan<T>& chan, Value&& value, Handler handler)
      : channel_(chan.channel()), handler_(std::move(handler)) {
    if constexpr (std::is_same_v<Value, T> && !std::is_trivially_copyable_v<T>) {
      borrowed_ = std::addressof(value);
    } else {
      owned_.emplace(std::forward<Value>(value));
    }
  }

  Operation operation() {
    if constexpr (kBoxed<T>) {
      box_ = std::make_unique<T>(static_cast<std::conditional_t<kLends, T&&, const T&>>(value()));
      return {.channel = channel_.get(), .slot = &box_, .sends = true};
    } else {
      return {.channel = channel_.get(), .slot = std::addressof(value()), .sends = true};
    }
  }
  void win(const Operation& /*done*/) {
    channel_ = nullptr;
    handler_();
  }
  void lose() {
    if constexpr (kBoxed<T> && kLends) value() = std::move(*box_);
  }
  void own_value() {
    if (borrowed_ != nullptr) owned_.emplace(std::move(*std::exchange(borrowed_, nullptr)));
  }

 private:
  // Whether a box takes the value itself, to give it back on losing, or a copy.
  static constexpr bool kLends =
      !std::is_copy_constructible_v<T> || (std::is_nothrow_move_constructible_v<T> && std::is_move_assignable_v<T>);

  T& value() { return borrowed_ != nullptr ? *borrowed_ : *owned_; }

  Ptr<Channel> channel_;
  Handler handler_;
  T* borrowed_ = nullptr;
  std::optional<T> owned_;
  [[no_unique_address]] std::conditional_t<kBoxed<T>, std::unique_ptr<T>, Unit> box_;
};

template <typename Handler>
class DefaultCase : public CaseBase {
 public:
  static constexpr bool kIsDefault = true;

  explicit DefaultCase(Handler handler) : handler_(std::move(handler)) {}

  Operation operation() { return {}; }
  void win(const Operation& /*done*/) { handler_(); }

 private:
  Handler handler_;
};

// What on_recv, on_send and otherwise return, as an rvalue.
template <typename T>
concept Case = std::is_base_of_v<CaseBase, T>;

}  // namespace sched

// The handler gets an empty optional if the channel is closed.
template <typename T, typename Handler = sched::NoHandler>
[[nodiscard]] sched::RecvCase<T, Handler> on_recv(const Chan<T>& chan, Handler handler = {}) {
  return {chan, std::move(handler)};
}

// An lvalue is copied. An rvalue is moved from only if this case is chosen, so it must last until select returns.
template <typename T, typename Value = T, std::invocable Handler = sched::NoHandler>
  requires std::convertible_to<Value, T>
[[nodiscard]] sched::SendCase<T, Handler> on_send(const Chan<T>& chan, Value&& value, Handler handler = {}) {
  return {chan, std::forward<Value>(value), std::move(handler)};
}

template <std::invocable Handler = sched::NoHandler>
[[nodiscard]] sched::DefaultCase<Handler> otherwise(Handler handler = {}) {
  return sched::DefaultCase<Handler>(std::move(handler));
}

// Returns the position of the chosen case. Throws ChannelError if that is a send on a closed channel.
template <sched::Case... Cases>
size_t select(Cases&&... cases) {
  constexpr size_t kDefaults = (size_t{Cases::kIsDefault} + ... + 0);
  static_assert(kDefaults <= 1, "a select has at most one otherwise()");
  std::array<sched::Operation, sizeof...(Cases)> operations{cases.operation()...};
  size_t chosen = 0;
  try {
    chosen = sched::select_operation(operations, kDefaults == 0);
  } catch (const ChannelError&) {
    (cases.lose(), ...);
    throw;
  }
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
  SelectCase(C&& inner) : case_(std::make_unique<Model<C>>(std::forward<C>(inner))) {}

 private:
  friend size_t select(std::span<SelectCase> cases);

  struct Interface {
    virtual ~Interface() = default;
    virtual bool is_default() const = 0;
    virtual sched::Operation operation() = 0;
    virtual void win(const sched::Operation& done) = 0;
    virtual void lose() = 0;
  };

  template <typename C>
  struct Model final : Interface {
    explicit Model(C&& from) : inner(std::move(from)) { inner.own_value(); }
    bool is_default() const override { return C::kIsDefault; }
    sched::Operation operation() override { return inner.operation(); }
    void win(const sched::Operation& done) override { inner.win(done); }
    void lose() override { inner.lose(); }

    C inner;
  };

  std::unique_ptr<Interface> case_;
};

size_t select(std::span<SelectCase> cases);

}  // namespace tern
