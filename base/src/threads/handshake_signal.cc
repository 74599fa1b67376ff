// Raw calls, since the C library refuses to touch this signal. They also pass by TSan, which would put it off until the
// thread called into it, as a loop without calls never does.
#include "threads/handshake_signal.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "tern/base/fatal.h"
#include "tern/base/keep_errno.h"
#include "threads/registry.h"

namespace tern::base {
namespace {

constexpr int kSignal = __SIGRTMIN + 1;  // SIGSETXID, as nptl(7) calls it.

// A set of signals, and an action, as the kernel takes them.
using SignalBits = uint64_t;
struct KernelAction {
  void (*handler)(int, siginfo_t*, void*);
  uint64_t flags;
  void (*restorer)();
  SignalBits mask;
};

constexpr SignalBits bit_of(int signal) { return SignalBits{1} << (signal - 1); }
constexpr SignalBits kAllButFaults = ~(bit_of(SIGSEGV) | bit_of(SIGBUS));

KernelAction libcs_action;  // Its address marks Tern's signals.

void on_signal(int signal, siginfo_t* info, void* context) {
  if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &libcs_action) {
    return Registry::on_signal(static_cast<uint32_t>(info->si_timerid), context);
  }
  libcs_action.handler(signal, info, context);
}

// Not before there is a thread to send it to: glibc installs its handler as it starts the first.
bool install() {
  syscall(SYS_rt_sigaction, kSignal, nullptr, &libcs_action, sizeof(SignalBits));
  if ((libcs_action.flags & SA_SIGINFO) == 0)
    fatal("the C library has no handler for signal %d. Is it glibc?", kSignal);
  // On the signal stack, if the thread has one: it may be running Go, or a fiber, on a stack without room for a signal.
  // No handler of the host's runs on top of it, because its Ptrs might need the locks that a handshake holds.
  const KernelAction action{on_signal, libcs_action.flags | SA_ONSTACK | SA_RESTART, libcs_action.restorer,
                            kAllButFaults};
  return syscall(SYS_rt_sigaction, kSignal, &action, nullptr, sizeof(SignalBits)) == 0;
}

}  // namespace

int send_handshake_signal(int os_id, uint32_t ticket) {
  const KeepErrno keep;
  static const bool kInstalled = install();
  TERN_CHECK(kInstalled);
  siginfo_t info{};
  // exec discards a timer's pending signals. Any other would end the new program, which has no handler yet.
  info.si_code = SI_TIMER;
  info.si_value.sival_ptr = &libcs_action;
  info.si_timerid = static_cast<int>(ticket);
  return syscall(SYS_rt_tgsigqueueinfo, getpid(), os_id, kSignal, &info) == 0 ? 0 : errno;
}

void unblock_handshake_signal() {
  constexpr SignalBits kBit = bit_of(kSignal);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &kBit, nullptr, sizeof kBit);
}

sigset_t all_signals_but_faults() {
  sigset_t set{};
  std::memcpy(&set, &kAllButFaults, sizeof kAllButFaults);
  return set;
}

}  // namespace tern::base
