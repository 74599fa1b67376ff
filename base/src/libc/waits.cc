#include "libc/waits.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>
#include <optional>

#include "os/registers.h"
#include "tern/base/fiber.h"
#include "tern/base/no_preempt.h"
#include "tern/base/stack_walk.h"
#include "threads/registry.h"

namespace tern::base::libc {
namespace {

// A handler may want to jump out while the wait begins or ends, which must not be left half done. Then the handler is
// cut short, as if it had returned, and the jump is made once the change is over.
class Wait {
 public:
  // The thread's latest. No goroutine switches during one.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Wait* innermost = nullptr;

  Wait(const Call& call, BlockingCall::Kind kind) : call_(call), blocking_{.site = call.site, .kind = kind} {}

  TERN_INLINE Word run() {
    blocking_.context = describe_caller(context_);
    forward();
    return result_;
  }

  // For a jump from the handler whose signal frame is `context`, or null if that is not known.
  void leave_by(const Call& jump, std::byte* context) {
    if (!is_changing_ || context == nullptr) return end();
    pthread_sigmask(SIG_SETMASK, nullptr, &put_off_.emplace(jump).mask);
    return_from_signal(context);
  }

 private:
  struct Jump {
    explicit Jump(const Call& jump) : call(jump) {}

    Call call;
    sigset_t mask;  // The handler's, which the jump may be meant to keep.
  };

  TERN_INLINE void forward() {
    outer_ = innermost;
    compiler_fence();
    innermost = this;
    struct Ending {  // A cancellation unwinds.
      ~Ending() { wait.end(); }
      Wait& wait;
    } const ending{*this};
    scope_.emplace(blocking_, BlockingScope::Body::libc);
    compiler_fence();
    is_changing_ = false;
    compiler_fence();
    if (!put_off_) result_ = call_.forward();
  }

  void end() {
    is_changing_ = true;
    compiler_fence();
    if (scope_) scope_->end();
    compiler_fence();
    innermost = outer_;
    compiler_fence();
    if (!put_off_) return;
    pthread_sigmask(SIG_SETMASK, &put_off_->mask, nullptr);
    jumps(put_off_->call);
  }

  SavedContext context_;
  const Call& call_;
  BlockingCall blocking_;
  Word result_ = 0;
  Wait* outer_ = nullptr;
  bool is_changing_ = true;
  std::optional<BlockingScope> scope_;
  std::optional<Jump> put_off_;
};

// The signal frame of the handler that the caller runs in, or null.
std::byte* innermost_signal_frame() {
  struct Search {
    std::byte* last_sp = nullptr;
    std::byte* found = nullptr;
  } search;
  const auto visit = [](const Frame& frame, void* erased) {
    Search& own = *static_cast<Search*>(erased);
    if (frame.is_exact) own.found = own.last_sp;
    own.last_sp = frame.sp;
    return own.found == nullptr;
  };
  walk_stack(Frame::here(), visit, &search);
  return search.found;
}

bool is_wait(Word number, Word operation) {
  constexpr Word kIoUringEnter = 426, kEpollPwait2 = 441, kFutexWaitv = 449;  // Older headers lack these.
  if (number == SYS_futex) {
    const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
  }
  return number == kIoUringEnter || number == SYS_io_getevents || number == SYS_io_pgetevents ||
         number == kEpollPwait2 || number == kFutexWaitv;
}

bool passes_unseen(const Thread& thread) {
  return thread.in_runtime() || NoPreemptScope::is_active() || !Registry::has_its_threads();
}

}  // namespace

Word wait_in(const Call& call, BlockingCall::Kind kind) {
  return passes_unseen(*Thread::current()) ? call.forward() : Wait(call, kind).run();
}

void nap_for_lock(Nanos deadline) {
  SavedContext context;
  BlockingCall call{.site = __builtin_return_address(0), .kind = BlockingCall::Kind::takes_lock};
  call.context = describe_caller(context);
  const BlockingScope scope(call, BlockingScope::Body::user_code);
  nap_until(deadline);
}

Word uses_socket(const Call& call) {
  if (Thread::current() == nullptr || passes_unseen(*Thread::current())) return call.forward();
  // A failure sets every bit, and the call then fails in the same way.
  const bool can_wait = (fcntl(static_cast<int>(call.arguments[0]), F_GETFL) & O_NONBLOCK) == 0;
  return can_wait ? wait_in(call, BlockingCall::Kind::waits) : call.forward();
}

Word polls(const Call& call) {
  if (static_cast<int>(call.arguments[2]) != 0) return waits(call);
  const Word result = call.forward();
  // Even without a timeout, a signal makes it fail. None of Tern's reaches the second try.
  return static_cast<int>(result) < 0 && errno == EINTR ? waits(call) : result;
}

Word jumps(const Call& call) {
  while (Wait* const wait = Wait::innermost) {
    std::byte* const context = innermost_signal_frame();
    const StackBounds stack = Thread::current()->stack();
    const bool shares_stack = stack.contains(stack_pointer()) && stack.contains(wait);
    const StackBounds within{stack_pointer(), shares_stack ? reinterpret_cast<std::byte*>(wait) : context};
    if (within.contains(stack_pointer_in(call.first<void>()))) break;
    wait->leave_by(call, context);
  }
  return call.forward();
}

Word may_wait(const Call& call) { return is_wait(call.arguments[0], call.arguments[2]) ? waits(call) : call.forward(); }

}  // namespace tern::base::libc
