#include "libc/children.h"

#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>

#include "libc/waits.h"
#include "tern/base/keep_errno.h"
#include "tern/base/lock.h"
#include "tern/base/no_preempt.h"
#include "tern/base/process.h"

namespace tern::base {
namespace {

std::atomic<rlim_t> found_limit{0};
std::atomic<rlim_t> raised_limit{0};  // Zero unless Tern has raised it.

// No handshake takes it, so a holder need not be in a RuntimeScope.
constinit Lock lock;
int spawning TERN_GUARDED_BY(lock) = 0;
// Odd while the process has its old limit for their sake.
uint64_t lowerings TERN_GUARDED_BY(lock) = 0;

class TERN_GUARD_TYPE Hold {
 public:
  Hold() TERN_ACQUIRES(lock) { lock.lock(); }
  ~Hold() TERN_RELEASES() { lock.unlock(); }

 private:
  NoPreemptScope no_preempt_;
};

// Changes the soft limit of `process` if it is `from`. As in Go, one that the program has set is left alone.
bool change_limit(rlim_t from, rlim_t to, pid_t process = 0) {
  const KeepErrno keep;
  rlimit limit{};
  if (prlimit(process, RLIMIT_NOFILE, nullptr, &limit) != 0 || limit.rlim_cur != from) return false;
  limit.rlim_cur = to;
  return prlimit(process, RLIMIT_NOFILE, &limit, nullptr) == 0;
}

void set_lowered(bool lowered) TERN_REQUIRES(lock) {
  if (lowered == (lowerings % 2 == 1)) return;
  if (!lowered) change_limit(found_limit, raised_limit);
  if (!lowered || change_limit(raised_limit, found_limit)) ++lowerings;
}

void after_fork_in_child() TERN_UNCHECKED_LOCKING {
  new (&lock) Lock;
  lowerings = spawning = 0;
  change_limit(raised_limit, found_limit);
}

// The kernel hands out the lowest descriptor, so those just below the limit are the last to go.
bool has_room_under_old_limit() {
  constexpr rlim_t kLookedAt = 128;
  std::array<pollfd, kLookedAt> last{};
  if (found_limit < 2 * kLookedAt) return false;
  for (rlim_t i = 0; i < kLookedAt; ++i) last[i].fd = static_cast<int>(found_limit - 1 - i);
  raw_syscall(SYS_poll, reinterpret_cast<uintptr_t>(last.data()), last.size(), 0);
  return std::ranges::all_of(last, [](const pollfd& entry) { return entry.revents == POLLNVAL; });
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
  const uint64_t before = [] {
    const Hold hold;
    ++spawning;
    set_lowered(has_room_under_old_limit());
    return lowerings;
  }();
  pid_t child = 0;
  Call with_id = call;
  if (call.first<pid_t>() == nullptr) with_id.arguments[0] = reinterpret_cast<Word>(&child);
  const Word error = with_id.forward();
  const Hold hold;
  const bool has_inherited = before % 2 == 1 && lowerings == before;
  if (static_cast<int>(error) == 0 && !has_inherited) change_limit(raised_limit, found_limit, *with_id.first<pid_t>());
  if (--spawning == 0) set_lowered(false);
  return error;
}

// The shell sets it.
Word runs_shell(const Call& call) {
  const bool lowers = raised_limit != 0 && call.first<char>() != nullptr && [] {
    const Hold hold;
    return lowerings % 2 == 1 || descriptor_limit() == raised_limit;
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
  const bool has_lowered = raised_limit != 0 && change_limit(raised_limit, found_limit);
  const Word result = call.forward();
  if (has_lowered) change_limit(found_limit, raised_limit);
  return result;
}

}  // namespace libc
}  // namespace tern::base
