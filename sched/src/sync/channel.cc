#include "sync/channel_ops.h"
#include "tern/sched/chan.h"

namespace tern::sched {
namespace {

template <Attempt (*kAttempt)(Channel&, void*)>
TERN_INLINE bool transfer(Channel& channel, void* slot, WaitQueue& queue, WaitReason reason) {
  Caller caller(MayBlock::yes);
  count_exchange(caller);
  for (;;) {
    lock_channel(channel);
    const Attempt attempt = kAttempt(channel, slot);
    if (attempt.outcome != Outcome::would_block) {
      unlock_channel(channel);
      if (attempt.peer != nullptr) attempt.peer->wake(caller.processor());
      return attempt.outcome == Outcome::done;
    }
    Sleeper sleeper(caller, reason, &channel);
    Waiter waiter{.sleeper = &sleeper, .slot = slot};
    queue.push_back(waiter);
    unlock_channel(channel);
    sleeper.sleep(caller);
    if (waiter.satisfied) return true;
  }
}

}  // namespace

void throw_negative_capacity() { throw ChannelError("negative channel capacity"); }
void throw_closed_send() { throw ChannelError("send on closed channel"); }
void throw_receive_only() { throw ChannelError("a timer's or a context's channel can only be received from"); }

void block_forever(WaitReason reason) {
  Caller caller(MayBlock::yes);
  for (;;) Sleeper(caller, reason, nullptr).sleep(caller);
}

void send(Channel* channel, void* value) {
  if (channel == nullptr) block_forever(WaitReason::chan_send_nil);
  if (channel->kind != Channel::Kind::ordinary) throw_receive_only();
  if (!transfer<try_send>(*channel, value, channel->senders, WaitReason::chan_send)) throw_closed_send();
}

bool receive(Channel* channel, void* landing) {
  if (channel == nullptr) block_forever(WaitReason::chan_receive_nil);
  if (channel->kind == Channel::Kind::timer) [[unlikely]] {
    Operation operation{.channel = channel, .slot = landing};
    select_operation({&operation, 1}, true);
    return true;
  }
  return transfer<try_receive>(*channel, landing, channel->receivers, WaitReason::chan_receive);
}

void close_locked(Channel& channel, WakeList& woken) {
  channel.closed.store(true, std::memory_order_release);
  woken.claim_all(channel.receivers);
  woken.claim_all(channel.senders);
}

void close(Channel* channel) {
  if (channel == nullptr) throw ChannelError("close of nil channel");
  if (channel->kind != Channel::Kind::ordinary) throw_receive_only();
  {
    const Caller caller;
    WakeList woken;
    lock_channel(*channel);
    const bool was_open = !channel->closed.load(std::memory_order_relaxed);
    close_locked(*channel, woken);
    unlock_channel(*channel);
    woken.wake(caller.processor());
    if (was_open) return;
  }
  throw ChannelError("close of closed channel");
}

}  // namespace tern::sched
