// The scheduler, as base sees it. Base's only other calls to a module above it are Thread::after_unlock and LockUsher.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tern/base/nanos.h"

namespace tern::base {

class Thread;

// A call that may block its thread: a wrapped function of libc's, or the body of blocking().
struct BlockingCall {
  enum class Kind : uint8_t { waits, sleeps, takes_lock, declared };

  const void* site;  // Tells calls that tend to wait from others.
  Kind kind;
  std::byte* context = nullptr;  // The caller's: see fiber.h.

  // The scheduler's notes.
  bool is_outermost = false;
  Nanos began = 0;
};

struct Supervisor {
  // Runs in the signal handler, in a RuntimeScope, when Thread::interrupt finds the thread in user code. `context` is
  // the handler's ucontext_t. It may sleep in Thread::while_safe.
  void (*on_interrupt)(Thread& thread, void* context);
  // Runs once between a fatal error's message and the exit, to add stack traces.
  void (*report_fatal_error)();
  // Before and after a goroutine's call, in a RuntimeScope. They do not allocate.
  void (*begin_call)(BlockingCall& call);
  void (*end_call)(BlockingCall& call);
  // A goroutine has taken (1) or given up (-1) one of libc's locks, which may know its owner by the thread.
  void (*count_lock)(bool has_owner, int change);
};

// Null until the first goroutine starts.
extern constinit std::atomic<const Supervisor*> supervisor;

}  // namespace tern::base
