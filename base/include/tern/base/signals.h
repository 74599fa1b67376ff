// Crash signals, and what a signal handler can tell about the code that it interrupted.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tern::base {

struct Fault {
  int signal;
  int code;
  const std::byte* address;
  uintptr_t pc;
  const std::byte* sp;
  bool host_handles;  // The program had a handler of its own, which runs next.
};

// `handler` runs on SIGSEGV, SIGBUS, SIGFPE and SIGILL, on the thread's signal stack if it has one. If it returns, the
// signal goes on to the program's earlier handler, or ends the process as it would have.
void catch_faults(void (*handler)(const Fault& fault));

// Installs `handler` for SIGQUIT, unless the program handles or ignores that.
void catch_quit(void (*handler)(const Fault& fault));

// Gives the thread a stack for fault handlers, which it needs once its own has overflowed.
class SignalStack {
 public:
  SignalStack();
  ~SignalStack();
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;

 private:
  std::byte* memory_ = nullptr;
};

// Notes where the C and C++ libraries, the loader and malloc lie. Call it once, before is_preemptible.
void find_unpreemptible_code();

// Whether the code that a handler's `context` interrupted can wait a long time without holding up the runtime.
bool is_preemptible(const void* context);

// Whether the signal found the thread asleep in a system call, and outside any NoPreemptScope.
bool was_asleep(const void* context);

}  // namespace tern::base
