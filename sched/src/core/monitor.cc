#include "core/monitor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cinttypes>
#include <cstdio>

#include "core/preempt.h"
#include "core/scheduler.h"
#include "core/stack_trimmer.h"
#include "core/thread_cap.h"
#include "net/netpoll.h"
#include "tern/base/fatal.h"
#include "tern/base/process.h"
#include "tern/base/settings.h"

namespace tern::sched {

constinit std::atomic<uint32_t> monitor_vigilance{static_cast<uint32_t>(Vigilance::normal)};

namespace {

using base::kMicrosecond;
using base::kMillisecond;
using base::Nanos;

// The kernel adds about 50 us to each of these.
constexpr Nanos kHandoffPeriod = 20 * kMicrosecond;
constexpr Nanos kWatchPeriod = 150 * kMicrosecond;
constexpr Nanos kNormalPeriod = kMillisecond;
// Staying up this long saves a process that is often idle for a moment from waking the monitor each time.
// It is worth that only after a sleep that was cut short.
constexpr Nanos kLinger = 5 * kMillisecond, kShortSleep = 2 * kMillisecond;
// After this, a blocked thread loses its processor even if nobody wants it, so that the monitor can sleep.
constexpr Nanos kBlockedLimit = 10 * kMillisecond;
// Goroutines that take turns faster than this are better off sharing a processor.
constexpr Nanos kQuickTurn = 10 * kMicrosecond;
// How often threads that are adrift are looked at, while all of them sleep.
constexpr Nanos kDriftPeriod = 5 * kMillisecond, kIdleDriftPeriod = 100 * kMillisecond;

class Monitor {
 public:
  [[noreturn]] void run() {
    for (;;) {
      const Nanos now = base::now();
      wake_at_ = base::kForever;
      was_urgent_ = std::exchange(urgent_, false);
      const bool thread_wanted = scheduler.thread_wanted.exchange(false);
      if (scheduler.busy != 0 || grants_changed()) {
        last_busy_ = now;
        trimmer_.note_activity();
        follow_cpu_quota(now);
      }
      supervise(now);
      if (thread_wanted) start_spares();
      stand_in_for_poller(now);
      thread_cap_.step(now);
      stop_drifters(now);
      wake_by(trimmer_.step(now));
      trace(now);
      last_round_ = now;
      nap(now);
    }
  }

 private:
  // What the monitor has seen of a processor's present turn.
  struct Turn {
    uint64_t number = 0;
    Nanos since = 0;
    unsigned rounds = 0;
    uint32_t calls = 0;
  };

  void wake_by(Nanos time) { wake_at_ = std::min(wake_at_, time); }

  static bool is_watching() {
    bool any = false;
    for_each_processor([&](const Processor& processor) { any = any || processor.watched; });
    return any;
  }

  bool grants_changed() {
    uint64_t grants = 0;
    for_each_processor([&](const Processor& processor) { grants += processor.grants; });
    return std::exchange(grants_seen_, grants) != grants;
  }

  void follow_cpu_quota(Nanos now) {
    if (now - last_quota_check_ < base::kSecond) return;
    last_quota_check_ = now;
    update_max_procs();
  }

  // Without claiming the poll, which would keep the processors from firing each other's timers.
  void poll_if_nobody_has(Nanos now) {
    if (now - std::max(last_poll_, last_claimed_poll()) < kNormalPeriod) return;
    last_poll_ = now;
    poll_network(nullptr);
  }

  // If many have blocked, so will those that are queued. Starting their threads one by one, each after the last has
  // got a CPU and blocked, would take twice as long, and far longer on a busy machine.
  static void start_spares() {
    constexpr size_t kMostAtOnce = 32;  // About a round's time.
    const auto blocked = static_cast<size_t>(scheduler.adrift_count);
    for (size_t count = std::min({scheduler.queue.size(), blocked / 4, kMostAtOnce}); count > 0; --count) {
      if (SchedulerLock lock; !lock.start_spare()) return;
    }
  }

  // At Tern's cap on threads or the kernel's there may be no worker to spare, yet pinned and blocked goroutines have
  // threads to go on with.
  void stand_in_for_poller(Nanos now) {
    if (!lacks_threads() || scheduler.available <= 0 || !needs_poller()) return;
    poll_if_nobody_has(now);
    if (earliest_timer() <= now) {
      {
        const base::RuntimeScope scope;
        fire_all_timers(nullptr, now);
      }
      base::Thread::detach();
    }
    wake_by(now + kNormalPeriod);
  }

  void supervise(Nanos now) {
    const bool saturated = scheduler.available <= 0;
    if (saturated) poll_if_nobody_has(now);
    const bool shared_work = !scheduler.queue.empty() || !scheduler.waiting.empty() || !scheduler.preempted.empty() ||
                             earliest_timer() <= now || scheduler.available < 0;
    const uint64_t quick_turns = std::max<Nanos>((now - last_round_) / kQuickTurn, 1);
    // Now and then a thief should judge a watched processor afresh.
    const bool watches_expire = now - last_expiry_ >= kNormalPeriod;
    if (watches_expire) last_expiry_ = now;

    for (size_t i = 0; i < scheduler.processors.size(); ++i) {
      Processor& processor = scheduler.processors[i];
      Turn& turn = turns_[i];
      const uint64_t number = processor.switches + processor.grants;
      const uint64_t turns = number - std::exchange(turn.number, number);
      Worker* const owner = processor.owner;
      if (turns != 0 || owner == nullptr) turn = {.number = number, .since = now};
      if (processor.watched && (turns < quick_turns || watches_expire)) processor.watched = false;
      if (owner == nullptr) continue;
      if (turns < quick_turns) processor.chores_wanted.store(true, std::memory_order_relaxed);
      const bool wanted = saturated && (shared_work || !processor.queue.empty());
      const uint32_t calls = owner->calls;
      const bool is_blocked = std::exchange(turn.calls, calls) == calls && turns == 0 && owner->in_blocking;
      if (is_blocked) {
        if (saturated || now - turn.since >= kBlockedLimit) owner->was_found_blocked = take_processor(*owner);
        continue;
      }
      // A second look soon tells whether it stays in that call.
      if (saturated && owner->in_blocking && !was_urgent_) urgent_ = true;
      if (turns == 0) examine(*owner, turn, now, wanted);
    }
    if (scheduler.available > 0 && scheduler.spinning == 0 && (has_work() || needs_poller()))
      SchedulerLock().dispatch();
  }

  // The worker has run the same goroutine since the last round.
  void examine(Worker& worker, Turn& turn, Nanos now, bool wanted) {
    const Nanos length = now - turn.since;
    ++turn.rounds;
    // Asking the kernel costs microseconds, so a long turn is asked about less and less often.
    constexpr unsigned kLongestGap = 16;
    const bool overdue = wanted && length >= kTimeSlice;
    const bool asks = overdue || std::has_single_bit(turn.rounds) || turn.rounds % kLongestGap == 0;
    if (asks && (wanted || length >= kBlockedLimit) && worker.depth == 0 && !worker.thread->is_throttled() &&
        base::is_thread_asleep(worker.os_id)) {
      take_processor(worker);
    } else if (overdue && !worker.yield_wanted.exchange(true)) {
      urgent_ = true;
    } else if (overdue && take_processor(worker)) {
      ask_to_pause(worker);
    }
  }

  bool take_processor(Worker& worker) {
    SchedulerLock lock;
    if (!lock.revoke(worker)) return false;
    lock.dispatch();
    worker.cpu_time_seen = 0;
    urgent_ = true;  // The next goroutine may well block too.
    next_drift_check_ = 0;
    return true;
  }

  // Signals those that are adrift and running. A signal would make a blocked one's system call fail with EINTR.
  void stop_drifters(Nanos now) {
    if (scheduler.adrift_count == 0) return;
    if (now >= next_drift_check_) {
      bool any_running = false;
      bool any_undeclared = false;
      for (size_t i = 0; i < scheduler.workers.size(); ++i) {
        Worker& worker = scheduler.workers[i];
        if (!worker.adrift || worker.aside) continue;
        const uint32_t calls = worker.calls;
        const bool is_in_same_call = std::exchange(worker.calls_seen, calls) == calls && worker.in_blocking;
        if (is_in_same_call || worker.outlook != Worker::Outlook::quick) continue;
        any_undeclared = true;
        // It only goes from one wait to the next.
        const uint32_t brief_runs = worker.brief_runs;
        if (std::exchange(worker.brief_runs_seen, brief_runs) != brief_runs) continue;
        const Nanos cpu_time = base::cpu_time_of(worker.os_id);
        if (std::exchange(worker.cpu_time_seen, cpu_time) == cpu_time || base::is_thread_asleep(worker.os_id)) continue;
        any_running = true;
        ask_to_pause(worker);
      }
      const Nanos period = any_running ? kNormalPeriod : scheduler.busy != 0 ? kDriftPeriod : kIdleDriftPeriod;
      // With thousands of them, this is still a small share of the monitor's time.
      constexpr int kRestRatio = 10;
      next_drift_check_ = now + std::max(period, (base::now() - now) * kRestRatio);
      watches_drifters_ = any_undeclared;
    }
    if (watches_drifters_) wake_by(next_drift_check_);
  }

  // GODEBUG=schedtrace.
  void trace(Nanos now) {
    const Nanos period = base::debug_settings().schedtrace * kMillisecond;
    if (period <= 0) return;
    if (first_trace_ == 0) first_trace_ = next_trace_ = now;
    if (now >= next_trace_) {
      next_trace_ = now + period;
      print_trace(now - first_trace_);
    }
    wake_by(next_trace_);
  }

  static void print_trace(Nanos elapsed) {
    const SchedulerStats stats = scheduler_stats();
    const auto list = [&](std::span<char> text, auto value) {
      size_t used = 0;
      for (int i = 0; i < stats.max_procs && used < text.size(); ++i) {
        used += snprintf(&text[used], text.size() - used, "%" PRIu64 " ", uint64_t{value(scheduler.processors[i])});
      }
      return text.data();
    };
    std::array<char, 600> queues;
    std::array<char, 1200> switches;
    base::print("SCHED %" PRId64
                "ms: gomaxprocs=%d idleprocs=%d threads=%d spinningthreads=%d needspinning=0 idlethreads=%d "
                "runqueue=%zu [ %s] schedticks=[ %s]\n",
                elapsed / kMillisecond, stats.max_procs, std::max(stats.max_procs - stats.busy_procs, 0),
                base::runtime_thread_count(), stats.spinning_threads, stats.idle_threads,
                scheduler.queue.size() + scheduler.waiting.size() + scheduler.preempted.size(),
                list(queues, [](const Processor& processor) { return processor.queue.size(); }),
                list(switches, [](const Processor& processor) { return processor.switches.load(); }));
  }

  void nap(Nanos now) {
    Vigilance vigilance = Vigilance::asleep;
    if (urgent_ || is_watching()) {
      vigilance = Vigilance::alert;
      wake_by(now + (urgent_ ? kHandoffPeriod : kWatchPeriod));
    } else if (scheduler.busy != 0 || now - last_busy_ < linger_ || !scheduler.queue.empty()) {
      vigilance = Vigilance::normal;
      wake_by(now + kNormalPeriod);
    } else {
      wake_by(check_for_deadlock(now));
    }
    const auto word = static_cast<uint32_t>(vigilance);
    monitor_vigilance = word;
    // Whoever makes these true then looks at the vigilance.
    if ((vigilance == Vigilance::asleep && scheduler.busy != 0) || (vigilance != Vigilance::alert && is_watching()) ||
        scheduler.thread_wanted) {
      return;
    }
    base::futex_wait(monitor_vigilance, word, wake_at_);
    if (vigilance == Vigilance::asleep) linger_ = base::now() - now < kShortSleep ? kLinger : 0;
    if (vigilance == Vigilance::asleep && monitor_vigilance != word) {
      last_busy_ = base::now();
      next_drift_check_ = 0;
    }
    // Rounds that follow each other at once would take every turn for a long one.
    if (const Nanos earliest = now + kHandoffPeriod; base::now() < earliest && !scheduler.thread_wanted) {
      base::nap_until(earliest);
    }
  }

  std::array<Turn, kMaxProcessors> turns_{};
  StackTrimmer trimmer_;
  ThreadCapWatch thread_cap_;
  Nanos wake_at_ = 0;
  bool urgent_ = false;
  bool was_urgent_ = false;
  Nanos last_round_ = 0;
  Nanos last_poll_ = 0;
  Nanos last_expiry_ = 0;
  Nanos last_busy_ = 0;
  Nanos linger_ = kLinger;
  uint64_t grants_seen_ = 0;
  Nanos last_quota_check_ = base::now();
  Nanos next_drift_check_ = 0;
  bool watches_drifters_ = false;
  Nanos first_trace_ = 0;
  Nanos next_trace_ = 0;
};

}  // namespace

void start_monitor() {
  base::start_vital_thread("tern-monitor", [](void*) { Monitor().run(); });
}

}  // namespace tern::sched
