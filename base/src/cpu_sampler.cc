#include "tern/base/cpu_sampler.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/prctl.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "clock.h"
#include "registers.h"
#include "tern/base/backtrace.h"
#include "tern/base/keep_errno.h"
#include "tern/base/os.h"
#include "tern/base/process.h"

namespace tern::base {
namespace {

std::atomic<StackTable*> table{nullptr};
std::atomic<int> handlers_running{0};
CpuSampler::GoroutineName name_of_goroutine = nullptr;
const void* unwinder_library = nullptr;  // Null if it is part of the program.
std::span<const char> list_walker;       // The code of dl_iterate_phdr.

const void* library_of(void* code) {
  dl_find_object found;
  return _dl_find_object(code, &found) == 0 ? found.dlfo_map_start : nullptr;
}

std::span<const char> code_of(void* function) {
  Dl_info found{};
  void* symbol = nullptr;
  if (dladdr1(function, &found, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) return {};
  return {static_cast<const char*>(found.dli_saddr), static_cast<const ElfW(Sym)*>(symbol)->st_size};
}

// A libgcc that was built for a glibc before 2.35, as conda-forge's is, unwinds through dl_iterate_phdr. Its lock is
// recursive, except for the few instructions in which it is held without an owner. A thread that may be among those has
// dl_iterate_phdr's return address near the top of its stack.
bool may_be_taking_loader_lock(const void* context) {
  std::array<uintptr_t, 16> words;
  const std::span<const std::byte> top(reinterpret_cast<const std::byte*>(registers_of(context)[REG_RSP]),
                                       sizeof words);
  read_fault_safely({&top, 1}, reinterpret_cast<std::byte*>(words.data()));
  const auto start = reinterpret_cast<uintptr_t>(list_walker.data());
  return std::ranges::any_of(words, [&](uintptr_t word) { return word - start < list_walker.size(); });
}

bool can_unwind(const void* context) {
  const void* const library = library_of(reinterpret_cast<void*>(interrupted_pc(context)));
  // While an exception lands, the unwinder overwrites its own frames.
  if (unwinder_library != nullptr && library == unwinder_library) return false;
  return library != library_of(const_cast<char*>(list_walker.data())) || !may_be_taking_loader_lock(context);
}

void take_sample(StackTable& samples, const void* context, int periods) {
  const uintptr_t pc = interrupted_pc(context);
  std::array<uintptr_t, StackRecord::kMaxFrames> buffer;
  std::span<const uintptr_t> frames(&pc, 1);
  if (can_unwind(context)) {
    const std::span all = std::span(buffer).first(capture_stack(buffer));
    if (const auto top = std::ranges::find(all, pc); top != all.end()) frames = {top, all.end()};
  }
  std::string_view name;
  std::array<char, 16> thread_name{};
  const bool in_goroutine = name_of_goroutine(name);
  if (!in_goroutine && prctl(PR_GET_NAME, thread_name.data()) == 0) name = thread_name.data();
  samples.intern(frames, name, in_goroutine ? CpuSampler::kGoroutine : CpuSampler::kThread).counters[0] += periods;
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
CpuSampler::CpuSampler(StackTable& samples, Nanos period, GoroutineName goroutine_name) : period_(period) {
  name_of_goroutine = goroutine_name;
  const void* const unwinder = library_of(reinterpret_cast<void*>(&_Unwind_Backtrace));
  unwinder_library = unwinder != library_of(reinterpret_cast<void*>(&on_timer)) ? unwinder : nullptr;
  list_walker = code_of(dlsym(RTLD_NEXT, "dl_iterate_phdr"));
  samples.intern_caller();  // The unwinder's first call sets it up, which a handler must not do.
  table = &samples;

  struct sigaction action{};
  action.sa_sigaction = on_timer;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigfillset(&action.sa_mask);  // Above all a handshake, which would scan the signal stack.
  for (const int fault : {SIGSEGV, SIGBUS}) sigdelset(&action.sa_mask, fault);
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
