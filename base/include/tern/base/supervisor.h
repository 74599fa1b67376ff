// The scheduler, as base sees it. These are base's only calls to a module above it.
#pragma once

#include <atomic>

namespace tern::base {

class Thread;

struct Supervisor {
  // Runs in the signal handler, in a RuntimeScope, when Thread::interrupt finds the thread in user code. `context` is
  // the handler's ucontext_t. It may sleep in Thread::while_safe.
  void (*on_interrupt)(Thread& thread, void* context);
  // Runs once between a fatal error's message and the exit, to add stack traces.
  void (*report_fatal_error)();
};

// Null until the first goroutine starts.
extern constinit std::atomic<const Supervisor*> supervisor;

}  // namespace tern::base
