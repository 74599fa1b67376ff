#include "time/timer_heap.h"

#include <algorithm>
#include <mutex>

#include "net/netpoll.h"
#include "sync/sleeper.h"

namespace tern::sched {

Alarm::Alarm(const Ptr<Task>& task) : task_(task) {
  share_task(task);
  const Caller caller;
  heap_ = &nearest_timers(caller.processor());
}

bool Alarm::set(base::Nanos when) {
  const Caller caller;
  return heap_->set(caller.processor(), *this, when);
}

bool TimerHeap::set(Processor* processor, TimerNode& node, base::Nanos when) {
  std::unique_lock guard(lock_);
  const bool was_pending = node.position != TimerNode::kNotPending;
  if (when == base::kForever) {
    if (was_pending) remove(node);
  } else if (was_pending) {
    settle(node.position, {when, &node});
  } else {
    if (size_ == capacity_) grow();
    settle(size_++, {when, &node});
    if (node.sleeper == nullptr) hold(static_cast<Alarm&>(node));
  }
  const bool is_sooner = publish_earliest();
  guard.unlock();
  if (is_sooner) poll_no_later_than(processor, when);
  return was_pending;
}

void TimerHeap::fire(Processor* processor, base::Nanos now) {
  constexpr int kMaxFired = 128;  // What the run queue has room for.
  for (int fired = 0; fired < kMaxFired && earliest() <= now; ++fired) {
    std::unique_lock guard(lock_);
    if (size_ == 0 || entries_[0].when > now) return;
    TimerNode& node = *entries_[0].node;
    // A sleeper's node lasts only until the lock is released, unless the claim succeeds.
    Sleeper* const sleeper = node.sleeper;
    Ptr<Task> task;
    if (sleeper == nullptr) task = static_cast<Alarm&>(node).task_;
    remove(node);
    publish_earliest();
    const bool wakes = sleeper != nullptr && sleeper->claim_for_timeout();
    guard.unlock();
    if (wakes) sleeper->wake(processor, Turn::last);
    if (task) start_task(std::move(task));
  }
}

void TimerHeap::remove(TimerNode& node) {
  const size_t position = std::exchange(node.position, TimerNode::kNotPending);
  if (position != --size_) settle(position, entries_[size_]);
  if (node.sleeper == nullptr) let_go(static_cast<Alarm&>(node));
}

// Puts `entry` in the hole at `position`, or as far up or down from there as it belongs.
void TimerHeap::settle(size_t position, Entry entry) {
  const auto fill_from = [&](size_t other) {
    entries_[position] = entries_[other];
    entries_[position].node->position = position;
    position = other;
  };
  while (position > 0 && entries_[(position - 1) / kArity].when > entry.when) fill_from((position - 1) / kArity);
  for (size_t first = position * kArity + 1; first < size_; first = position * kArity + 1) {
    const Entry* least = std::min_element(entries_ + first, entries_ + std::min(first + kArity, size_),
                                          [](const Entry& a, const Entry& b) { return a.when < b.when; });
    if (least->when >= entry.when) break;
    fill_from(least - entries_);
  }
  entries_[position] = entry;
  entry.node->position = position;
}

void TimerHeap::grow() {
  const size_t capacity = std::max(capacity_ * 2, base::kOsPageSize / sizeof(Entry));
  auto* entries = static_cast<Entry*>(base::map_zeroed(capacity * sizeof(Entry)));
  // One by one, or this becomes a memcpy, which ThreadSanitizer would see without seeing the lock.
  for (size_t i = 0; i < size_; ++i) {
    entries[i] = entries_[i];
    base::compiler_fence();
  }
  if (capacity_ != 0) base::unreserve(reinterpret_cast<std::byte*>(entries_), capacity_ * sizeof(Entry));
  entries_ = entries;
  capacity_ = capacity;
}

// Returns whether it moved forward. That store is a full fence, which poll_no_later_than relies on.
bool TimerHeap::publish_earliest() {
  const base::Nanos when = size_ != 0 ? entries_[0].when : base::kForever;
  if (when < earliest_.load(std::memory_order_relaxed)) {
    earliest_.store(when);
    return true;
  }
  earliest_.store(when, std::memory_order_relaxed);
  return false;
}

void TimerHeap::hold(Alarm& alarm) {
  const Ptr<Alarm> held(gc::Adopt{}, &alarm);
  alarm.next_ = alarms_;
  if (alarms_) alarms_->previous_ = held;
  alarms_ = held;
}

void TimerHeap::let_go(Alarm& alarm) {
  (alarm.previous_ ? alarm.previous_->next_ : alarms_) = alarm.next_;
  if (alarm.next_) alarm.next_->previous_ = alarm.previous_;
  alarm.next_ = nullptr;
  alarm.previous_ = nullptr;
}

}  // namespace tern::sched
