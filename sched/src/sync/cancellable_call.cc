#include "tern/sched/cancellable_call.h"

#include <utility>

#include "tern/base/keep_errno.h"
#include "tern/sched/internal/inspect.h"

namespace tern::sched {

CancelWatch::CancelWatch(const Context& context, void (*interrupt)(void*), void* argument) {
  if (!context.done()) return;
  callback_ = context.on_cancel([this, interrupt, argument] {
    try {
      interrupt(argument);
    } catch (...) {
      failure_ = std::current_exception();
    }
    interrupted_.release();
  });
  is_watching_ = true;
}

// As after any blocking(), the goroutine is on the same thread and errno is the call's.
void CancelWatch::stop() {
  if (!std::exchange(is_watching_, false)) return;
  const ThreadPin pin;
  const base::KeepErrno keep;
  if (!callback_.stop()) interrupted_.acquire(WaitReason::semaphore, this);
}

void CancelWatch::finish() {
  stop();
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace tern::sched
