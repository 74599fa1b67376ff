// Tells other threads when a thread has ended.
//
// A key destructor cannot: other libraries' run after it, for up to four rounds, and a thread's first call to Tern may
// come from the last of those. But the kernel marks the robust mutexes that a thread holds as it exits, before
// pthread_join returns.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include <cerrno>

#include "tern/base/sanitizer.h"

namespace tern::base {

// Its memory must stay as long as a living thread holds it. Nothing here allocates or waits.
// ThreadSanitizer sees the calls to libc, but not that the kernel's mark orders one thread's after another's.
class Lifeline {
 public:
  // By the thread.
  void hold() {
    const RacesIgnored ignored;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex_, &attributes);
    pthread_mutex_trylock(&mutex_);
  }
  void let_go() {
    const RacesIgnored ignored;
    pthread_mutex_unlock(&mutex_);
  }

  // Lets another thread hold it, once its own is gone. A forked child inherits none, so there that is any.
  void forget() {
    const RacesIgnored ignored;
    // ThreadSanitizer remembers the last owner until a lock reports its death.
    if (has_ended() && pthread_mutex_trylock(&mutex_) == EOWNERDEAD) {
      pthread_mutex_consistent(&mutex_);
      pthread_mutex_unlock(&mutex_);
    }
    mutex_ = PTHREAD_MUTEX_INITIALIZER;
  }

  // Whether its thread has exited while it held it. That thread's stores are then visible to the caller.
  bool has_ended() const { return (__atomic_load_n(&mutex_.__data.__lock, __ATOMIC_ACQUIRE) & FUTEX_OWNER_DIED) != 0; }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

}  // namespace tern::base
