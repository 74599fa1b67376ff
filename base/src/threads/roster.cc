#include "threads/roster.h"

#include <new>
#include <utility>

#include "threads/registry.h"

namespace tern::base {

Roster::Asked Roster::ask(Thread* newest, const HandshakeOptions& options, void (*before_asking)(const Asked&)) {
  const LockGuard guard(lock_);
  earlier_round_ = std::exchange(round_, options.round.value_or(round_));
  Asked asked;
  const auto add = [&](ThreadRecord& thread) {
    thread.next_asked = std::exchange(asked.first, &thread);
    ++asked.count;
    asked.any_in_scope = asked.any_in_scope || __atomic_load_n(&thread.user_scopes_, __ATOMIC_ACQUIRE) != 0;
  };
  for (ThreadRecord** link = &awake_; *link != nullptr;) {
    ThreadRecord& thread = **link;
    thread.is_listed_awake = thread.stillness_ != Thread::kSetAside;
    if (thread.is_listed_awake && !options.asks_all) add(thread);
    if (thread.is_listed_awake) {
      link = &thread.next_awake;
    } else {
      *link = thread.next_awake;
    }
  }
  for (Thread* thread = options.asks_all ? newest : nullptr; thread != nullptr; thread = thread->next_) {
    add(ThreadRecord::of(*thread));
  }
  before_asking(asked);
  for (ThreadRecord* thread = asked.first; thread != nullptr; thread = thread->next_asked) {
    thread->requested_ = Thread::kAction;
  }
  return asked;
}

void Roster::note_still(ThreadRecord& thread, AsideHook hook) {
  if (thread.runs_while_safe_ || thread.stillness_ == Thread::kSetAside) return;
  if (thread.stillness_.exchange(Thread::kHasNotRun) == Thread::kHasRun) return;
  const LockGuard guard(lock_);
  thread.stillness_ = Thread::kSetAside;
  thread.hook = hook;
  hook(thread, true);
}

void Roster::note_running(ThreadRecord& thread) {
  if (thread.stillness_ != Thread::kSetAside) return thread.stillness_.store(Thread::kHasRun);
  const LockGuard guard(lock_);
  thread.stillness_ = Thread::kHasRun;
  if (!std::exchange(thread.is_listed_awake, true)) thread.next_awake = std::exchange(awake_, &thread);
  // A handshake that asks all may be waiting for it.
  thread.round = thread.requested_ == Thread::kAction ? earlier_round_ : round_;
  if (thread.hook != nullptr) thread.hook(thread, false);
}

void Roster::add_unused(ThreadRecord& thread) {
  const LockGuard guard(lock_);
  if (thread.attached_.exchange(false)) thread.next_unused = std::exchange(unused_, &thread);
}

ThreadRecord* Roster::take_unused() {
  const LockGuard guard(lock_);
  if (unused_ == nullptr) return nullptr;
  unused_->attached_ = true;
  return std::exchange(unused_, unused_->next_unused);
}

// Each change to a list is one store, so the child finds them whole.
void Roster::after_fork_in_child() { new (&lock_) Lock; }

}  // namespace tern::base
