#include "handshake_signal.h"

#include <pthread.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "registry.h"
#include "replaces_libc.h"
#include "tern/base/fatal.h"
#include "tern/base/keep_errno.h"
#include "tern/base/sanitizer.h"

// glibc's other name for sigaction, which sanitizers do not intercept. TSan would put the signal off until the thread
// called into it, and a loop without calls never does.
extern "C" int __sigaction(int signal, const struct sigaction* action, struct sigaction* old);

namespace tern::base {
namespace {

// A set of signals as the kernel takes it.
using SignalBits = uint64_t;

constexpr SignalBits bit_of(int signal) { return SignalBits{1} << (signal - 1); }

constexpr SignalBits kHandshakeBit = bit_of(kHandshakeSignal);
// For pthread_cancel and setuid. glibc lets no thread block them.
constexpr SignalBits kLibcsOwnBits = bit_of(__SIGRTMIN) | bit_of(__SIGRTMIN + 1);

struct sigaction host_action;
[[gnu::tls_model("initial-exec")]] thread_local bool is_in_host_handler = false;

SignalBits bits_of(const sigset_t& set) {
  SignalBits bits = 0;
  std::memcpy(&bits, &set, sizeof bits);
  return bits;
}

int change_mask(int how, const SignalBits* bits, void* old) {
  return static_cast<int>(syscall(SYS_rt_sigprocmask, how, bits, old, sizeof(SignalBits)));
}

// The host's call never blocks the signal. It stays as it is, which in a handler may be blocked.
int change_hosts_mask(int how, const sigset_t* set, sigset_t* old) {
  if (set == nullptr) return change_mask(how, nullptr, old);
  SignalBits bits = bits_of(*set) & ~kLibcsOwnBits;
  if (how != SIG_UNBLOCK && (bits & kHandshakeBit) != 0 && Thread::current() != nullptr) {
    SignalBits present = 0;
    change_mask(SIG_BLOCK, nullptr, &present);
    bits &= present | ~kHandshakeBit;
  }
  return change_mask(how, &bits, old);
}

// A cancellation point, made as glibc makes them. The frame must have nothing to destroy.
[[gnu::noinline]] int take_signal(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const long signal = syscall(SYS_rt_sigtimedwait, set, info, timeout, sizeof(SignalBits));
  pthread_setcanceltype(type, nullptr);
  if (signal > 0 && info != nullptr && info->si_code == SI_TKILL) info->si_code = SI_USER;  // What POSIX says of raise.
  return static_cast<int>(signal);
}

int await_signal(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  const Thread* const thread = Thread::current();
  if (thread == nullptr || thread->in_runtime()) return take_signal(set, info, timeout);
  const BlockingScope scope;
  return take_signal(set, info, timeout);
}

}  // namespace

bool take_handshake_signal() {
  static std::atomic<bool> busy{false};
  if (busy.exchange(true)) return false;
  const RacesIgnored ignored;  // TSan sees the copy below, but not `busy`.
  struct sigaction present{};
  __sigaction(kHandshakeSignal, nullptr, &present);
  const bool is_missing = present.sa_sigaction != Registry::on_signal;
  if (is_missing) {
    host_action = present;
    struct sigaction action{};
    action.sa_sigaction = Registry::on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    // A host's handler must not run on top of a handshake, whose locks its Ptrs might need.
    sigfillset(&action.sa_mask);
    for (const int fault : {SIGSEGV, SIGBUS}) sigdelset(&action.sa_mask, fault);
    TERN_CHECK(__sigaction(kHandshakeSignal, &action, nullptr) == 0);
  }
  busy = false;
  return is_missing;
}

void pass_to_host(siginfo_t* info, void* context) {
  if (host_action.sa_handler == SIG_DFL || host_action.sa_handler == SIG_IGN) return;
  if (std::exchange(is_in_host_handler, true)) return;  // It has passed the signal back.
  if ((host_action.sa_flags & SA_SIGINFO) != 0) {
    host_action.sa_sigaction(kHandshakeSignal, info, context);
  } else {
    host_action.sa_handler(kHandshakeSignal);
  }
  is_in_host_handler = false;
}

sigset_t swap_signal_mask(const sigset_t& mask) {
  const SignalBits bits = bits_of(mask);
  sigset_t before{};
  change_mask(SIG_SETMASK, &bits, &before);
  return before;
}

void unblock_handshake_signal() { change_mask(SIG_UNBLOCK, &kHandshakeBit, nullptr); }
void send_handshake_signal(int os_id) { syscall(SYS_tgkill, getpid(), os_id, kHandshakeSignal); }

}  // namespace tern::base

TERN_REPLACES_LIBC int sigprocmask(int how, const sigset_t* set, sigset_t* old) noexcept {
  return tern::base::change_hosts_mask(how, set, old);
}

TERN_REPLACES_LIBC int pthread_sigmask(int how, const sigset_t* set, sigset_t* old) noexcept {
  const tern::base::KeepErrno keep;
  return tern::base::change_hosts_mask(how, set, old) == 0 ? 0 : errno;
}

TERN_REPLACES_LIBC int sigtimedwait(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  return tern::base::await_signal(set, info, timeout);
}

TERN_REPLACES_LIBC int sigwaitinfo(const sigset_t* set, siginfo_t* info) {
  return tern::base::await_signal(set, info, nullptr);
}

TERN_REPLACES_LIBC int sigwait(const sigset_t* set, int* signal) {
  const auto taken = static_cast<int>(TEMP_FAILURE_RETRY(tern::base::await_signal(set, nullptr, nullptr)));
  if (taken < 0) return errno;
  *signal = taken;
  return 0;
}

// Any thread may come to read the descriptor, so it never reports the signal.
TERN_REPLACES_LIBC int signalfd(int fd, const sigset_t* set, int flags) noexcept {
  const tern::base::SignalBits bits = tern::base::bits_of(*set) & ~tern::base::kHandshakeBit;
  return static_cast<int>(syscall(SYS_signalfd4, fd, &bits, sizeof bits, flags));
}
