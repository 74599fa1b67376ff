// Cancellation and deadlines that spread down a tree of calls, as in Go's context package.
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <system_error>
#include <utility>

#include "tern/fwd.h"
#include "tern/gc/make.h"
#include "tern/gc/ptr.h"
#include "tern/sched/chan.h"
#include "tern/sched/internal/closure.h"
#include "tern/sched/internal/context_value.h"
#include "tern/sched/result.h"
#include "tern/sched/time.h"

namespace tern {

// What Context::on_cancel returns. Dropping it changes nothing.
class CancelCallback {
 public:
  // Returns whether this kept the function from running.
  bool stop() const;

 private:
  friend class Context;

  Ptr<sched::ContextNode> node_;
};

// A copyable handle whose methods may be called from anywhere. A default-constructed one is never cancelled.
// A parent holds on to each child until that is cancelled, so cancel a child once its work is over (see CancelGuard).
class Context {
 public:
  Context() = default;

  // Children. Each is cancelled with this context, by its own cancel(), or at its deadline.
  [[nodiscard]] Context with_cancel() const;
  [[nodiscard]] Context with_timeout(Duration timeout) const;
  [[nodiscard]] Context with_deadline(Time deadline) const;

  // This context, carrying a value that its descendants look up by type.
  template <typename T>
  [[nodiscard]] Context with_value(T value) const {
    Context result = *this;
    result.values_ = make<sched::TypedContextValue<T>>(std::move(value));
    result.values_->key = &sched::TypedContextValue<T>::type_key;
    result.values_->outer = values_;
    return result;
  }
  // The nearest value of type T, or null. It lasts as long as the context.
  template <typename T>
  const T* value() const {
    using Typed = sched::TypedContextValue<T>;
    for (const sched::ContextValue* entry = values_.get(); entry != nullptr; entry = entry->outer.get()) {
      if (entry->key == &Typed::type_key) return &static_cast<const Typed*>(entry)->value;
    }
    return nullptr;
  }
  // The same values, but never cancelled.
  [[nodiscard]] Context without_cancel() const;

  // Cancels this context and its descendants. Only the first call counts, and none does on a default-constructed one.
  // Every call returns only once all descendants are cancelled.
  void cancel(std::error_code cause = Error::canceled) const;

  // Closed on cancellation. Nil if that cannot happen.
  Chan<Unit> done() const;
  // Zero until cancellation, and then Error::canceled or Error::deadline_exceeded.
  std::error_code err() const;
  // What the first cancel() was given, here or in an ancestor. Otherwise as err().
  std::error_code cause() const;
  std::optional<Time> deadline() const;

  // Runs `function` on a new goroutine on cancellation, or now if that has happened.
  template <typename F>
  CancelCallback on_cancel(F function) const {
    static_assert(std::invocable<F&>, "on_cancel takes a function without arguments: write on_cancel([=] { f(x); })");
    return add_callback(sched::make_task(std::move(function)));
  }

 private:
  friend class sched::Descriptor;

  sched::Channel* done_channel() const;
  CancelCallback add_callback(const Ptr<sched::Task>& task) const;

  Ptr<sched::ContextNode> node_;
  Ptr<sched::ContextValue> values_;
};

// Cancels a context at the end of a scope, like Go's `defer cancel()`.
class CancelGuard {
 public:
  [[nodiscard("give it a name, or it ends at once")]] explicit CancelGuard(Context context)
      : context_(std::move(context)) {}
  ~CancelGuard() { context_.cancel(); }
  CancelGuard(const CancelGuard&) = delete;
  CancelGuard& operator=(const CancelGuard&) = delete;

 private:
  Context context_;
};

// A child of `parent` that is cancelled when one of `signals` arrives. Once it is cancelled, for whatever reason, the
// signals act as they did before, so a second Ctrl-C ends a slow shutdown. Throws std::invalid_argument for a signal
// that cannot be caught or that the runtime needs.
[[nodiscard]] Context notify_context(const Context& parent, std::initializer_list<int> signals);

}  // namespace tern
