// Which threads a handshake has to ask.
//
// A thread that has been waiting for long has nothing new to say, and there may be thousands. So it is set aside, and
// most handshakes pass it over without touching its record. It lists itself again as it wakes, before it does anything
// else. One lock orders that against the start of a handshake:
//
//     listed first: it is asked like any other.
//     listed later: it counts as having answered at the start, when it was still asleep, and takes over the round.
//
// Nothing waits while it holds that lock. Registry's would not do: its holder may be waiting for a thread that needs a
// lock of the waking one's.
#pragma once

#include <cstdint>

#include "tern/base/handshake.h"
#include "tern/base/lock.h"

namespace tern::base {

struct ThreadRecord;

class Roster {
 public:
  struct Asked {
    ThreadRecord* first = nullptr;  // They are linked by `next_asked`.
    int count = 0;
    bool any_in_scope = false;  // Of blocking().
  };

  // For the requester. `newest` heads the list of all records. Calls `before_asking` with the result, and then sets
  // each thread's request.
  Asked ask(Thread* newest, const HandshakeOptions& options, void (*before_asking)(const Asked&));
  // For the requester, while it holds the thread claimed.
  void note_still(ThreadRecord& thread, AsideHook hook);
  // For the thread, as it stops being safe.
  void note_running(ThreadRecord& thread);

  // Records that no thread is attached to.
  void add_unused(ThreadRecord& thread);
  ThreadRecord* take_unused();

  void after_fork_in_child();

 private:
  Lock lock_;
  ThreadRecord* awake_ TERN_GUARDED_BY(lock_) = nullptr;
  ThreadRecord* unused_ TERN_GUARDED_BY(lock_) = nullptr;
  // As of the latest handshake, and of the one before.
  uint32_t round_ TERN_GUARDED_BY(lock_) = 0;
  uint32_t earlier_round_ TERN_GUARDED_BY(lock_) = 0;
};

}  // namespace tern::base
