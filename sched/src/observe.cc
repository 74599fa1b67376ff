#include "observe.h"

#include <algorithm>

#include "caller.h"
#include "tern/sched/profiling.h"
#include "tern/sched/trace.h"

namespace tern::sched {

using base::EventKind;

constinit WaitProfile block_profile;
constinit WaitProfile mutex_profile;
constinit std::atomic<int> wait_profiles_on{0};

namespace {

// Keeps the wait with probability `chance` in `out_of`, and scales it to match.
void sample_wait(WaitProfile& profile, base::Nanos length, int64_t chance, int64_t out_of) {
  chance = std::clamp<int64_t>(chance, 1, out_of);
  if (thread_state()->random == 0) thread_state()->random = base::random_seed();
  if (random_below(static_cast<uint32_t>(out_of)) >= chance) return;
  base::StackRecord& record = profile.stacks.intern_caller();
  record.counters[0] += WaitProfile::kCountsPerWait * out_of / chance;
  record.counters[1] += static_cast<int64_t>(static_cast<__int128_t>(length) * out_of / chance);
}

std::string_view name_of(const Goroutine& goroutine) { return {goroutine.name, goroutine.name_length}; }

// Returns whether it was logged.
bool log_annotation(EventKind kind, uint64_t task, uint64_t parent, std::string_view text,
                    std::string_view category = {}) {
  const base::EventWriter writer;
  if (!writer) return false;
  const bool ends = kind == EventKind::task_end || kind == EventKind::region_end;
  writer.append({.kind = kind,
                 .subject = task,
                 .value = parent,
                 .stack = ends ? nullptr : &writer.stacks().intern_caller(category),
                 .text = ends ? nullptr : &writer.stacks().intern({}, text)});
  return true;
}

}  // namespace

int64_t WaitProfile::set_rate(int64_t value) {
  value = std::clamp<int64_t>(value, 0, UINT32_MAX);
  const int64_t old = rate.exchange(value);
  wait_profiles_on += static_cast<int>(value != 0) - static_cast<int>(old != 0);
  return old;
}

void WaitTimer::start(WaitReason reason) {
  if (reason == WaitReason::sleep || reason == WaitReason::io) return;
  const bool is_lock =
      reason == WaitReason::mutex || reason == WaitReason::rw_mutex_lock || reason == WaitReason::rw_mutex_shared;
  stage_ = is_lock ? Stage::waiting_for_lock : Stage::waiting;
  time_ = base::now();
}

void WaitTimer::stop() {
  time_ = base::now() - time_;
  const int64_t rate = mutex_profile.rate;
  if (stage_ == Stage::waiting_for_lock && rate != 0) sample_wait(mutex_profile, time_, 1, rate);
  stage_ = Stage::woken;
}

void WaitTimer::report() {
  const base::Nanos length = stage_ == Stage::woken ? time_ : base::now() - time_;
  if (const int64_t rate = block_profile.rate; rate != 0) sample_wait(block_profile, length, length, rate);
}

bool running_goroutine_name(std::string_view& name) {
  const Goroutine* const goroutine = current_goroutine();
  if (goroutine != nullptr) name = name_of(*goroutine);
  return goroutine != nullptr;
}

void log_transition_slow(EventKind kind, const Goroutine& goroutine) {
  const base::EventWriter writer;
  if (!writer) return;
  base::Event event{.kind = kind, .detail = static_cast<uint8_t>(goroutine.wait_reason), .subject = goroutine.id};
  if (kind != EventKind::go_run && kind != EventKind::go_exit) event.stack = &writer.stacks().intern_caller();
  if (kind == EventKind::go_create) {
    const auto entry = reinterpret_cast<uintptr_t>(goroutine.closure_type->run);
    event.text = &writer.stacks().intern({&entry, 1}, name_of(goroutine));
  }
  writer.append(event);
}

void log_existing_goroutines() {
  const auto log = [](const GoroutineInfo& goroutine, void* /*argument*/) {
    int thread = 0;
    const bool has_thread = goroutine.state == GoroutineState::running || goroutine.state == GoroutineState::syscall;
    for (size_t i = 0; has_thread && i < scheduler.workers.size(); ++i) {
      const Goroutine* const running = scheduler.workers[i].goroutine;
      if (running != nullptr && running->id == goroutine.id) thread = scheduler.workers[i].os_id;
    }
    const base::EventWriter writer;
    if (!writer || (has_thread && thread == 0)) return;
    writer.append({.kind = EventKind::go_found,
                   .detail = static_cast<uint8_t>(goroutine.state),
                   .thread = thread,
                   .subject = goroutine.id,
                   .text = &writer.stacks().intern(goroutine.frames, goroutine.name)});
  };
  for_each_goroutine(log, nullptr);
}

}  // namespace tern::sched

namespace tern::trace {

using base::EventKind;
using sched::log_annotation;

uint64_t Task::begin(uint64_t parent, std::string_view name) {
  static constinit std::atomic<uint64_t> last_id{0};
  const uint64_t id = ++last_id;
  log_annotation(EventKind::task_begin, id, parent, name);
  return id;
}

void Task::end() const { log_annotation(EventKind::task_end, id_, 0, {}); }

bool Region::begin(uint64_t task, std::string_view name) {
  return log_annotation(EventKind::region_begin, task, 0, name);
}

void Region::end() { log_annotation(EventKind::region_end, 0, 0, {}); }

void log(std::string_view category, std::string_view message) {
  if (is_enabled()) log_annotation(EventKind::message, 0, 0, message, category);
}

void log(const Task& task, std::string_view category, std::string_view message) {
  if (is_enabled()) log_annotation(EventKind::message, task.id(), 0, message, category);
}

}  // namespace tern::trace
