// A select first looks at its channels without locks, and tries one of those that seem ready. If that fails it locks
// them all, in address order, so that "nothing is ready" holds at one instant, and queues on each.
#include "tern/sched/select.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "sync/channel_ops.h"

namespace tern::sched {
namespace {

TimerChannel* as_timer(Channel* channel) {
  return channel != nullptr && channel->kind == Channel::Kind::timer ? static_cast<TimerChannel*>(channel) : nullptr;
}

class Selection {
 public:
  explicit Selection(std::span<Operation> operations) : operations_(operations) {
    if (operations.size() > kFew) many_ = std::make_unique_for_overwrite<Channel*[]>(operations.size());
  }

  // Null if none is ready and `!block`.
  Operation* run(bool block) {
    Caller caller(MayBlock::yes);
    Operation* chosen = choose();
    if (chosen != nullptr) {
      lock_channel(*chosen->channel);
      result_ = attempt(*chosen);
      unlock_channel(*chosen->channel);
    }
    if (result_.outcome == Outcome::would_block) chosen = run_locked(caller, block);
    if (chosen != nullptr) count_exchange(caller);
    if (result_.peer != nullptr) result_.peer->wake(caller.processor());
    return chosen;
  }

  Outcome outcome() const { return result_.outcome; }

 private:
  static constexpr size_t kFew = 8;  // Nearly every select has no more, and needs no malloc.

  bool is_due(const TimerChannel& timer) {
    const base::Nanos when = timer.when.load(std::memory_order_relaxed);
    if (when == base::kForever) return false;
    if (now_ == 0) now_ = base::now();
    return when <= now_;
  }

  // Exact under the lock, except for waiters that others have claimed. An attempt removes those.
  TERN_INLINE bool seems_ready(const Operation& operation) {
    const Channel* const channel = operation.channel;
    if (channel == nullptr) return false;
    if (channel->closed.load(std::memory_order_relaxed)) return true;
    const size_t count = channel->count.load(std::memory_order_relaxed);
    if (operation.sends) return count < channel->capacity || !channel->receivers.empty();
    if (channel->kind == Channel::Kind::timer) return is_due(*static_cast<const TimerChannel*>(channel));
    return count != 0 || !channel->senders.empty();
  }

  // Each of the ready operations with the same probability.
  TERN_INLINE Operation* choose() {
    Operation* chosen = nullptr;
    uint32_t ready = 0;
    for (Operation& operation : operations_) {
      if (seems_ready(operation) && (++ready == 1 || random_below(ready) == 0)) chosen = &operation;
    }
    return chosen;
  }

  Attempt take_tick(TimerChannel& timer, void* landing) {
    if (!is_due(timer)) return {Outcome::would_block};
    const base::Nanos when = timer.when.load(std::memory_order_relaxed);
    ::new (landing) Time(Clock::duration(when));
    base::Nanos next = base::kForever;
    if (timer.period != 0 && __builtin_add_overflow(now_ - (now_ - when) % timer.period, timer.period, &next)) {
      next = base::kForever - 1;
    }
    timer.when.store(next, std::memory_order_relaxed);
    return {Outcome::done};
  }

  TERN_INLINE Attempt attempt(Operation& operation) {
    if (operation.sends) return try_send(*operation.channel, operation.slot);
    if (TimerChannel* timer = as_timer(operation.channel)) return take_tick(*timer, operation.slot);
    return try_receive(*operation.channel, operation.slot);
  }

  std::span<Channel*> lock_order() {
    Channel** const first = many_ ? many_.get() : few_.data();
    Channel** last = first;
    for (const Operation& operation : operations_) {
      if (operation.channel != nullptr) *last++ = operation.channel;
    }
    if (last - first == 2) {
      if (std::less()(first[1], first[0])) std::swap(first[0], first[1]);
    } else {
      std::sort(first, last, std::less());
    }
    return {first, std::unique(first, last)};
  }

  Operation* run_locked(Caller& caller, bool block) {
    const std::span<Channel*> channels = lock_order();
    bool has_slept = false;
    Operation* chosen = nullptr;
    do {
      for (Channel* channel : channels) lock_channel(*channel);
      while ((chosen = choose()) != nullptr && (result_ = attempt(*chosen)).outcome == Outcome::would_block) {
      }
      if (chosen != nullptr || !block) {
        for (Channel* channel : channels) unlock_channel(*channel);
        break;
      }
      chosen = wait(caller, channels);
      has_slept = true;
      now_ = 0;
    } while (chosen == nullptr);

    // This call may have been a timer's keeper, or have been woken to become it.
    for (Channel* channel : channels) {
      if (TimerChannel* timer = as_timer(channel); timer != nullptr && has_slept) appoint_keeper(caller, *timer);
    }
    return chosen;
  }

  static WaitQueue& queue_of(const Operation& operation) {
    return operation.sends ? operation.channel->senders : operation.channel->receivers;
  }

  // Called with the channels locked, and unlocks them. Returns the operation that a peer has completed, if any.
  Operation* wait(Caller& caller, std::span<Channel*> channels) {
    base::Nanos deadline = base::kForever;
    for (Channel* channel : channels) {
      const TimerChannel* timer = as_timer(channel);
      if (timer != nullptr && timer->keeper == nullptr) deadline = std::min(deadline, timer->when.load());
    }
    const bool is_receive = operations_.size() == 1 && !operations_[0].sends;
    Sleeper sleeper(caller, is_receive ? WaitReason::chan_receive : WaitReason::select,
                    is_receive ? static_cast<void*>(operations_[0].channel) : &operations_, deadline,
                    Sleeper::Wakers::many);
    for (Operation& operation : operations_) {
      if (operation.channel == nullptr) continue;
      operation.waiter = {.sleeper = &sleeper, .slot = operation.slot};
      queue_of(operation).push_back(operation.waiter);
      TimerChannel* const timer = as_timer(operation.channel);
      if (timer != nullptr && timer->keeper == nullptr) timer->keeper = &sleeper;
    }
    for (Channel* channel : channels) unlock_channel(*channel);
    sleeper.sleep(caller);

    Operation* completed = nullptr;
    for (Operation& operation : operations_) {
      if (operation.waiter.satisfied) {
        completed = &operation;
        result_ = {Outcome::done};
      } else if (operation.channel != nullptr) {
        lock_channel(*operation.channel);
        queue_of(operation).remove(operation.waiter);
        TimerChannel* const timer = as_timer(operation.channel);
        if (timer != nullptr && timer->keeper == &sleeper) timer->keeper = nullptr;
        unlock_channel(*operation.channel);
      }
    }
    return completed;
  }

  std::span<Operation> operations_;
  Attempt result_{Outcome::would_block};
  base::Nanos now_ = 0;  // Read at most once between waits.
  std::array<Channel*, kFew> few_;
  std::unique_ptr<Channel*[]> many_;
};

}  // namespace

size_t select_operation(std::span<Operation> operations, bool block) {
  if (operations.empty() && block) block_forever(WaitReason::select_no_cases);
  for (const Operation& operation : operations) {
    if (operation.sends && operation.channel != nullptr && operation.channel->kind != Channel::Kind::ordinary) {
      throw_receive_only();
    }
  }
  Selection selection(operations);
  Operation* const chosen = selection.run(block);
  if (chosen == nullptr) return operations.size();
  chosen->received = selection.outcome() == Outcome::done;
  if (chosen->sends && !chosen->received) throw_closed_send();
  return chosen - operations.data();
}

}  // namespace tern::sched

namespace tern {

size_t select(std::span<SelectCase> cases) {
  const auto is_default = [](const SelectCase& one) { return one.case_->is_default(); };
  if (std::ranges::count_if(cases, is_default) > 1) throw ChannelError("a select has at most one otherwise()");
  const auto fallback = static_cast<size_t>(std::ranges::find_if(cases, is_default) - cases.begin());

  std::vector<sched::Operation> operations;
  operations.reserve(cases.size());
  for (const SelectCase& one : cases) operations.push_back(one.case_->operation());
  size_t chosen = 0;
  try {
    chosen = sched::select_operation(operations, fallback == cases.size());
  } catch (const ChannelError&) {
    for (const SelectCase& one : cases) one.case_->lose();
    throw;
  }
  if (chosen == cases.size()) chosen = fallback;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (i != chosen) cases[i].case_->lose();
  }
  const Ptr<sched::AnyCase> winner = cases[chosen].case_;  // Its handler may change the list.
  winner->win(operations[chosen]);
  return chosen;
}

}  // namespace tern
