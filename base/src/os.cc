#include "tern/base/os.h"

#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstring>
#include <ctime>

#include "tern/base/arch.h"
#include "tern/base/bits.h"
#include "tern/base/fatal.h"
#include "tern/base/mappings.h"
#include "tern/base/no_preempt.h"
#include "tern/base/sanitizer.h"

TERN_DEFINE_THREAD_LOCAL(tern::base::NoPreemptDepth, tern_no_preempt_depth)

namespace tern::base {
namespace {

class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

constinit RuntimeStack listed_stacks[4096];

class ListedStack {
 public:
  ListedStack(const void* frame, size_t stack_size) {
    constexpr size_t kAboveFrame = size_t{16} << 10;  // More than libc takes of the stack before the thread's entry.
    for (RuntimeStack& stack : listed_stacks) {
      const std::byte* unused = nullptr;
      if (!stack.high.compare_exchange_strong(unused, static_cast<const std::byte*>(frame))) continue;
      stack.size = stack_size - std::min(stack_size, kAboveFrame);
      entry_ = &stack;
      return;
    }
  }
  ~ListedStack() {
    if (entry_ == nullptr) return;
    entry_->size = 0;
    entry_->high = nullptr;
  }

 private:
  RuntimeStack* entry_ = nullptr;
};

Nanos read_clock(clockid_t clock) {
  timespec time;
  // A handshake may have interrupted TSan itself, whose wrapper cannot be entered twice.
  has_tsan() ? syscall(SYS_clock_gettime, clock, &time) : clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

struct Residency {
  size_t total = 0;
  size_t file_backed = 0;
};

// Opens the file each time: a kept descriptor would not survive fork or a host that closes all of its own.
Residency read_residency() {
  const KeepErrno keep;
  static std::atomic<size_t> last_total{0};
  static std::atomic<size_t> last_file_backed{0};
  char text[128];
  const long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return {last_total, last_file_backed};  // Out of descriptors, for now.
  const long length = std::max(syscall(SYS_read, file, text, sizeof text), 0L);
  syscall(SYS_close, file);
  size_t pages[3] = {};
  const char* cursor = text;
  for (size_t& field : pages) {
    if (cursor < text + length) cursor = std::from_chars(cursor, text + length, field).ptr + 1;
  }
  return {last_total = pages[1] * kOsPageSize, last_file_backed = pages[2] * kOsPageSize};
}

// glibc takes a thread's thread_local variables out of the stack size that it is given.
size_t static_tls_bytes() {
  static const size_t bytes = [] {
    size_t total = 0;
    dl_iterate_phdr(
        [](dl_phdr_info* object, size_t, void* sum) {
          for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
            if (header.p_type == PT_TLS) *static_cast<size_t*>(sum) += header.p_memsz;
          }
          return 0;
        },
        &total);
    return align_up(total, kOsPageSize);
  }();
  return bytes;
}

bool membarrier() {
  const auto call = [](int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; };
  return call(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
         (call(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && call(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
}

std::atomic<bool> any_runtime_thread{false};
std::atomic<int> running_runtime_threads{0};

[[gnu::constructor(101)]] void note_start_time() { start_time(); }

}  // namespace

Nanos now() { return read_clock(CLOCK_MONOTONIC); }
Nanos unix_time() { return read_clock(CLOCK_REALTIME); }
Nanos thread_cpu_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

Nanos start_time() {
  static const Nanos start = now();
  return start;
}

void futex_wait(const std::atomic<uint32_t>& word, uint32_t expected, Nanos deadline) {
  const KeepErrno keep;
  const timespec until{.tv_sec = deadline / kSecond, .tv_nsec = deadline % kSecond};
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline == kForever ? nullptr : &until, nullptr,
          FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(const std::atomic<uint32_t>& word, int waiters) {
  const KeepErrno keep;
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, waiters);
}

void yield_cpu() { syscall(SYS_sched_yield); }

void fence_all_threads() {
  const KeepErrno keep;
  if (!membarrier()) {
    fatal("membarrier: %s. Tern needs Linux 4.14, and a seccomp filter must allow this call", strerrordesc_np(errno));
  }
}

bool try_fence_all_threads() {
  const KeepErrno keep;
  return membarrier();
}

std::byte* reserve(size_t size, size_t alignment, uintptr_t hint) {
  const KeepErrno keep;
  const size_t padded = size + alignment;
  void* mapping =
      mmap(reinterpret_cast<void*>(hint), padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* first = static_cast<std::byte*>(mapping);
  std::byte* start = align_up(first, alignment);
  if (start != first) munmap(first, start - first);
  munmap(start + size, first + padded - (start + size));
  madvise(start, size, MADV_DONTDUMP);
  return start;
}

void unreserve(std::byte* start, size_t size) {
  const KeepErrno keep;
  forget_mapping(start);
  munmap(start, size);
}

bool commit(std::byte* start, size_t size) {
  const KeepErrno keep;
  if (mprotect(start, size, PROT_READ | PROT_WRITE) != 0) return false;
  madvise(start, size, MADV_DODUMP);
  return true;
}

void* map_zeroed(size_t size) {
  const KeepErrno keep;
  // A raw call, because a handshake may need memory in a signal handler, where a sanitizer's wrapper is not safe.
  const long mapping =
      syscall(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
  if (mapping == -1) {
    fatal("out of memory: cannot map %zu bytes for the runtime's tables (see ulimit -v and vm.max_map_count)", size);
  }
  if (size >= kHugePageSize) syscall(SYS_madvise, mapping, size, MADV_NOHUGEPAGE);
  note_mapping({.start = static_cast<uintptr_t>(mapping), .size = size, .holds_stacks = false});
  return reinterpret_cast<void*>(mapping);
}

bool discard(std::byte* start, size_t size, bool lazily) {
  const KeepErrno keep;
  return madvise(start, size, lazily ? MADV_FREE : MADV_DONTNEED) == 0;
}

void allow_huge_pages(std::byte* start, size_t size, bool allowed) {
  const KeepErrno keep;
  madvise(start, size, allowed ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void read_fault_safely(std::span<const std::span<const std::byte>> ranges, std::byte* out) {
  const KeepErrno keep;
  constexpr size_t kBatch = 64;
  size_t done = 0;  // Of the first range.
  while (!ranges.empty()) {
    iovec from[kBatch];
    iovec to{out, 0};
    const size_t count = std::min(kBatch, ranges.size());
    for (size_t i = 0; i < count; ++i) {
      const auto range = ranges[i].subspan(i == 0 ? done : 0);
      from[i] = {const_cast<std::byte*>(range.data()), range.size()};
      to.iov_len += range.size();
    }
    // By thread id: the process id stops working once the main thread has exited.
    long copied = syscall(SYS_process_vm_readv, gettid(), &to, 1L, from, count, 0L);
    if (copied < 0) {
      if (errno != EFAULT) {
        fatal("process_vm_readv: %s. Tern finds Ptrs in unmanaged memory with it; a seccomp filter must allow it",
              strerrordesc_np(errno));
      }
      const size_t rest_of_page = kOsPageSize - reinterpret_cast<uintptr_t>(from[0].iov_base) % kOsPageSize;
      copied = static_cast<long>(std::min(from[0].iov_len, rest_of_page));
      fill(out, copied, 0);
    }
    out += copied;
    for (done += copied; !ranges.empty() && done >= ranges.front().size(); ranges = ranges.subspan(1)) {
      done -= ranges.front().size();
    }
  }
}

size_t anonymous_resident_bytes() {
  const Residency residency = read_residency();
  return residency.total - std::min(residency.total, residency.file_backed);
}

size_t resident_bytes() { return read_residency().total; }

size_t physical_memory_bytes() {
  struct sysinfo info{};
  sysinfo(&info);
  return (info.totalram + info.totalswap) * info.mem_unit;
}

size_t address_space_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur;
}

void trim_malloc() {
  const KeepErrno keep;
  malloc_trim(0);
}

bool malloc_is_glibcs() {
  static const bool in_use = mallinfo2().arena != 0;  // The C++ library allocates as it starts.
  return in_use;
}

void exit_now(int status) {
  // A raw call: TSan's wrapper would change the status on a thread whose accesses it ignores.
  syscall(SYS_exit_group, status);
  __builtin_unreachable();
}

uint64_t random_seed() {
  const KeepErrno keep;
  auto seed = static_cast<uint64_t>(now());  // Stays if the kernel has no entropy yet.
  syscall(SYS_getrandom, &seed, sizeof seed, 1 /* GRND_NONBLOCK */);
  return seed;
}

int start_runtime_thread(const char* name, void (*body)(void*), void* argument, size_t stack_size) {
  const KeepErrno keep;
  struct Start {
    const char* name;
    void (*body)(void*);
    void* argument;
    size_t stack_size;
  };
  auto* start = new (std::nothrow) Start{name, body, argument, stack_size};
  if (start == nullptr) return ENOMEM;
  const auto entry = [](void* pointer) -> void* {
    const Start begun = *static_cast<Start*>(pointer);
    delete static_cast<Start*>(pointer);
    pthread_setname_np(pthread_self(), begun.name);
    ++running_runtime_threads;
    const RacesIgnored ignored;  // Goroutines are fibers, and are still checked.
    const ListedStack listed(__builtin_frame_address(0), begun.stack_size);
    begun.body(begun.argument);
    return nullptr;
  };

  // A fault that is blocked kills the process unreported, so those stay open.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT}) sigdelset(&blocked, fault);
  sigdelset(&blocked, SIGPROF);  // Or no CPU profiler would see these threads.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, stack_size + static_tls_bytes());
  any_runtime_thread = true;
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, entry, start);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (error != 0) delete start;
  return error;
}

bool has_started_runtime_thread() { return any_runtime_thread; }
int runtime_thread_count() { return running_runtime_threads; }
std::span<const RuntimeStack> runtime_stacks() { return listed_stacks; }

}  // namespace tern::base
