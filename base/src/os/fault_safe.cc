// The kernel does the reading, in one of two ways. process_vm_readv needs nothing, but sandboxes refuse it, kill for it
// or lack it. Any kernel can copy through a pipe, but that takes two descriptors. So the pipe is for a process that has
// a seccomp filter, or has seen the call fail.
//
// Kernels differ in how much they copy of a request that faults. So a page only counts as unreadable once a request for
// it alone has failed, by a way that works.
//
// These are raw calls, because a handshake may make them in a signal handler, where a sanitizer's wrapper is not safe.
#include "tern/base/fault_safe.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <optional>
#include <utility>

#include "tern/base/fatal.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"
#include "tern/base/keep_errno.h"
#include "tern/base/lock.h"

namespace tern::base {
namespace {

// How many bytes were copied, which is zero only for a fault. Nothing if this way does not work.
using Copied = std::optional<size_t>;

std::atomic<bool> direct_copy_has_failed{false};

Copied copy_directly(std::span<const iovec> from, std::byte* out, size_t size) {
  const auto call = [](std::span<const iovec> source, iovec to) {
    // By thread id: the process id stops working once the main thread has exited.
    return TEMP_FAILURE_RETRY(syscall(SYS_process_vm_readv, os_thread_id(), &to, 1L, source.data(), source.size(), 0L));
  };
  const long copied = call(from, {out, size});
  if (copied > 0) return copied;
  char readable = 0;
  const iovec probe{&readable, 1};
  if ((copied == 0 || errno == EFAULT) && call({&probe, 1}, probe) == 1) return 0;
  direct_copy_has_failed = true;
  return std::nullopt;
}

class Pipe {
 public:
  // Returns 0 or an errno value.
  int open() {
    const LockGuard guard(lock_);
    return open_locked();
  }

  Copied copy(std::span<const iovec> from, std::byte* out) {
    const LockGuard guard(lock_);
    if (open_locked() != 0) return std::nullopt;
    const long written = TEMP_FAILURE_RETRY(syscall(SYS_writev, ends_[1], from.data(), from.size()));
    if (written == 0 || (written < 0 && errno == EFAULT)) return drain();
    if (written > 0 && TEMP_FAILURE_RETRY(syscall(SYS_read, ends_[0], out, written)) == written) return written;
    drain();
    return std::nullopt;
  }

  void end() {
    const LockGuard guard(lock_);
    close();
  }

 private:
  // A write that faults can leave an empty buffer behind, which takes up room until something reads.
  size_t drain() const TERN_REQUIRES(lock_) {
    for (char rest[64]; syscall(SYS_read, ends_[0], rest, sizeof rest) > 0;) {
    }
    return 0;
  }

  // A host may have closed all descriptors, and opened its own under the same numbers.
  bool is_mine(int fd) const TERN_REQUIRES(lock_) {
    struct stat file{};
    return fd >= 0 && syscall(SYS_fstat, fd, &file) == 0 && file.st_dev == device_ && file.st_ino == inode_;
  }

  void close() TERN_REQUIRES(lock_) {
    for (int& end : ends_) {
      if (is_mine(end)) syscall(SYS_close, end);
      end = -1;
    }
  }

  int open_locked() TERN_REQUIRES(lock_) {
    if (is_mine(ends_[0]) && is_mine(ends_[1])) return 0;
    close();
    if (syscall(SYS_pipe2, ends_, O_CLOEXEC | O_NONBLOCK) != 0) return errno;
    struct stat file{};
    syscall(SYS_fstat, ends_[0], &file);
    device_ = file.st_dev;
    inode_ = file.st_ino;
    // A host that has closed its standard streams may still write to them.
    for (int& end : ends_) {
      if (end > STDERR_FILENO) continue;
      const int low =
          std::exchange(end, static_cast<int>(syscall(SYS_fcntl, end, F_DUPFD_CLOEXEC, STDERR_FILENO + 1L)));
      syscall(SYS_close, low);
    }
    if (ends_[0] >= 0 && ends_[1] >= 0) return 0;
    close();
    return EMFILE;
  }

  Lock lock_;
  int ends_[2] TERN_GUARDED_BY(lock_) = {-1, -1};
  dev_t device_ TERN_GUARDED_BY(lock_) = 0;
  ino_t inode_ TERN_GUARDED_BY(lock_) = 0;
};
constinit Pipe pipe;

// Asked each time: a service may install its filter once it has started.
bool prefers_pipe() { return direct_copy_has_failed || syscall(SYS_prctl, PR_GET_SECCOMP, 0L, 0L, 0L, 0L) > 0; }

size_t copy(std::span<const iovec> from, std::byte* out, size_t size) {
  constexpr Nanos kWaitForDescriptors = 10 * kMillisecond;
  for (bool has_said = false;;) {
    if (const Copied copied = prefers_pipe() ? pipe.copy(from, out) : std::nullopt) return *copied;
    if (!direct_copy_has_failed) {
      if (const Copied copied = copy_directly(from, out, size)) return *copied;
      continue;
    }
    // Going on without these words would free what they hold.
    if (!std::exchange(has_said, true)) {
      print("tern: the collector is waiting for a pipe (%s; see ulimit -n), as it may not call process_vm_readv\n",
            error_text(errno));
    }
    nap_until(now() + kWaitForDescriptors);
  }
}

}  // namespace

void read_fault_safely(std::span<const std::span<const std::byte>> ranges, std::byte* out) {
  const KeepErrno keep;
  constexpr size_t kBatch = 64;  // Ranges for one call: a kilobyte of the stack.
  for (size_t done = 0;;) {      // Of the first range.
    for (; !ranges.empty() && done >= ranges.front().size(); ranges = ranges.subspan(1)) done -= ranges.front().size();
    if (ranges.empty()) return;
    iovec from[kBatch];
    const size_t count = std::min(kBatch, ranges.size());
    size_t size = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto range = ranges[i].subspan(i == 0 ? done : 0);
      from[i] = {const_cast<std::byte*>(range.data()), range.size()};
      size += range.size();
    }
    size_t copied = copy({from, count}, out, size);
    if (copied == 0) {
      const size_t rest_of_page = kOsPageSize - reinterpret_cast<uintptr_t>(from[0].iov_base) % kOsPageSize;
      from[0].iov_len = std::min(from[0].iov_len, rest_of_page);
      if (from[0].iov_len != size) copied = copy({from, 1}, out, from[0].iov_len);
      if (copied == 0) fill(out, copied = from[0].iov_len, 0);
    }
    out += copied;
    done += copied;
  }
}

bool try_read(std::span<const std::byte> range, std::byte* out) {
  const KeepErrno keep;
  const iovec from{const_cast<std::byte*>(range.data()), range.size()};
  if (const Copied copied = prefers_pipe() ? std::nullopt : copy_directly({&from, 1}, out, range.size())) {
    return *copied == range.size();
  }
  Pipe own;
  const Copied copied = own.copy({&from, 1}, out);
  own.end();
  return copied == range.size();
}

void prepare_fault_safe_reads() {
  const KeepErrno keep;
  std::byte readable{};
  const iovec probe{&readable, 1};
  if (prefers_pipe() || !copy_directly({&probe, 1}, &readable, 1)) pipe.open();
}

// The kernel reads the signal set before it rejects the action. process_vm_readv would pin the page, and so copy it.
bool can_read(const void* word) {
  const KeepErrno keep;
  return word != nullptr && syscall(SYS_rt_sigprocmask, -1L, word, 0L, sizeof(uint64_t)) != 0 && errno != EFAULT;
}

}  // namespace tern::base
