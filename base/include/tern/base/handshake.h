// Running an action once for every attached thread, while that thread stands still and the others go on.
// For threads that are not attached themselves, one at a time.
#pragma once

#include <cstdint>

#include "tern/base/internal/thread.h"

namespace tern::base {

// Runs on the thread itself (perhaps in a signal handler) or, if it is safe, on the requester. Either way the thread
// holds no runtime lock. It must not call malloc.
using HandshakeAction = void (*)(Thread& thread, const Snapshot& snapshot);

struct Pause {
  Nanos longest = 0;   // That one thread stood still.
  Nanos cpu_time = 0;  // Of the requester, and of all the threads that ran the action themselves.
};

// Returns once `action` has run for each thread that was attached at the call and is still. Each thread's earlier
// stores are then visible to the caller, and the caller's to the thread.
Pause handshake(HandshakeAction action);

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
