// The list of thread records, and the steps of a handshake that reach into them.
#pragma once

#include <csignal>

#include "tern/base/handshake.h"
#include "tern/base/internal/thread.h"
#include "tern/base/lifeline.h"
#include "tern/base/lock.h"
#include "threads/roster.h"
#include "threads/signal_ticket.h"

namespace tern::base {

// What every Thread really is.
struct ThreadRecord : Thread {
  static ThreadRecord& of(Thread& thread) { return static_cast<ThreadRecord&>(thread); }

  // Roster's.
  ThreadRecord* next_awake = nullptr;
  ThreadRecord* next_unused = nullptr;
  ThreadRecord* next_asked = nullptr;
  bool is_listed_awake = false;
  AsideHook hook = nullptr;

  Lifeline lifeline;
  SignalTicket ticket;
  // The handler's. A signal stack or a fiber may have room for the kernel's frame and little more. Only what is
  // touched is resident.
  alignas(kCacheLine) std::byte handler_stack[size_t{64} << 10];
};

class Registry {
 public:
  // Held for the whole of a handshake, so a new record is either in one or created after it.
  static inline constinit Lock lock;
  // Records are only ever added. A detached one stays safe, with nothing to scan, until a thread takes it over.
  static inline constinit std::atomic<Thread*> newest{nullptr};

  static inline constinit Roster roster;

  // False in a child that lacks the threads which Tern ran on, whichever kind of fork made it. For attached threads.
  static bool has_its_threads() { return *unforked; }

  // In thread.cc.
  static Thread& attach();
  static void detach(Thread& thread);
  static void after_fork_in_child();
  static void on_signal(uint32_t ticket, void* context);
  // Unless it is safe, or has one coming that is not overdue. Returns 0 or an errno value.
  static int send_signal(Thread& thread);
  static int resend_overdue_signal(Thread& thread);

  // In handshake.cc.
  static Nanos run_handshake(HandshakeAction action, const HandshakeOptions& options);
  static void answer(Thread& thread, const Snapshot& snapshot);
  static void notify_requester();
  static bool try_stop_world(Nanos deadline) TERN_REQUIRES(lock);
  static void start_world();
  static void for_each_stopped(HandshakeAction action);

 private:
  // In thread.cc.
  static Thread* take_unused_record();
  static void handle_interrupt(void* record);
  static void handle_signal(void* record);
  static int send_ticket(Thread& thread, uint32_t ticket, bool may_have_one_coming);
  static bool has_ended(Thread& thread);
  static void bury(Thread& thread) TERN_REQUIRES(lock);

  // In handshake.cc.
  static int rouse(Thread& thread) TERN_REQUIRES(lock);
  static bool claim(Thread& thread) TERN_REQUIRES(lock);
  static void release(Thread& thread);
  static void prefetch_stack(const Thread* thread);

  static inline bool* unforked = nullptr;  // On a page that the kernel clears in a child.
};

}  // namespace tern::base
