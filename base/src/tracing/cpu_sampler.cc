#include "tern/base/cpu_sampler.h"

#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "os/clock.h"
#include "tern/base/backtrace.h"
#include "tern/base/internal/os.h"
#include "tern/base/keep_errno.h"
#include "tern/base/process.h"
#include "tern/base/sanitizer.h"
#include "threads/handshake_signal.h"

namespace tern::base {
namespace {

std::atomic<StackTable*> table{nullptr};
std::atomic<int> handlers_running{0};
CpuSampler::GoroutineName name_of_goroutine = nullptr;
CpuSampler::Tagger tag_of_sample = nullptr;

size_t capture_sample(std::span<uintptr_t> frames, const void* context) {
  if (!has_tsan()) return capture_interrupted_stack(frames, context);
  // ThreadSanitizer runs the handler at the thread's next call into it, when the frames that were interrupted may be
  // gone. So only the instruction comes from the context, and its callers are the handler's own.
  const size_t count = capture_stack(frames);
  capture_interrupted_stack(frames.first(1), context);
  return count;
}

void take_sample(StackTable& samples, const void* context, int periods) {
  std::array<uintptr_t, StackRecord::kMaxFrames> buffer;
  const std::span frames = std::span(buffer).first(capture_sample(buffer, context));

  std::string_view name;
  std::array<char, 16> thread_name{};
  const bool in_goroutine = name_of_goroutine(name);
  if (!in_goroutine && prctl(PR_GET_NAME, thread_name.data()) == 0) name = thread_name.data();
  const uint64_t runner = in_goroutine ? CpuSampler::kGoroutine : CpuSampler::kThread;
  samples.intern(frames, name, runner | (tag_of_sample != nullptr ? tag_of_sample(samples) : 0)).counters[0] += periods;
}

void on_timer(int /*signal*/, siginfo_t* info, void* context) {
  if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &table) return;
  const KeepErrno keep;
  ++handlers_running;
  if (StackTable* const samples = table) {
    take_sample(*samples, context, 1 + info->si_overrun);
  }
  --handlers_running;
}

}  // namespace

bool CpuSampler::is_possible() {
  struct sigaction present{};
  sigaction(SIGPROF, nullptr, &present);
  return present.sa_sigaction == on_timer || present.sa_handler == SIG_DFL || present.sa_handler == SIG_IGN;
}

// The handler stays for good, because a thread that blocks the signal may yet get one.
CpuSampler::CpuSampler(StackTable& samples, Nanos period, GoroutineName goroutine_name, Tagger tagger)
    : period_(period) {
  name_of_goroutine = goroutine_name;
  tag_of_sample = tagger;
  table = &samples;

  struct sigaction action{};
  action.sa_sigaction = on_timer;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  action.sa_mask = all_signals_but_faults();  // A handshake could preempt the handler, and hold up the destructor.
  sigaction(SIGPROF, &action, nullptr);
}

CpuSampler::~CpuSampler() {
  for (const auto& [thread, timer] : timers_) timer_delete(timer);
  table = nullptr;
  while (handlers_running != 0) yield_cpu();
}

void CpuSampler::follow_threads() {
  const auto threads = os_thread_ids();
  if (!threads) return;  // Out of descriptors. The threads that are known go on being sampled.
  std::map<int, timer_t> ended;
  ended.swap(timers_);
  for (const int thread : *threads) {
    if (timers_.insert(ended.extract(thread)).inserted) continue;
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGPROF;
    event.sigev_value.sival_ptr = &table;
    event._sigev_un._tid = thread;
    timer_t timer{};
    if (timer_create(cpu_clock_of(thread), &event, &timer) != 0) continue;
    timers_.emplace(thread, timer);
    // A random phase, so that a thread which uses less than a period is sampled in proportion.
    const auto first = static_cast<Nanos>(1 + random_seed() % static_cast<uint64_t>(period_));
    const itimerspec schedule{.it_interval = to_timespec(period_), .it_value = to_timespec(first)};
    timer_settime(timer, 0, &schedule, nullptr);
  }
  for (const auto& [thread, timer] : ended) timer_delete(timer);
}

}  // namespace tern::base
