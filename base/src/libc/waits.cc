#include "libc/waits.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "tern/base/fiber.h"
#include "tern/base/no_preempt.h"
#include "tern/base/supervisor.h"
#include "threads/registry.h"

// glibc runs these handlers when longjmp leaves their frame, as it does from a handler that puts a time limit on a
// call.
extern "C" {
void _pthread_cleanup_push(_pthread_cleanup_buffer* buffer, void (*handler)(void*), void* argument) noexcept;
void _pthread_cleanup_pop(_pthread_cleanup_buffer* buffer, int execute) noexcept;
}

namespace tern::base::libc {
namespace {

class Wait {
 public:
  explicit Wait(BlockingCall& call) : scope_(call, BlockingScope::Body::libc) {
    _pthread_cleanup_push(&on_jump_, [](void* self) { static_cast<Wait*>(self)->scope_.end(); }, this);
  }
  ~Wait() { _pthread_cleanup_pop(&on_jump_, 0); }
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;

 private:
  BlockingScope scope_;
  _pthread_cleanup_buffer on_jump_;
};

bool is_wait(Word number, Word operation) {
  constexpr Word kEpollPwait2 = 441, kFutexWaitv = 449;  // Older headers lack these.
  if (number == SYS_futex) {
    const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
  }
  return number == SYS_io_uring_enter || number == SYS_io_getevents || number == SYS_io_pgetevents ||
         number == kEpollPwait2 || number == kFutexWaitv;
}

}  // namespace

Word wait_in(const Call& call, bool ends_by_itself) {
  if (Thread::current()->in_runtime() || NoPreemptScope::is_active() || !Registry::has_its_threads()) {
    return call.forward();
  }
  struct Frame {
    const Call& call;
    BlockingCall blocking;
    Word result = 0;
  } frame{call, {.site = call.site, .ends_by_itself = ends_by_itself}};
  const auto body = [](void* erased) {
    Frame& own = *static_cast<Frame*>(erased);
    const Wait wait(own.blocking);
    own.result = own.call.forward();
  };
  call_with_context(&frame.blocking.context, body, &frame);
  return frame.result;
}

Word may_wait(const Call& call) { return is_wait(call.arguments[0], call.arguments[2]) ? waits(call) : call.forward(); }

}  // namespace tern::base::libc
