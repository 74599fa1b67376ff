#include "tern/base/signals.h"

#include <dlfcn.h>
#include <link.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <span>
#include <string_view>

#include "tern/base/no_preempt.h"
#include "tern/base/os.h"

// The linker's bounds of tern::malloc's code, if the program has it.
extern "C" [[gnu::weak]] const char __start_tern_no_preempt[], __stop_tern_no_preempt[];

namespace tern::base {
namespace {

constexpr size_t kSignalStackSize = size_t{64} << 10;

void (*fault_handler)(const Fault&) = nullptr;
void (*quit_handler)(const Fault&) = nullptr;
struct sigaction host_actions[SIGSEGV + 1];

const greg_t* registers_of(const void* context) { return static_cast<const ucontext_t*>(context)->uc_mcontext.gregs; }

Fault describe(const siginfo_t& info, const void* context, bool host_handles) {
  return {.signal = info.si_signo,
          .code = info.si_code,
          .address = static_cast<const std::byte*>(info.si_addr),
          .pc = static_cast<uintptr_t>(registers_of(context)[REG_RIP]),
          .sp = reinterpret_cast<const std::byte*>(registers_of(context)[REG_RSP]),
          .host_handles = host_handles};
}

void on_fault(int signal, siginfo_t* info, void* context) {
  const struct sigaction& host = host_actions[signal];
  const bool host_handles = host.sa_handler != SIG_DFL && host.sa_handler != SIG_IGN;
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

struct CodeRange {
  uintptr_t begin;
  uintptr_t end;

  bool contains(uintptr_t address) const { return address >= begin && address < end; }
};

std::array<CodeRange, 32> unpreemptible;
size_t unpreemptible_count = 0;

bool is_system_library(std::string_view path) {
  constexpr std::string_view kPrefixes[] = {"libc.so", "libpthread", "libstdc++", "libc++", "libgcc_s", "ld-linux"};
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.find("malloc") != std::string_view::npos ||
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

int note_object(dl_phdr_info* object, size_t /*size*/, void* malloc_address) {
  for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_X) == 0) continue;
    const uintptr_t begin = object->dlpi_addr + header.p_vaddr;
    const CodeRange code{begin, begin + header.p_memsz};
    // The program's name is empty. A malloc in there cannot be told from the rest of it.
    const bool has_malloc = *object->dlpi_name != '\0' && code.contains(reinterpret_cast<uintptr_t>(malloc_address));
    if (unpreemptible_count < unpreemptible.size() && (has_malloc || is_system_library(object->dlpi_name))) {
      unpreemptible[unpreemptible_count++] = code;
    }
  }
  return 0;
}

}  // namespace

void catch_faults(void (*handler)(const Fault&)) {
  fault_handler = handler;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) install(signal, on_fault, &host_actions[signal]);
}

void catch_quit(void (*handler)(const Fault&)) {
  struct sigaction host{};
  sigaction(SIGQUIT, nullptr, &host);
  if (host.sa_handler != SIG_DFL) return;
  quit_handler = handler;
  install(SIGQUIT, [](int, siginfo_t* info, void* context) { quit_handler(describe(*info, context, false)); }, nullptr);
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

void find_unpreemptible_code() {
  const CodeRange own{reinterpret_cast<uintptr_t>(__start_tern_no_preempt),
                      reinterpret_cast<uintptr_t>(__stop_tern_no_preempt)};
  unpreemptible[unpreemptible_count++] = own;
  dl_iterate_phdr(note_object, own.begin != own.end ? nullptr : dlsym(RTLD_DEFAULT, "malloc"));
}

bool is_preemptible(const void* context) {
  if (NoPreemptScope::is_active()) return false;
  const auto pc = static_cast<uintptr_t>(registers_of(context)[REG_RIP]);
  return std::ranges::none_of(std::span(unpreemptible).first(unpreemptible_count),
                              [&](const CodeRange& code) { return code.contains(pc); });
}

bool was_asleep(const void* context) {
  // The syscall instruction leaves its own end in rcx. To restart a call, the kernel steps back over it.
  constexpr greg_t kSyscallSize = 2;
  const greg_t* registers = registers_of(context);
  const greg_t behind = registers[REG_RCX] - registers[REG_RIP];
  return !NoPreemptScope::is_active() && (behind == kSyscallSize || (behind == 0 && registers[REG_RAX] == -EINTR));
}

}  // namespace tern::base
