// The signals of a crash.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tern::base {

struct Fault {
  int signal;
  const char* name;  // Such as "SEGV".
  const char* description;
  int code;
  bool lacks_address;  // As when the frame of another signal did not fit on the stack.
  const std::byte* address;
  uintptr_t pc;
  const std::byte* sp;
  bool host_handles;  // The program had a handler of its own, which runs next.
};

// `handler` runs on SIGSEGV, SIGBUS, SIGFPE and SIGILL, on the thread's signal stack if it has one. If it returns, the
// signal goes on to the program's earlier handler, or ends the process as it would have. A crash or an abort that
// follows a failed allocation is said to be that.
void catch_faults(void (*handler)(const Fault& fault));

// Installs `handler` for SIGQUIT, unless the program handles or ignores that.
void catch_quit(void (*handler)(const Fault& fault));

// Unless the program handles or ignores SIGPIPE: on the threads that `is_spared` says yes on, a write to a broken pipe
// fails with EPIPE and does not end the process. Unlike a mask or SIG_IGN, this does not pass to a new program.
void spare_from_broken_pipes(bool (*is_spared)());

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

}  // namespace tern::base
