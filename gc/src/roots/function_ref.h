#pragma once

#include <utility>

namespace tern::gc {

// A callable that is borrowed for the length of a call. Unlike std::function it never allocates.
template <typename Signature>
class FunctionRef;

template <typename... Args>
class FunctionRef<void(Args...)> {
 public:
  template <typename Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* erased, Args... args) {
          (*static_cast<const Callable*>(erased))(std::forward<Args>(args)...);
        }) {}

  void operator()(Args... args) const { call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  void (*call_)(const void*, Args...);
};

}  // namespace tern::gc
