// A theft does not always pay. A channel operation takes ten times as long once its two ends are on different cores, so
// goroutines that do little but talk to each other are fastest on one processor. A thief leaves those alone, and has
// the monitor watch their processor instead of being woken for each of them.
#include "core/steal.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/caller.h"
#include "core/monitor.h"

namespace tern::sched {
namespace {

using base::kMicrosecond;
using base::Nanos;

// About what it costs to sleep and be woken.
constexpr Nanos kSpinTime = 12 * kMicrosecond;
// A goroutine in a next slot is likely to run in a moment, where its waker's data is. A thief waits this long.
constexpr Nanos kGrace = 3 * kMicrosecond;
// Talkative goroutines may be in groups that have nothing to do with each other. A theft now and then finds out. The
// need for another means that they came together again, so the interval doubles.
constexpr Nanos kFirstTrialInterval = base::kMillisecond, kLastTrialInterval = 64 * base::kMillisecond;

constexpr auto kRelaxed = std::memory_order_relaxed;

void spin_until(Nanos time) {
  while (base::now() < time) base::cpu_relax();
}

// Judged by the time since any thief last asked. Thieves may race here, which only blurs the estimate.
bool is_talkative(Processor& victim, Nanos now) {
  Processor::ThiefNotes& notes = victim.notes;
  if (const Nanos elapsed = now - notes.looked_at.load(kRelaxed); elapsed >= kMicrosecond) {
    const uint32_t exchanges = victim.exchanges.load(kRelaxed);
    notes.is_talkative.store((exchanges - notes.exchanges.load(kRelaxed)) * kRemoteExchange > elapsed, kRelaxed);
    notes.exchanges.store(exchanges, kRelaxed);
    notes.looked_at.store(now, kRelaxed);
  }
  return notes.is_talkative.load(kRelaxed);
}

Goroutine* steal_half(Processor& thief, Processor& victim) {
  std::array<Goroutine*, Processor::Queue::kHalf> taken;
  const uint32_t count = victim.queue.take_half(taken);
  if (count == 0) return nullptr;
  for (Goroutine* goroutine : std::span(taken).subspan(1, count - 1)) push_local(thief, *goroutine);
  return taken[0];
}

Goroutine* steal_next(Processor& victim) {
  if (!victim.queue.has_next()) return nullptr;
  const uint64_t switches = victim.switches.load(std::memory_order_relaxed);
  spin_until(base::now() + kGrace);
  return victim.switches.load(std::memory_order_relaxed) == switches ? victim.queue.take_next() : nullptr;
}

Goroutine* steal_from(Processor& thief, Processor& victim, Nanos now, bool first_round) {
  Processor::ThiefNotes& notes = victim.notes;
  const bool is_trial = is_talkative(victim, now);
  const Nanos calm = now - notes.robbed_at.load(kRelaxed);
  const Nanos interval = notes.trial_interval.load(kRelaxed);
  if (is_trial && calm < interval) return nullptr;
  Goroutine* stolen = steal_half(thief, victim);
  if (stolen == nullptr && !first_round) stolen = steal_next(victim);
  if (stolen == nullptr) return nullptr;
  notes.robbed_at.store(now, kRelaxed);
  if (is_trial || calm > kLastTrialInterval) {
    const Nanos doubled = is_trial && calm < 4 * kLastTrialInterval ? 2 * interval : 0;
    notes.trial_interval.store(std::clamp(doubled, kFirstTrialInterval, kLastTrialInterval), kRelaxed);
  }
  return stolen;
}

}  // namespace

void watch(Processor& processor) {
  if (!processor.watched.exchange(true)) rouse_monitor(Vigilance::alert);
}

Goroutine* steal(Worker& worker) {
  const auto count = static_cast<uint32_t>(scheduler.processors.size());
  Processor* spared = nullptr;
  Nanos now = base::now();
  const Nanos give_up = now + kSpinTime;
  for (bool first_round = true;; first_round = false, now = base::now()) {
    const uint32_t start = random_below(count);
    for (uint32_t i = 0; i < count; ++i) {
      Processor& victim = scheduler.processors[(start + i) % count];
      if (victim.queue.empty() || victim.watched.load(std::memory_order_relaxed)) continue;
      if (Goroutine* stolen = steal_from(*worker.processor, victim, now, first_round)) return stolen;
      if (!first_round) spared = &victim;
    }
    if (!scheduler.queue.empty() || !scheduler.waiting.empty()) return nullptr;
    if (now >= give_up) break;
    worker.thread->poll();
    // Each look takes a cache line from the victim.
    spin_until(now + kGrace);
  }
  if (spared != nullptr) watch(*spared);
  return nullptr;
}

}  // namespace tern::sched
