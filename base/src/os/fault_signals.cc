#include "tern/base/fault_signals.h"

#include <cerrno>
#include <csignal>
#include <initializer_list>

#include "os/registers.h"
#include "tern/base/fatal.h"
#include "tern/base/internal/os.h"

namespace tern::base {
namespace {

constexpr size_t kSignalStackSize = size_t{64} << 10;  // The kernel's frame takes up to 11 KiB, and the unwinder a few.

void (*fault_handler)(const Fault&) = nullptr;
void (*quit_handler)(const Fault&) = nullptr;
struct sigaction host_actions[SIGSEGV + 1];

struct SignalNames {
  const char* name;
  const char* description;
};

// Before 2.32, glibc has no way to ask that is safe in a handler.
SignalNames names_of(int signal) {
  switch (signal) {
    case SIGSEGV:
      return {"SEGV", "Segmentation fault"};
    case SIGBUS:
      return {"BUS", "Bus error"};
    case SIGFPE:
      return {"FPE", "Floating point exception"};
    case SIGILL:
      return {"ILL", "Illegal instruction"};
    case SIGQUIT:
      return {"QUIT", "Quit"};
    default:
      TERN_CHECK(signal == SIGABRT);
      return {"ABRT", "Aborted"};
  }
}

Fault describe(const siginfo_t& info, const void* context, bool host_handles) {
  return {.signal = info.si_signo,
          .name = names_of(info.si_signo).name,
          .description = names_of(info.si_signo).description,
          .code = info.si_code,
          .lacks_address = info.si_code == SI_KERNEL,
          .address = static_cast<const std::byte*>(info.si_addr),
          .pc = interrupted_pc(context),
          .sp = reinterpret_cast<const std::byte*>(registers_of(context)[REG_RSP]),
          .host_handles = host_handles};
}

// Many libraries, gRPC among them, abort without a word when malloc fails, or use the null that it returned.
void name_memory_as_the_cause(int signal) {
  if (errno != ENOMEM) return;
  print("fatal error: out of memory: SIG%s came after an allocation had failed (%s)\n", names_of(signal).name,
        kMemoryLimits);
}

void on_abort(int signal, siginfo_t* /*info*/, void* /*context*/) {
  name_memory_as_the_cause(signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
}

bool host_leaves_alone(int signal) {
  struct sigaction host{};
  sigaction(signal, nullptr, &host);
  return host.sa_handler == SIG_DFL;
}

void on_fault(int signal, siginfo_t* info, void* context) {
  const struct sigaction& host = host_actions[signal];
  const bool host_handles = host.sa_handler != SIG_DFL && host.sa_handler != SIG_IGN;
  if (!host_handles) name_memory_as_the_cause(signal);
  fault_handler(describe(*info, context, host_handles));
  if (!host_handles || (host.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
  if (!host_handles) {
    raise(signal);  // Arrives when this handler returns, so a core dump shows the faulting instruction.
  } else if ((host.sa_flags & SA_SIGINFO) != 0) {
    host.sa_sigaction(signal, info, context);
  } else {
    host.sa_handler(signal);
  }
}

void install(int signal, void (*handler)(int, siginfo_t*, void*), struct sigaction* previous) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigaction(signal, &action, previous);
}

}  // namespace

void catch_faults(void (*handler)(const Fault&)) {
  fault_handler = handler;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) install(signal, on_fault, &host_actions[signal]);
  if (host_leaves_alone(SIGABRT)) install(SIGABRT, on_abort, nullptr);
}

void catch_quit(void (*handler)(const Fault&)) {
  if (!host_leaves_alone(SIGQUIT)) return;
  quit_handler = handler;
  install(SIGQUIT, [](int, siginfo_t* info, void* context) { quit_handler(describe(*info, context, false)); }, nullptr);
}

void spare_from_broken_pipes(bool (*is_spared)()) {
  if (!host_leaves_alone(SIGPIPE)) return;
  static const auto spares = is_spared;
  const auto handler = [](int signal, siginfo_t* /*info*/, void* /*context*/) {
    if (spares()) return;
    std::signal(signal, SIG_DFL);
    raise(signal);
  };
  install(SIGPIPE, handler, nullptr);
}

SignalStack::SignalStack() {
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  if ((stack.ss_flags & SS_DISABLE) == 0) return;  // A sanitizer has installed one.
  memory_ = static_cast<std::byte*>(map_zeroed(kSignalStackSize));
  stack = {.ss_sp = memory_, .ss_flags = 0, .ss_size = kSignalStackSize};
  sigaltstack(&stack, nullptr);
}

SignalStack::~SignalStack() {
  if (memory_ == nullptr) return;
  const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  sigaltstack(&none, nullptr);
  unreserve(memory_, kSignalStackSize);
}

}  // namespace tern::base
