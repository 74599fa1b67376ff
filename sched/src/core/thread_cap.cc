// The threads may all be waiting for a goroutine that has none. If it holds a standard lock, that is likely, and it
// gets one. Otherwise only time tells: a call may be waiting for another process, or for a thread that is not Tern's.
#include "core/thread_cap.h"

#include <utility>

#include "core/scheduler.h"
#include "report/report.h"
#include "tern/base/fatal.h"
#include "tern/base/process.h"

namespace tern::sched {
namespace {

// Go ends the program as it reaches the cap. This is longer than a healthy service leaves all its calls unanswered.
constexpr base::Nanos kPatience = 10 * base::kSecond;

// Whether it is running, or will be without anyone's help.
bool will_go_on(const Worker& worker) {
  const Goroutine* const goroutine = worker.goroutine;
  if (goroutine == nullptr) return false;
  if (worker.in_blocking) return worker.outlook == Worker::Outlook::sleeps || !base::is_thread_asleep(worker.os_id);
  const bool is_parked = goroutine->state == GoroutineState::waiting;
  if (is_parked) return goroutine->has_deadline;
  return !base::is_thread_asleep(worker.os_id);
}

// It changes whenever a goroutine gets a processor or makes another call.
uint64_t measure_activity() {
  uint64_t sum = 0;
  for_each_processor([&](const Processor& processor) { sum += processor.grants; });
  for (size_t i = 0; i < scheduler.workers.size(); ++i) sum += scheduler.workers[i].calls;
  return sum;
}

}  // namespace

bool lacks_threads() { return scheduler.worker_count >= scheduler.max_threads || scheduler.next_thread_attempt != 0; }

void ThreadCapWatch::step(base::Nanos now) {
  if (!lacks_threads() || scheduler.queue.empty() || scheduler.available <= 0 || scheduler.spinning != 0 ||
      scheduler.idle_count != 0 || scheduler.has_poller) {
    still_since_ = 0;
    return;
  }
  if (scheduler.worker_count >= scheduler.max_threads && !std::exchange(has_warned_, true)) {
    base::print("tern: all %d threads are taken, so goroutines wait for one (see tern::set_max_threads)\n",
                scheduler.worker_count.load());
  }
  if (now < next_look_) return;
  if (SchedulerLock lock; lock.rescue_lock_holder()) return;
  const uint64_t activity = measure_activity();
  if (std::exchange(activity_, activity) != activity || still_since_ == 0) still_since_ = now;
  if (now - still_since_ >= kPatience) {
    bool is_stuck = scheduler.busy == 0;
    for (size_t i = 0; is_stuck && i < scheduler.workers.size(); ++i) is_stuck = !will_go_on(scheduler.workers[i]);
    if (is_stuck) report_thread_exhaustion(scheduler.worker_count, scheduler.queue.size(), kPatience);
    still_since_ = now;
  }
  // With a million in the queue, looking is still a small share of the monitor's time.
  constexpr int kRestRatio = 10;
  next_look_ = now + (base::now() - now) * kRestRatio;
}

}  // namespace tern::sched
