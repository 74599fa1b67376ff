#include "tern/base/process_copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <string_view>

#include "process/lines.h"
#include "tern/base/fault_safe.h"
#include "tern/base/fields.h"
#include "tern/base/internal/arch.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"
#include "tern/base/process.h"

namespace tern::base {
namespace {

void isolate(int kept, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) exit_now(1);
  prctl(PR_SET_NAME, "tern-snapshot");
  constexpr long kCloseRange = 436;  // Older headers lack it.
  // Or a connection that the service closes would stay open.
  if (kept > 0) syscall(kCloseRange, 0L, kept - 1L, 0L);
  syscall(kCloseRange, kept + 1L, long{~0U}, 0L);
  const rlimit no_core{1, 1};  // Unlike zero, one also stops a dump to a pipe.
  setrlimit(RLIMIT_CORE, &no_core);
  struct sigaction stop{};
  stop.sa_handler = [](int) { exit_copy(1); };
  sigaction(SIGTERM, &stop, nullptr);
  sigaddset(&stop.sa_mask, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &stop.sa_mask, nullptr);
}

std::array<char, 48> path_in_proc(int id, const char* name) {
  std::array<char, 48> path;
  id != 0 ? std::snprintf(path.data(), path.size(), "/proc/%d/%s", id, name)
          : std::snprintf(path.data(), path.size(), "/proc/self/%s", name);
  return path;
}

// Both sides do this, since either may have to wait for a CPU.
void offer_to_oom_killer(int id) {
  if (const int file = open(path_in_proc(id, "oom_score_adj").data(), O_WRONLY | O_CLOEXEC); file >= 0) {
    [[maybe_unused]] const ssize_t ignored = write(file, "1000", 4);
    close(file);
  }
}

// The large mappings, without what lies around the caller's stack.
struct Discardable {
  static constexpr uintptr_t kMargin = uintptr_t{256} << 10;  // More than the copy's frames take.

  void add(uintptr_t start, uintptr_t end) {
    if (start < end && end - start >= kMargin && count < std::size(ranges)) ranges[count++] = {start, end - start};
  }

  struct {
    uintptr_t start;
    uintptr_t size;
  } ranges[2048];
  size_t count = 0;
};

}  // namespace

int copy_process(int kept) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t parent = getpid();
  // With no exit signal, only a wait with __WCLONE or __WALL sees it.
  const long id = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (id == 0) {
    offer_to_oom_killer(0);
    isolate(kept, parent);
    return 0;
  }
  const int result = id < 0 ? -errno : static_cast<int>(id);
  if (id > 0) offer_to_oom_killer(result);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return result;
}

void exit_copy(int status) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  Discardable memory;
  static_cast<void>(for_each_private_mapping(
      [](std::span<const std::byte> mapping, void* list) {
        const auto stack = align_down(reinterpret_cast<uintptr_t>(list), kOsPageSize);
        const auto start = reinterpret_cast<uintptr_t>(mapping.data());
        static_cast<Discardable*>(list)->add(start, std::min(start + mapping.size(), stack - Discardable::kMargin));
        static_cast<Discardable*>(list)->add(std::max(start, stack + Discardable::kMargin), start + mapping.size());
      },
      &memory));
  for (size_t i = 0; i < memory.count; ++i)
    raw_syscall(SYS_madvise, memory.ranges[i].start, memory.ranges[i].size, MADV_DONTNEED);
  raw_syscall(SYS_exit_group, status);
  __builtin_unreachable();
}

void ask_for_prompt_turns() {
  // The first version of the kernel's sched_attr, which older C libraries lack.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0L, &attributes, sizeof attributes, 0L) != 0) return;
  attributes.slice = 200 * kMicrosecond;
  syscall(SYS_sched_setattr, 0L, &attributes, 0L);
}

bool reap_copy(int id) {
  int status = -1;
  while (waitpid(id, &status, __WCLONE) < 0 && errno == EINTR) {
  }
  return status == 0;
}

void stop_copy(int id, bool at_once) { kill(id, at_once ? SIGKILL : SIGTERM); }

bool has_ended(int id) {
  siginfo_t info{};
  return waitid(P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT | static_cast<int>(__WCLONE)) != 0 || info.si_pid != 0;
}

std::optional<size_t> unshared_bytes(int id) {
  return sum_of_fields(path_in_proc(id, "smaps_rollup").data(), "Private_Dirty:");
}

size_t available_memory_bytes() {
  return sum_of_fields("/proc/meminfo", "MemAvailable:").value_or(physical_memory_bytes());
}

bool for_each_private_mapping(RangeVisitor visit, void* argument) {
  auto filter = [&](const KernelMapping& mapping) {
    if (!mapping.permissions.starts_with("rw") || !mapping.permissions.ends_with('p')) return;
    visit({reinterpret_cast<const std::byte*>(mapping.start), mapping.end - mapping.start}, argument);
  };
  return for_each_mapping(
      [](const KernelMapping& mapping, void* call) { (*static_cast<decltype(filter)*>(call))(mapping); }, &filter);
}

WrittenPages::WrittenPages() : pagemap_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) {}
WrittenPages::~WrittenPages() { close(pagemap_); }

void WrittenPages::for_each(std::span<const std::byte> range, RangeVisitor visit, void* argument) const {
  constexpr uint64_t kPresent = uint64_t{1} << 63, kSwapped = uint64_t{1} << 62, kOfFile = uint64_t{1} << 61;
  const auto start = reinterpret_cast<uintptr_t>(range.data());
  const uintptr_t end = start + range.size();
  std::array<uint64_t, 1024> entries;
  for (uintptr_t first = start / kOsPageSize; first * kOsPageSize < end; first += entries.size()) {
    const size_t count = std::min(entries.size(), (end - 1) / kOsPageSize + 1 - first);
    // A page that the kernel says nothing about may have been written.
    std::fill_n(entries.begin(), count, kSwapped);
    [[maybe_unused]] const ssize_t ignored =
        pread(pagemap_, entries.data(), count * sizeof(uint64_t), static_cast<off_t>(first * sizeof(uint64_t)));
    // A guard page passes for swapped out, and a protection key can close a whole mapping.
    const auto is_readable = [&](size_t i) {
      return can_read(reinterpret_cast<const void*>((first + i) * kOsPageSize));
    };
    const auto is_written = [&](size_t i) {
      return (entries[i] & kOfFile) == 0 &&
             ((entries[i] & kPresent) != 0 || ((entries[i] & kSwapped) != 0 && is_readable(i)));
    };
    for (size_t i = 0; i < count; ++i) {
      if (!is_written(i) || !is_readable(i)) continue;
      const uintptr_t from = std::max(start, (first + i) * kOsPageSize);
      while (i < count && is_written(i)) ++i;
      visit({reinterpret_cast<const std::byte*>(from), std::min(end, (first + i) * kOsPageSize) - from}, argument);
    }
  }
}

}  // namespace tern::base
