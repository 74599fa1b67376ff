// The requester's side of a handshake.
//
// Whoever clears a thread's request runs the action: the thread itself, or the requester while it holds the
// thread claimed. The requester sets the flag and then looks at the state; a thread that becomes safe sets the state
// and then looks at the flag. One of them sees the other, so no request is left waiting on a sleeping thread.
#include "tern/base/handshake.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "tern/base/event_log.h"
#include "tern/base/fatal.h"
#include "threads/registry.h"

namespace tern::base {
namespace {

// A thread that allocates or switches answers within microseconds, and more cheaply than through a signal.
constexpr Nanos kPatience = 10 * kMicrosecond;
// A signal that finds its thread in the runtime does nothing, and the thread may stay there without polling.
constexpr Nanos kResendInterval = 5 * kMillisecond;
// One that finds its thread exiting is lost, and nothing tells the requester when the thread has gone.
constexpr Nanos kFirstResend = 200 * kMicrosecond;
constexpr Nanos kComplainAfter = 30 * kSecond;  // Longer than an overloaded machine keeps a thread from its CPU.
// A stopped thread may hold a lock of libc's that another needs before it can stop. Then all go on, and it is retried.
constexpr Nanos kStopAttempt = 200 * kMillisecond;

HandshakeAction current_action = nullptr;
std::atomic<int> unanswered{0};
std::atomic<Nanos> longest_stand{0};
std::atomic<Nanos> answering_cpu_time{0};
std::atomic<uint32_t> events{0};
std::atomic<bool> stopping{false};
constinit Signal progress;
constinit Signal world_started;

void complain(int os_id, int error) {
  if (error == 0) return print("tern: the collector is waiting for thread %d, which takes no signal\n", os_id);
  print(
      "tern: the collector cannot signal thread %d: %s (see ulimit -i; a seccomp filter must allow "
      "rt_tgsigqueueinfo)\n",
      os_id, error_text(error));
}

void run_action(Thread& thread, const Snapshot& snapshot, bool counts_as_pause) {
  const Nanos begin = counts_as_pause ? now() : 0;
  const Nanos cpu_before = counts_as_pause ? thread_cpu_time() : 0;
  current_action(thread, snapshot);
  if (counts_as_pause) answering_cpu_time += thread_cpu_time() - cpu_before;
  const Nanos took = counts_as_pause ? now() - begin : 0;
  Nanos longest = longest_stand.load(std::memory_order_relaxed);
  while (took > longest && !longest_stand.compare_exchange_weak(longest, took)) {
  }
  if (--unanswered == 0) Registry::notify_requester();
}

}  // namespace

void Registry::notify_requester() {
  ++events;
  progress.notify_all();
}

void Registry::answer(Thread& thread, const Snapshot& snapshot) {
  const Thread::Request request = thread.requested_.exchange(Thread::kNone);
  if (request == Thread::kAction) run_action(thread, snapshot, true);
  if (request != Thread::kStop) return;
  thread.become_safe(snapshot);
  notify_requester();
  world_started.wait([] { return !stopping; });
  thread.become_running();
}

// Returns 0 or an errno value.
int Registry::rouse(Thread& thread) {
  const int error = send_signal(thread);
  if (error != ESRCH) return error;
  bury(thread);  // An emulator may lack robust mutexes.
  notify_requester();
  return 0;
}

// A stack that has stood still for long is in no cache, and unwinding it would wait for one line after another.
void Registry::prefetch_stack(const Thread* thread) {
  constexpr size_t kUsualDepth = 1024;
  if (thread == nullptr) return;
  const auto* const low = reinterpret_cast<const std::byte*>(racy_load(&thread->published_.low));
  for (size_t at = 0; low != nullptr && at < kUsualDepth; at += kCacheLine) __builtin_prefetch(low + at);
}

bool Registry::claim(Thread& thread) {
  if (has_ended(thread)) bury(thread);
  uint32_t safe = Thread::kSafe;
  return thread.state_.compare_exchange_strong(safe, Thread::kClaimed);
}

void Registry::release(Thread& thread) {
  if (thread.state_.exchange(Thread::kSafe) == Thread::kAwaited) futex_wake(thread.state_);
}

Nanos Registry::run_handshake(HandshakeAction action, const HandshakeOptions& options) {
  const LockGuard guard(lock);
  current_action = action;
  longest_stand = 0;
  const auto prepare = [](const Roster::Asked& asked) {
    // In blocking() a safe thread still stores Ptrs, and the handshake must order those stores too.
    if (asked.any_in_scope) fence_all_threads();
    unanswered = asked.count;
  };
  ThreadRecord* const first = roster.ask(newest, options, prepare).first;

  const Nanos begin = now();
  bool complained = false;
  while (unanswered > 0) {
    const uint32_t seen = events;
    const Nanos waited = now() - begin;
    for (ThreadRecord* thread = first; thread != nullptr; thread = thread->next_asked) {
      if (thread->requested_ == Thread::kNone) continue;
      prefetch_stack(thread->next_asked);
      if (claim(*thread)) {
        if (thread->requested_.exchange(Thread::kNone) == Thread::kAction) {
          run_action(*thread, thread->published_, false);
          if (options.sets_aside != nullptr) roster.note_still(*thread, options.sets_aside);
        }
        release(*thread);
      } else if (waited >= kPatience) {
        const int error = rouse(*thread);
        if (waited >= kComplainAfter && !std::exchange(complained, true)) complain(thread->os_id_, error);
      }
    }
    if (waited < kPatience) {
      cpu_relax();
    } else {
      progress.wait([&] { return unanswered == 0 || events != seen; },
                    now() + std::clamp(waited, kFirstResend, kResendInterval));
    }
  }
  return longest_stand;
}

bool Registry::try_stop_world(Nanos deadline) {
  stopping = true;
  for (;;) {
    const uint32_t seen = events;
    bool all_stopped = true;
    for (Thread* thread = newest; thread != nullptr; thread = thread->next_) {
      if (thread->state_ >= Thread::kClaimed) continue;
      thread->requested_ = Thread::kStop;
      if (claim(*thread)) continue;
      all_stopped = false;
      rouse(*thread);
    }
    if (all_stopped) {
      fence_all_threads();  // For those in a BlockingScope.
      return true;
    }
    if (now() >= deadline) return false;
    progress.wait([&] { return events != seen; }, now() + kResendInterval);
  }
}

void Registry::start_world() {
  for (Thread* thread = newest; thread != nullptr; thread = thread->next_) thread->requested_ = Thread::kNone;
  stopping = false;
  for (Thread* thread = newest; thread != nullptr; thread = thread->next_) {
    if (thread->state_ >= Thread::kClaimed) release(*thread);
  }
  world_started.notify_all();
}

void Registry::for_each_stopped(HandshakeAction action) {
  for (Thread* thread = newest; thread != nullptr; thread = thread->next_) action(*thread, thread->published_);
}

Pause handshake(HandshakeAction action, const HandshakeOptions& options) {
  TERN_CHECK(Thread::current() == nullptr);
  const LoggedWork logged(Work::handshake);
  const Nanos cpu_before = thread_cpu_time();
  const Nanos longest = Registry::run_handshake(action, options);
  return {longest, thread_cpu_time() - cpu_before + answering_cpu_time.exchange(0)};
}

// The lock stays held until the destructor.
StoppedWorld::StoppedWorld() TERN_UNCHECKED_LOCKING {
  TERN_CHECK(Thread::current() == nullptr);
  Registry::lock.lock();
  while (!Registry::try_stop_world(now() + kStopAttempt)) {
    Registry::start_world();
    nap_until(now() + kResendInterval);
  }
}

StoppedWorld::~StoppedWorld() TERN_UNCHECKED_LOCKING {
  Registry::start_world();
  Registry::lock.unlock();
}

void StoppedWorld::for_each_thread(HandshakeAction action) const { Registry::for_each_stopped(action); }

}  // namespace tern::base
