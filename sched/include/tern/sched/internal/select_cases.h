// What on_recv, on_send and otherwise return. Not for users.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/captures.h"
#include "tern/sched/chan.h"

namespace tern::sched {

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
    } else if constexpr (std::invocable<Handler&>) {  // Otherwise on_recv has said what is wrong.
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
      box_ = Box<T>(std::in_place, static_cast<std::conditional_t<kLends, T&&, const T&>>(value()));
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
  [[no_unique_address]] std::conditional_t<kBoxed<T>, Box<T>, Unit> box_;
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

// A case of any type, for SelectCase.
struct AnyCase {
  virtual ~AnyCase() = default;
  virtual bool is_default() const = 0;
  virtual Operation operation() = 0;
  virtual void win(const Operation& done) = 0;
  virtual void lose() = 0;
};

template <typename C>
struct CaseHolder final : AnyCase {
  explicit CaseHolder(C&& from) : inner(std::move(from)) { inner.own_value(); }
  bool is_default() const override { return C::kIsDefault; }
  Operation operation() override { return inner.operation(); }
  void win(const Operation& done) override {
    const gc::CapturesInUse<CaseHolder, true> in_use(this);
    inner.win(done);
  }
  void lose() override { inner.lose(); }

  C inner;
};

}  // namespace tern::sched
