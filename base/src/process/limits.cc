#include "tern/base/limits.h"

#include <sched.h>
#include <unistd.h>

#include <array>

#include "tern/base/cgroup.h"
#include "tern/base/keep_errno.h"
#include "tern/base/sanitizer.h"
#include "tern/base/settings.h"

namespace tern::base {
namespace {

// The most that an x86-64 kernel can be built for. It refuses a mask that is smaller than its own.
constexpr int kMaxCpus = 8192;

// For a static. TSan sees the C library touch it, but not its guard, which is in code that is not instrumented.
class StaticCgroup {
 public:
  explicit StaticCgroup(std::string_view controller) : cgroup_(controller) { race_release(this); }

  const Cgroup* operator->() const {
    race_acquire(this);
    return &cgroup_;
  }

 private:
  Cgroup cgroup_;
};

}  // namespace

int64_t container_memory_limit() {
  static const StaticCgroup cgroup("memory");
  return cgroup->memory_limit();
}

std::optional<double> container_cpu_quota() {
  static const StaticCgroup cgroup("cpu");
  return cgroup->cpu_quota();
}

int available_cpus() {
  const KeepErrno keep;
  std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE> mask{};
  // The main thread's mask: the answer must not depend on whether the caller pinned itself.
  const bool known = sched_getaffinity(getpid(), sizeof mask, mask.data()) == 0;
  return known ? CPU_COUNT_S(sizeof mask, mask.data()) : 1;
}

int default_max_procs() {
  if (debug_settings().containermaxprocs == 0) return available_cpus();
  return max_procs_for(available_cpus(), container_cpu_quota());
}

}  // namespace tern::base
