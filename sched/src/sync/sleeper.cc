#include "sync/sleeper.h"

namespace tern::sched {
namespace {

// The count in the low half, and the wakes in the high half.
std::atomic<uint64_t> stuck{0};
constexpr uint64_t kOneWake = uint64_t{1} << 32;

}  // namespace

void Sleeper::prepare_thread() {
  if (deadline_ != base::kForever) return;
  if (base::is_forked_child()) refuse_forked_child();
  ++stuck;
}

void Sleeper::sleep_slow(Caller& caller) {
  if (goroutine_ == nullptr) return sleep_thread(caller.thread());
  TimerNode timer{.sleeper = this};
  TimerHeap& timers = nearest_timers(caller.processor());
  timers.set(caller.processor(), timer, deadline_);
  goroutine_->has_deadline = true;
  caller.park();
  goroutine_->has_deadline = false;
  if (!timed_out_) timers.set(caller.processor(), timer, base::kForever);
}

void Sleeper::sleep_thread(base::Thread& thread) {
  // The waker may store a Ptr in one of the callers' frames.
  if (thread.has_unpublished_frames()) thread.expose_slot(base::stack_pointer());
  if (thread_state_.exchange(kAsleep) == kWoken) return;
  thread.while_safe([&] {
    base::Nanos deadline = deadline_;
    while (thread_state_.load(std::memory_order_acquire) != kWoken) {
      if (deadline != base::kForever && base::now() >= deadline) {
        if (claim_for_timeout()) return;
        deadline = base::kForever;
      }
      base::futex_wait(thread_state_, kAsleep, deadline);
    }
  });
}

void Sleeper::wake_thread() {
  if (deadline_ == base::kForever) stuck += kOneWake - 1;
  // The sleeper may be gone before the call, which is then a spurious wake-up at worst.
  if (thread_state_.exchange(kWoken) == kAsleep) base::futex_wake(thread_state_);
}

void WakeList::wake(Processor* processor, Turn turn) {
  while (Waiter* waiter = claimed_.pop()) {
    if (!claimed_.empty()) turn = Turn::last;
    waiter->sleeper->wake(processor, turn);
  }
}

StuckThreads stuck_threads() {
  const uint64_t both = stuck;
  return {static_cast<int>(both % kOneWake), static_cast<uint32_t>(both / kOneWake)};
}

}  // namespace tern::sched
