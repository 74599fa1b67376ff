#include "libc/children.h"

#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <optional>

#include "libc/waits.h"
#include "process/lines.h"
#include "tern/base/keep_errno.h"
#include "tern/base/lock.h"
#include "tern/base/no_preempt.h"
#include "tern/base/process.h"

namespace tern::base {
namespace {

std::atomic<rlim_t> found_limit{0};
std::atomic<rlim_t> raised_limit{0};  // Zero unless Tern has raised it.

// Held while the process has its old limit for the sake of a child, so that nobody takes that for the host's choice.
// No handshake takes it, so a holder need not be in a RuntimeScope.
constinit Lock lowering;

// Nothing if the limit is not Tern's doing: as in Go, one that the program has set is passed on.
std::optional<rlimit> limit_for_child() {
  rlimit limit{};
  if (raised_limit == 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur != raised_limit) return std::nullopt;
  return rlimit{found_limit, limit.rlim_max};
}

// Gives the calling process the child's limit, while it lives.
class Lowered {
 public:
  explicit Lowered(std::optional<rlimit> limit) : limit_(limit) {
    if (limit_) setrlimit(RLIMIT_NOFILE, &*limit_);
  }
  ~Lowered() {
    if (!limit_) return;
    const KeepErrno keep;
    limit_->rlim_cur = raised_limit;
    setrlimit(RLIMIT_NOFILE, &*limit_);
  }
  Lowered(const Lowered&) = delete;
  Lowered& operator=(const Lowered&) = delete;

 private:
  std::optional<rlimit> limit_;
};

void after_fork_in_child() {
  new (&lowering) Lock;
  if (const std::optional<rlimit> limit = limit_for_child()) setrlimit(RLIMIT_NOFILE, &*limit);
}

// Whether the process has never used half of the descriptors that its old limit allows.
bool could_do_with_old_limit() {
  constexpr size_t kUnit = 1024;  // sum_of_fields reads kB.
  return sum_of_fields("/proc/self/status", "FDSize:").value_or(SIZE_MAX) / kUnit <= found_limit / 2;
}

}  // namespace

void raise_descriptor_limit() {
  const KeepErrno keep;
  rlimit limit{};
  // One short of the hard limit, as in Go, which tells it from what a program would choose.
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur + 1 >= limit.rlim_max) return;
  found_limit = limit.rlim_cur;
  raised_limit = limit.rlim_cur = limit.rlim_max - 1;
  pthread_atfork(nullptr, nullptr, after_fork_in_child);
  setrlimit(RLIMIT_NOFILE, &limit);
}

namespace libc {

// posix_spawn has no way to set a limit. So the child inherits it, unless other threads might run out of descriptors
// meanwhile. Then it is set as the child starts.
Word spawns(const Call& call) {
  if (raised_limit == 0) return call.forward();
  const NoPreemptScope no_preempt;
  const LockGuard guard(lowering);
  const std::optional<rlimit> limit = limit_for_child();
  if (!limit || could_do_with_old_limit()) {
    const Lowered lowered(limit);
    return call.forward();
  }
  pid_t child = 0;
  Call with_id = call;
  if (call.first<pid_t>() == nullptr) with_id.arguments[0] = reinterpret_cast<Word>(&child);
  const Word error = with_id.forward();
  if (static_cast<int>(error) == 0) prlimit(*with_id.first<pid_t>(), RLIMIT_NOFILE, &*limit, nullptr);
  return error;
}

// The shell sets it.
Word runs_shell(const Call& call) {
  const bool lowers = call.first<char>() != nullptr && [] {
    const NoPreemptScope no_preempt;
    const LockGuard guard(lowering);
    return limit_for_child().has_value();
  }();
  char* text = nullptr;
  if (!lowers || asprintf(&text, "ulimit -S -n %lu; %s", found_limit.load(), call.first<char>()) < 0)
    return waits(call);
  const std::unique_ptr<char, void (*)(void*)> command(text, std::free);
  Call prefixed = call;
  prefixed.arguments[0] = reinterpret_cast<Word>(text);
  return waits(prefixed);
}

// The caller is a child already, or about to be replaced.
Word execs(const Call& call) {
  const Lowered lowered(limit_for_child());
  return call.forward();
}

}  // namespace libc
}  // namespace tern::base
