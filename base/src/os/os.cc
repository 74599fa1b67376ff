// Clocks, futexes and fences. The rest of os.h is in memory.cc, process.cc and runtime_thread.cc.
#include "tern/base/internal/os.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "os/clock.h"
#include "tern/base/fatal.h"
#include "tern/base/keep_errno.h"
#include "tern/base/no_preempt.h"
#include "tern/base/sanitizer.h"

TERN_DEFINE_THREAD_LOCAL(tern::base::NoPreemptDepth, tern_no_preempt_depth)

namespace tern::base {
namespace {

bool membarrier() {
  const auto call = [](int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; };
  return call(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
         (call(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && call(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
}

[[gnu::constructor(101)]] void note_start_time() { start_time(); }

// malloc may be called before glibc has started, which is when that sets `environ`. Before 2.31 its clock_gettime
// crashes until then.
bool libc_has_its_clock() { return __GLIBC_PREREQ(2, 31) || environ != nullptr; }

}  // namespace

Nanos read_clock(clockid_t clock) {
  timespec time{};
  // A handshake may have interrupted TSan itself, whose wrapper cannot be entered twice.
  has_tsan() || !libc_has_its_clock() ? syscall(SYS_clock_gettime, clock, &time) : clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

Nanos now() { return read_clock(CLOCK_MONOTONIC); }
Nanos unix_time() { return read_clock(CLOCK_REALTIME); }
Nanos thread_cpu_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

Nanos start_time() {
  static const Nanos start = now();
  return start;
}

void futex_wait(const std::atomic<uint32_t>& word, uint32_t expected, Nanos deadline) {
  const timespec until = to_timespec(deadline);
  raw_syscall(SYS_futex, reinterpret_cast<uintptr_t>(&word), FUTEX_WAIT_BITSET_PRIVATE, expected,
              deadline == kForever ? 0 : reinterpret_cast<uintptr_t>(&until), 0, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(const std::atomic<uint32_t>& word, int waiters) {
  raw_syscall(SYS_futex, reinterpret_cast<uintptr_t>(&word), FUTEX_WAKE_PRIVATE, waiters);
}

void yield_cpu() { syscall(SYS_sched_yield); }
void nap_until(Nanos deadline) { futex_wait(std::atomic<uint32_t>{0}, 0, deadline); }
int os_thread_id() { return static_cast<int>(raw_syscall(SYS_gettid, 0)); }

void fence_all_threads() {
  const KeepErrno keep;
  if (!membarrier()) {
    fatal("membarrier: %s. Tern needs Linux 4.14, and a seccomp filter must allow this call", error_text(errno));
  }
}

bool try_fence_all_threads() {
  const KeepErrno keep;
  return membarrier();
}

void exit_now(int status) {
  // A raw call: TSan's wrapper would change the status on a thread whose accesses it ignores.
  syscall(SYS_exit_group, status);
  __builtin_unreachable();
}

uint64_t random_seed() {
  const KeepErrno keep;
  auto seed = static_cast<uint64_t>(now());  // Stays if the kernel has no entropy yet.
  syscall(SYS_getrandom, &seed, sizeof seed, GRND_NONBLOCK);
  return seed;
}

}  // namespace tern::base
