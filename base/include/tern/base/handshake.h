// Running an action once for every attached thread, while that thread stands still and the others go on.
// For threads that are not attached themselves, one at a time.
#pragma once

#include <cstdint>
#include <optional>

#include "tern/base/internal/thread.h"

namespace tern::base {

// Runs on the thread itself (perhaps in a signal handler) or, if it is safe, on the requester. Either way the thread
// holds no runtime lock. It must not call malloc.
using HandshakeAction = void (*)(Thread& thread, const Snapshot& snapshot);

struct Pause {
  Nanos longest = 0;   // That one thread stood still.
  Nanos cpu_time = 0;  // Of the requester, and of all the threads that ran the action themselves.
};

// Runs while the thread stands still, as it is set aside and as it wakes. Its `round` is up to date then.
using AsideHook = void (*)(Thread& thread, bool is_set_aside);

struct HandshakeOptions {
  // Otherwise it passes over the threads that are set aside.
  bool asks_all = true;
  // What the action sets Thread::round to. A thread that was passed over gets it as it wakes.
  std::optional<uint32_t> round{};
  // If given, a thread that has not run since the last such handshake is set aside, until it runs.
  AsideHook sets_aside = nullptr;
};

// Returns once `action` has run for each thread that was attached at the call and is still. Each thread's earlier
// stores are then visible to the caller, and the caller's to the thread. That does not hold for a signal handler that
// interrupts a wait.
Pause handshake(HandshakeAction action, const HandshakeOptions& options = {});

// Holds every attached thread still for its lifetime, and keeps others from attaching.
class StoppedWorld {
 public:
  StoppedWorld();
  ~StoppedWorld();
  StoppedWorld(const StoppedWorld&) = delete;
  StoppedWorld& operator=(const StoppedWorld&) = delete;

  void for_each_thread(HandshakeAction action) const;
};

}  // namespace tern::base
