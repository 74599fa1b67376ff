#include "libc/signal_wait.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "libc/replaces_libc.h"
#include "tern/base/internal/thread.h"

namespace tern::base {
namespace {

// A cancellation point, made as glibc makes them. The frame must have nothing to destroy.
[[gnu::noinline]] int take_signal(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const long signal = syscall(SYS_rt_sigtimedwait, set, info, timeout, sizeof(uint64_t));
  pthread_setcanceltype(type, nullptr);
  if (signal > 0 && info != nullptr && info->si_code == SI_TKILL) info->si_code = SI_USER;  // What POSIX says of raise.
  return static_cast<int>(signal);
}

}  // namespace

int await_signal(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  const Thread* const thread = Thread::current();
  if (thread == nullptr || thread->in_runtime()) return take_signal(set, info, timeout);
  const BlockingScope scope;
  return take_signal(set, info, timeout);
}

}  // namespace tern::base

TERN_REPLACES_LIBC int sigtimedwait(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  return tern::base::await_signal(set, info, timeout);
}

TERN_REPLACES_LIBC int sigwaitinfo(const sigset_t* set, siginfo_t* info) {
  return tern::base::await_signal(set, info, nullptr);
}
