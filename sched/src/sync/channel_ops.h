// Sending and receiving under a channel's lock: what single operations and select share.
//
// As in Go, a value goes straight to a waiting receiver, and a receive from a full buffer moves the first waiting
// sender's value in. A waiter that is woken unsatisfied, as by close, looks again.
//
// The lock orders everything. A channel's fields are atomic, and relaxed, only so that a select may peek at them.
#pragma once

#include "sync/sleeper.h"
#include "tern/sched/internal/channel.h"
#include "tern/sched/time.h"

namespace tern::sched {

// Nothing runs when its time comes. A receiver looks at the clock, and one of those that wait, the keeper, sleeps with
// a deadline. So the timer heaps never point at it, and it can be collected while it is still going.
struct TimerChannel : Channel {
  TimerChannel(base::Nanos first, base::Nanos every)
      : Channel(Element<Time>::kType, Kind::timer), when(first), period(every) {}

  std::atomic<base::Nanos> when;  // kForever if it is stopped.
  base::Nanos period;             // Zero for a one-shot timer.
  Sleeper* keeper = nullptr;
};

// Wakes a waiting receiver to become the keeper, if there is none.
void appoint_keeper(const Caller& caller, TimerChannel& timer);

enum class Outcome : uint8_t { would_block, done, closed };

struct Attempt {
  Outcome outcome;
  Sleeper* peer = nullptr;  // To be woken once the lock is released.
};

// Thieves go by this count.
TERN_INLINE void count_exchange(const Caller& caller) {
  if (Processor* processor = caller.processor()) bump(processor->exchanges);
}

// The channel's lock, as ThreadSanitizer should see it too.
TERN_INLINE void lock_channel(Channel& channel) {
  channel.lock.lock();
  base::race_acquire(&channel);
}
TERN_INLINE void unlock_channel(Channel& channel) {
  base::race_release(&channel);
  channel.lock.unlock();
}

TERN_INLINE Attempt satisfy(Waiter& waiter) {
  waiter.satisfied = true;
  return {Outcome::done, waiter.sleeper};
}

TERN_INLINE Attempt try_send(Channel& channel, void* value) {
  if (channel.closed.load(std::memory_order_relaxed)) [[unlikely]] {
    return {Outcome::closed};
  }
  if (Waiter* receiver = claim_first(channel.receivers)) {
    channel.element->move(receiver->slot, value);
    return satisfy(*receiver);
  }
  const size_t count = channel.count.load(std::memory_order_relaxed);
  if (count == channel.capacity) return {Outcome::would_block};
  channel.element->move(channel.slot(count), value);
  channel.count.store(count + 1, std::memory_order_relaxed);
  return {Outcome::done};
}

TERN_INLINE Attempt try_receive(Channel& channel, void* landing) {
  const size_t count = channel.count.load(std::memory_order_relaxed);
  Waiter* const sender = claim_first(channel.senders);
  if (count == 0) {
    if (sender == nullptr)
      return {channel.closed.load(std::memory_order_relaxed) ? Outcome::closed : Outcome::would_block};
    channel.element->move(landing, sender->slot);
    return satisfy(*sender);
  }
  channel.element->relocate(landing, channel.slot(0));
  channel.head = channel.head + 1 == channel.capacity ? 0 : channel.head + 1;
  if (sender == nullptr) {
    channel.count.store(count - 1, std::memory_order_relaxed);
    return {Outcome::done};
  }
  channel.element->move(channel.slot(count - 1), sender->slot);
  return satisfy(*sender);
}

// Under the lock.
void close_locked(Channel& channel, WakeList& woken);

[[noreturn]] void throw_closed_send();
[[noreturn]] void throw_receive_only();
[[noreturn]] void block_forever(WaitReason reason);

}  // namespace tern::sched
