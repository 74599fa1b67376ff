// The C library's locks, behind std::mutex and its kin.
//
// Some know their owner by its thread, so a goroutine that holds one is pinned. A plain mutex or a read lock does not
// care, and its holder may wait without a thread. The scheduler only counts those.
#pragma once

#include <pthread.h>

#include <cerrno>

#include "libc/waits.h"
#include "tern/base/internal/bits.h"
#include "tern/base/lock_usher.h"
#include "tern/base/supervisor.h"

namespace tern::base::libc {

// Each kind of lock reads glibc's own fields. `is_free` is a hint: if it is wrong, the thread waits undeclared.

struct Mutex {
  static bool is_unheld(const Call& call) { return load_relaxed(call.first<pthread_mutex_t>()->__data.__lock) == 0; }
  static bool is_free(const Call& call) {
    const auto& data = call.first<pthread_mutex_t>()->__data;
    const Thread* const thread = Thread::current();
    return is_unheld(call) ||
           (has_owner(call) && load_relaxed(data.__owner) == (thread != nullptr ? thread->os_id() : os_thread_id()));
  }
  static bool has_owner(const Call& call) {
    constexpr int kKindBits = 127;  // The type, robustness and priority protocol.
    const int kind = load_relaxed(call.first<pthread_mutex_t>()->__data.__kind) & kKindBits;
    return kind != PTHREAD_MUTEX_TIMED_NP && kind != PTHREAD_MUTEX_ADAPTIVE_NP;
  }
  static bool succeeded(Word result) { return static_cast<int>(result) == 0 || static_cast<int>(result) == EOWNERDEAD; }
  static void give_up(const Call& call) { pthread_mutex_unlock(call.first<pthread_mutex_t>()); }
};

struct RwLock {
  // The lowest bit says whose turn it is, the next that a writer holds it, and the top ones count readers.
  static unsigned state(const Call& call) { return load_relaxed(call.first<pthread_rwlock_t>()->__data.__readers); }
  static bool is_unheld(const Call& call) { return state(call) <= 1; }
  static bool has_owner(const Call& call) {
    return load_relaxed(call.first<pthread_rwlock_t>()->__data.__cur_writer) != 0;
  }
  static bool succeeded(Word result) { return static_cast<int>(result) == 0; }
  static void give_up(const Call& call) { pthread_rwlock_unlock(call.first<pthread_rwlock_t>()); }
};
struct ReadLock : RwLock {
  static bool is_free(const Call& call) { return (state(call) & 2) == 0; }
};
struct WriteLock : RwLock {
  static bool is_free(const Call& call) { return is_unheld(call); }
};

struct Stream {
  static bool is_free(const Call& /*call*/) { return true; }
  static bool has_owner(const Call& /*call*/) { return true; }
  static bool succeeded(Word /*result*/) { return true; }  // These return nothing.
};
struct TriedStream : Stream {
  static bool succeeded(Word result) { return static_cast<int>(result) == 0; }
};

TERN_INLINE bool on_goroutine() {
  const Thread* const thread = Thread::current();
  return thread != nullptr && thread->stack_root != nullptr;
}

TERN_INLINE void count_lock(bool has_owner, int change) {
  if (const Supervisor* above = supervisor.load(std::memory_order_relaxed)) above->count_lock(has_owner, change);
}

template <typename Kind>
TERN_INLINE Word count_if_taken(const Call& call, Word result) {
  if (Kind::succeeded(result) && on_goroutine()) count_lock(Kind::has_owner(call), 1);
  return result;
}

template <typename Kind>
TERN_INLINE Word takes(const Call& call) {
  if (Thread::current() == nullptr) return call.forward();
  // Only the copy has its address taken, so the usual way keeps the arguments in registers.
  return count_if_taken<Kind>(
      call, Kind::is_free(call) ? call.forward() : wait_in(Call(call), BlockingCall::Kind::takes_lock));
}

// Like takes(), for a call with no time limit, which can afford to let destructors go first.
template <typename Kind>
TERN_INLINE Word queues_for(const Call& call) {
  const Thread* const thread = Thread::current();
  // A thread that has outrun them must not take the lock again before they have woken.
  const bool may_cut_in = thread == nullptr || thread->after_unlock == nullptr || !Kind::is_unheld(call);
  if (may_cut_in && Kind::is_free(call)) return count_if_taken<Kind>(call, call.forward());
  Word result = 0;
  const auto take = [&] {
    // A new thread stands back too, since its first allocation may come under the lock.
    result = count_if_taken<Kind>(
        call, thread != nullptr ? wait_in(Call(call), BlockingCall::Kind::takes_lock) : call.forward());
    return static_cast<int>(result) == 0;
  };
  take_in_turn(call.first<void>(), take, [&] { Kind::give_up(call); }, thread != nullptr ? nap_for_lock : nap_until);
  return result;
}

template <typename Kind>
TERN_INLINE Word tries(const Call& call) {
  return count_if_taken<Kind>(call, call.forward());
}

template <typename Kind>
TERN_INLINE Word gives_up(const Call& call) {
  Thread* const thread = Thread::current();
  if (thread == nullptr) return call.forward();
  const bool has_owner = Kind::has_owner(call);  // Afterwards the lock may be gone.
  const Word result = call.forward();
  if (Kind::succeeded(result) && thread->stack_root != nullptr) count_lock(has_owner, -1);
  if (thread->after_unlock != nullptr) [[unlikely]] {
    thread->after_unlock(*thread);
  }
  return result;
}

// glibc keeps a record of the call with the thread, and std::call_once a thread_local.
TERN_INLINE Word runs_once(const Call& call) {
  if (!on_goroutine()) return call.forward();
  struct Pin {
    Pin() { count_lock(true, 1); }
    ~Pin() { count_lock(true, -1); }
  } const pin;
  return call.forward();
}

}  // namespace tern::base::libc
