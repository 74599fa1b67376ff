// How the scheduler handles a closure whose type it does not know. Not for users.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/barrier.h"
#include "tern/gc/internal/captures.h"
#include "tern/gc/ptr.h"

namespace tern::sched {

struct ClosureType {
  size_t size;
  size_t alignment;
  bool moves_safely;                   // Moving it cannot throw, so the runtime may do it anywhere.
  void (*move)(void* to, void* from);  // Constructs `to`.
  void (*run)(void* closure);          // Calls and destroys it.
};

template <typename F>
struct Closure {
  static constexpr bool kMovesSafely = std::is_nothrow_move_constructible_v<F>;

  static void move(void* to, void* from) { ::new (to) F(std::move(*static_cast<F*>(from))); }

  // Where it waited it was a root. On the stack it is a local, which stays whole in memory until the call is over:
  // left to itself, the compiler would keep only those captures that the rest of the call reads.
  static void run(void* closure) {
    F* stored = static_cast<F*>(closure);
    F local(std::move(*stored));
    if constexpr (!std::is_empty_v<F>) gc::hold_on_stack(std::addressof(local), sizeof(F));
    stored->~F();
    if constexpr (!std::is_empty_v<F>) gc::forget_words(closure, sizeof(F));
    static_cast<void>(local());
    if constexpr (!std::is_empty_v<F>) base::escape(std::addressof(local));
  }

  static constexpr ClosureType kType{std::is_empty_v<F> ? 0 : sizeof(F), alignof(F), kMovesSafely, move, run};
};

// A managed closure that is to run later, on a goroutine of its own.
struct Task {
  void (*run)(Task& task);
};

template <typename F>
Ptr<Task> make_task(F function) {
  struct Typed : Task {
    explicit Typed(F&& from) : Task{call}, function(std::move(from)) {}
    static void call(Task& task) {
      const gc::CapturesInUse<Typed, gc::ChangesCaptures<F>> in_use(static_cast<Typed*>(&task));
      static_cast<void>(static_cast<Typed&>(task).function());
    }
    F function;
  };
  return gc::make_closure<Typed>(std::move(function));
}

// Calls the function object at `function`, for interfaces that take a function pointer and an argument.
template <typename F>
void call_erased(void* function) {
  (*static_cast<F*>(function))();
}

}  // namespace tern::sched
