// The list of thread records, and the steps of a handshake that reach into them.
#pragma once

#include <csignal>

#include "tern/base/handshake.h"
#include "tern/base/lock.h"
#include "tern/base/thread.h"

namespace tern::base {

class Registry {
 public:
  // Held for the whole of a handshake, so a new record is either in one or created after it.
  static inline constinit Lock lock;
  // Records are only ever added. A detached one stays safe, with nothing to scan, until a thread takes it over.
  static inline constinit std::atomic<Thread*> newest{nullptr};

  // In thread.cc.
  static Thread& attach();
  static void on_exit(void* record);
  static void detach(Thread& thread);
  static void after_fork_in_child();
  static void on_signal(int signal, siginfo_t* info, void* context);
  static void send_signal(Thread& thread);
  static void recover_lost_signals();

  // In handshake.cc.
  static Nanos run_handshake(HandshakeAction action);
  static void answer(Thread& thread, const Snapshot& snapshot);
  static void notify_requester();
  static bool try_stop_world(Nanos deadline);
  static void start_world();
  static void for_each_stopped(HandshakeAction action);

 private:
  static bool claim(Thread& thread);
  static void release(Thread& thread);
  static void fence_blocking_threads();
};

}  // namespace tern::base
