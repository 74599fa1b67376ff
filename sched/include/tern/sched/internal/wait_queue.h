// The parts of a blocking primitive that its layout depends on. Not for users.
#pragma once

#include <atomic>

namespace tern::sched {

// For critical sections of a few instructions. Only for use inside a RuntimeScope, so the holder is never preempted.
class SpinLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      lock_slow();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  void lock_slow();

  std::atomic<bool> held_{false};
};

class Sleeper;

// A blocked call's place in one queue. It lives on that call's stack.
struct Waiter {
  Sleeper* sleeper = nullptr;
  void* slot = nullptr;  // What is handed over, such as a channel's value.
  Waiter* next = nullptr;
  Waiter* previous = nullptr;
  bool queued = false;
  bool satisfied = false;  // Set by the waker: the operation is done, and need not be tried again.
};

// First in, first out. Its owner's lock guards it.
class WaitQueue {
 public:
  // Without the lock this is a hint.
  bool empty() const { return head_.load(std::memory_order_relaxed) == nullptr; }

  Waiter* front() const { return head_.load(std::memory_order_relaxed); }

  void push_back(Waiter& waiter) { link(waiter, tail_, nullptr); }
  void push_front(Waiter& waiter) { link(waiter, nullptr, head_.load(std::memory_order_relaxed)); }

  Waiter* pop() {
    Waiter* first = head_.load(std::memory_order_relaxed);
    if (first != nullptr) remove(*first);
    return first;
  }

  // Does nothing if the waiter has already left the queue.
  void remove(Waiter& waiter) {
    if (!waiter.queued) return;
    waiter.queued = false;
    join(waiter.previous, waiter.next);
  }

 private:
  void link(Waiter& waiter, Waiter* before, Waiter* after) {
    waiter.queued = true;
    join(before, &waiter);
    join(&waiter, after);
  }

  void join(Waiter* before, Waiter* after) {
    if (before != nullptr) {
      before->next = after;
    } else {
      head_.store(after, std::memory_order_relaxed);
    }
    (after != nullptr ? after->previous : tail_) = before;
  }

  std::atomic<Waiter*> head_{nullptr};
  Waiter* tail_ = nullptr;
};

}  // namespace tern::sched
