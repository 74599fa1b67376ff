// A theft does not always pay. A channel operation takes ten times as long once its two ends are on different cores, so
// goroutines that do little but talk to each other are fastest on one processor. A thief leaves those alone, and has
// the monitor watch their processor instead of being woken for each of them.
#include "steal.h"

#include <algorithm>
#include <array>
#include <span>

#include "caller.h"
#include "monitor.h"

namespace tern::sched {
namespace {

using base::kMicrosecond;
using base::Nanos;

// About what it costs to sleep and be woken.
constexpr Nanos kSpinTime = 12 * kMicrosecond;
// A goroutine in a next slot is likely to run in a moment, where its waker's data is. A thief waits this long.
constexpr Nanos kGrace = 3 * kMicrosecond;
// Talkative goroutines may be in groups that have nothing to do with each other. A theft this often finds out.
constexpr Nanos kTrialInterval = base::kMillisecond;

void spin_until(Nanos time) {
  while (base::now() < time) base::cpu_relax();
}

// Judged by the time since any thief last asked. Thieves may race here, which only blurs the estimate.
bool is_talkative(Processor& victim, Nanos now) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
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
  std::atomic<Nanos>& robbed_at = victim.notes.robbed_at;
  if (is_talkative(victim, now) && now - robbed_at.load(std::memory_order_relaxed) < kTrialInterval) return nullptr;
  Goroutine* stolen = steal_half(thief, victim);
  if (stolen == nullptr && !first_round) stolen = steal_next(victim);
  if (stolen != nullptr) robbed_at.store(now, std::memory_order_relaxed);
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
