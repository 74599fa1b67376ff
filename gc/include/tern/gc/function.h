// Function<R(Args...)>: std::function, with its callable in managed memory.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "tern/gc/internal/captures.h"

namespace tern {
namespace gc {

template <typename F>
inline constexpr bool kMayBeEmpty = std::is_pointer_v<F> || std::is_member_pointer_v<F>;
template <typename Signature>
inline constexpr bool kMayBeEmpty<std::function<Signature>> = true;
template <typename Signature>
inline constexpr bool kMayBeEmpty<Function<Signature>> = true;

template <typename StdFunction>
struct SignatureOf;
template <typename Signature>
struct SignatureOf<std::function<Signature>> : std::type_identity<Signature> {};

}  // namespace gc

// It keeps alive what it captures, by raw pointer or reference too. Cycles through its captures are collected, so an
// object may hold a callback that captures a Ptr to that object. It is trivially destructible: the collector destroys
// the callable. A copy has a copy of the callable, or shares one that can only be moved. Calling an empty one throws
// std::bad_function_call.
template <typename R, typename... Args>
class TERN_NEVER_PACKED Function<R(Args...)> {
 public:
  using result_type = R;

  constexpr Function() noexcept = default;
  constexpr Function(std::nullptr_t) noexcept {}

  template <typename F, typename Callable = std::decay_t<F>>
    requires(!std::same_as<Callable, Function> && std::is_invocable_r_v<R, Callable&, Args...>)
  Function(F&& callable) {  // NOLINT(bugprone-forwarding-reference-overload): the constraint leaves copies alone.
    if constexpr (gc::kMayBeEmpty<std::remove_cvref_t<F>>) {
      if (!callable) return;
    }
    callable_ = gc::make_closure<Callable>(std::forward<F>(callable));
    operations_ = &kOperations<Callable>;
  }

  Function(const Function& other) : operations_(other.operations_) {
    if (other) callable_ = operations_->copy(other.callable_);
  }
  Function(Function&& other) noexcept = default;
  Function& operator=(const Function& other) { return *this = Function(other); }
  Function& operator=(Function&& other) noexcept = default;

  explicit operator bool() const noexcept { return static_cast<bool>(callable_); }
  bool operator==(std::nullptr_t) const noexcept { return !callable_; }

  // The callable may assign to this Function while it runs.
  R operator()(Args... args) const {
    const Ptr<void> held = callable_;
    if (!held) std::__throw_bad_function_call();
    return operations_->call(held.get(), std::forward<Args>(args)...);
  }

#ifdef __cpp_rtti
  // The callable, if it is a T.
  template <typename T>
  T* target() noexcept {
    return target_type() == typeid(T) ? static_cast<T*>(callable_.get()) : nullptr;
  }
  template <typename T>
  const T* target() const noexcept {
    return const_cast<Function*>(this)->target<T>();
  }
  const std::type_info& target_type() const noexcept { return callable_ ? *operations_->type : typeid(void); }
#endif

  void swap(Function& other) noexcept { std::swap(*this, other); }

 private:
  struct Operations {
    R (*call)(void* callable, Args&&... args);
    Ptr<void> (*copy)(const Ptr<void>& callable);
    const std::type_info* type = nullptr;
  };

  template <typename Callable>
  static R call(void* callable, Args&&... args) {
    const gc::CapturesInUse<Callable, gc::ChangesCaptures<Callable, Args...>> in_use(static_cast<Callable*>(callable));
    return static_cast<R>(std::invoke(*static_cast<Callable*>(callable), std::forward<Args>(args)...));
  }

  template <typename Callable>
  static Ptr<void> copy(const Ptr<void>& callable) {
    if constexpr (std::is_copy_constructible_v<Callable>) {
      return gc::make_closure<Callable>(*static_cast<const Callable*>(callable.get()));
    } else {
      return callable;
    }
  }

  template <typename Callable>
  static constexpr Operations kOperations{&call<Callable>, &copy<Callable>,
#ifdef __cpp_rtti
                                          &typeid(Callable)
#endif
  };

  Ptr<void> callable_;
  const Operations* operations_ = nullptr;  // Meaningless while there is no callable.
};

template <typename F>
Function(F) -> Function<typename gc::SignatureOf<decltype(std::function(std::declval<F>()))>::type>;

}  // namespace tern
