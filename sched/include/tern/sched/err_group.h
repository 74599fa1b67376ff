// Goroutines that work on one task and fail together, as in golang.org/x/sync/errgroup.
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <exception>
#include <optional>
#include <system_error>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tern/fwd.h"
#include "tern/sched/context.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/result.h"
#include "tern/sched/semaphore.h"
#include "tern/sched/sync.h"

namespace tern {
namespace sched {

// Other libraries' ways to fail, such as rpc::Result and grpc::Status.
template <typename R>
concept StatusOrValue = requires(R result) {
  result.status();
  result.value();
};
template <typename R>
concept Status = requires(R status) { status.ok(); };

}  // namespace sched

// A task fails by throwing, or by returning a Result or a std::error_code with an error, which counts as throwing
// std::system_error. A failed rpc::Result counts as what its value() throws.
// The first failure cancels context(), and wait() rethrows it. Later ones are dropped.
//
// No task outlives the group, so `[&]` is safe for what was declared before it. Every method but set_limit may be
// called from any goroutine or thread.
class ErrGroup {
 public:
  ErrGroup() : ErrGroup(Context()) {}
  explicit ErrGroup(const Context& parent) : context_(parent.with_cancel()) {}
  // Cancels the context and waits for the tasks. It never throws: only wait() reports a failure.
  ~ErrGroup();
  ErrGroup(const ErrGroup&) = delete;
  ErrGroup& operator=(const ErrGroup&) = delete;

  // A child of the parent. It is cancelled by the first failure, or when wait() returns. If that failure is a
  // std::system_error, its code is the context's cause().
  const Context& context() const { return context_; }

  // At most `count` tasks run at once. A negative count means no limit, as at first. Throws std::invalid_argument for
  // zero, and std::logic_error while tasks run.
  void set_limit(int64_t count);

  // Starts a task as tern::go does, after waiting for room under the limit.
  template <typename F, typename... Arguments>
    requires(!std::same_as<F, GoOptions>)
  TERN_INLINE void go(F function, Arguments... arguments) {
    start(nullptr, WhenFull::wait, function, arguments...);
  }
  template <typename F, typename... Arguments>
  TERN_INLINE void go(const GoOptions& options, F function, Arguments... arguments) {
    start(&options, WhenFull::wait, function, arguments...);
  }

  // Returns false, and starts nothing, if there is no room.
  template <typename F, typename... Arguments>
    requires(!std::same_as<F, GoOptions>)
  [[nodiscard]] TERN_INLINE bool try_go(F function, Arguments... arguments) {
    return start(nullptr, WhenFull::refuse, function, arguments...);
  }
  template <typename F, typename... Arguments>
  [[nodiscard]] TERN_INLINE bool try_go(const GoOptions& options, F function, Arguments... arguments) {
    return start(&options, WhenFull::refuse, function, arguments...);
  }

  // As go, but the caller runs the task itself. For the last task before wait(), that saves a goroutine and its stack.
  template <std::invocable F>
  void run(F function) {
    Job<F> job{{}, std::move(function), {}};
    gc::hold_on_stack(&job, sizeof job);
    enter(WhenFull::wait);
    job.place.group = this;
    job();
  }

  // Waits until all tasks have returned and been destroyed, then rethrows the first failure.
  void wait();

 private:
  enum class WhenFull : bool { wait, refuse };

  // A task's place under the limit.
  struct Place {
    Place() = default;
    Place(Place&& other) noexcept : group(std::exchange(other.group, nullptr)) {}
    ~Place() {
      if (group != nullptr) group->leave();
    }

    ErrGroup* group = nullptr;
  };

  template <typename F, typename... Arguments>
  struct Job {
    void operator()() {
#ifdef __cpp_exceptions
      try {
        run();
      } catch (const std::system_error& error) {
        place.group->fail(std::current_exception(), error.code());
      } catch (...) {
        place.group->fail(std::current_exception(), Error::canceled);
      }
#else
      run();
#endif
    }

    TERN_INLINE void run() {
      using R = std::remove_cvref_t<std::invoke_result_t<F&, Arguments...>>;
      if constexpr (sched::kIsResult<R>) {
        place.group->check(std::apply(function, std::move(arguments)).error());
      } else if constexpr (std::same_as<R, std::error_code> || std::same_as<R, Error>) {
        place.group->check(std::apply(function, std::move(arguments)));
      } else if constexpr (sched::StatusOrValue<R>) {
        static_cast<void>(std::apply(function, std::move(arguments)).value());
      } else {
        static_assert(!sched::Status<R>, "an ErrGroup would drop this status: have the task throw if it is not ok()");
        static_cast<void>(std::apply(function, std::move(arguments)));
      }
    }

    Place place;  // First, so that it is given up only once what the task owns has been destroyed.
    F function;
    [[no_unique_address]] std::tuple<Arguments...> arguments;
  };

  template <typename F, typename... Arguments>
  TERN_INLINE bool start(const GoOptions* options, WhenFull when_full, F& function, Arguments&... arguments) {
    if constexpr (sched::check_call<F, Arguments...>()) {
      Job<F, Arguments...> job{{}, std::move(function), std::tuple<Arguments...>(std::move(arguments)...)};
      gc::hold_on_stack(&job, sizeof job);  // Its raw captures, for as long as it waits for room.
      if (!enter(when_full)) return false;
      job.place.group = this;
      sched::spawn_call(options, &tasks_, job);
    }
    return true;
  }

  bool enter(WhenFull when_full);
  void leave();
  void check(std::error_code error);
  void fail(std::exception_ptr failure, std::error_code cause);

  Context context_;
  std::optional<Semaphore> limit_;
  std::atomic<int64_t> places_{0};  // Taken or waited for.
  std::atomic<bool> has_failed_{false};
  std::exception_ptr failure_;  // Written by the task that set has_failed_, and read once all have ended.
  WaitGroup tasks_;
};

}  // namespace tern
