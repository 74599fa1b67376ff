// What the runtime needs from the kernel: memory, clocks, futexes and threads.
// Nothing here changes errno, and only starting a thread allocates.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "tern/base/nanos.h"

namespace tern::base {

Nanos now();
Nanos unix_time();
Nanos thread_cpu_time();
// When the runtime was loaded.
Nanos start_time();

// Sleeps while `word` is `expected`, until `deadline` at most. May return early.
void futex_wait(const std::atomic<uint32_t>& word, uint32_t expected, Nanos deadline = kForever);
void futex_wake(const std::atomic<uint32_t>& word, int waiters = std::numeric_limits<int>::max());
void yield_cpu();
// Pauses the thread. A signal may cut it short.
void nap_until(Nanos deadline);

// The kernel's id of the calling thread.
int os_thread_id();

// A full memory fence on every running thread of the process, without a signal.
void fence_all_threads();
// The same, but where the kernel refuses, it returns false instead of ending the process.
[[nodiscard]] bool try_fence_all_threads();

// Address space that is neither accessible nor in core dumps, near `hint` if that is free. Null on failure.
std::byte* reserve(size_t size, size_t alignment, const void* hint = nullptr);
void unreserve(std::byte* start, size_t size);
// Makes reserved pages usable. They read as zero.
[[nodiscard]] bool commit(std::byte* start, size_t size);
// For a message: what may keep memory from being mapped.
inline constexpr const char* kMemoryLimits = "see ulimit -d, ulimit -v, vm.max_map_count and vm.overcommit_memory";
// Zeroed memory for the runtime's own tables, resident only where touched. When the kernel refuses, it draws on a few
// MiB that were set aside. Beyond those, failure is fatal.
void* map_zeroed(size_t size);
// For tables that can be done without: null when the kernel refuses.
void* try_map_zeroed(size_t size);
// Gives such a table, or null, a new size. It may move. When the kernel refuses, this is null and the table is as it
// was.
void* try_remap_zeroed(void* table, size_t old_size, size_t size);
// Gives pages back to the kernel. Unless `lazily` (MADV_FREE), they read as zero afterwards. False if they are locked.
bool discard(std::byte* start, size_t size, bool lazily = false);
// Breaks up the huge page that `boundary` lies inside, if any. When part of a whole one is discarded, it leaves the
// process's resident size, but its cgroup goes on paying for it until the kernel is short of memory.
void split_huge_page_at(std::byte* boundary);
// Puts a new mapping of small pages in the place of committed ones. Their page tables and guards go too.
[[nodiscard]] bool renew(std::byte* start, size_t size);
// Moves the contents of whole pages, and leaves none resident at `from`. Where the kernel can, it copies nothing, and
// the pages at `to` are then a mapping of their own until they are renewed.
void move_pages(std::byte* from, std::byte* to, size_t size);
// Whether faults in the range may take huge pages. Pages that are already huge stay so.
void allow_huge_pages(std::byte* start, size_t size, bool allowed);

// Resident memory of the process that no file backs.
size_t anonymous_resident_bytes();
size_t resident_bytes();
size_t page_table_bytes();
// Resident, but given back with MADV_FREE. The kernel walks all page tables for this.
size_t lazily_freed_bytes();
// RAM and swap.
size_t physical_memory_bytes();
// RLIMIT_AS, or the largest size_t.
size_t address_space_limit();

// Asks the process's malloc to give its free pages back.
void trim_malloc();
// Whether that works. Of the other allocators, none can be asked from another thread.
bool malloc_is_glibcs();

// Ends the process, and runs no handler.
[[noreturn]] void exit_now(int status);

uint64_t random_seed();

// Room for the runtime's own calls and the C library's. Only what is touched is resident.
inline constexpr size_t kRuntimeStackSize = size_t{256} << 10;
// For a message: what may keep a thread from starting.
inline constexpr const char* kThreadLimits = "see ulimit -u, ulimit -d, ulimit -v and the cgroup's pids.max";

// Starts a detached thread on which the host's signals are blocked. `name` must outlive it.
// Returns 0 or an errno value.
[[nodiscard]] int start_runtime_thread(const char* name, void (*body)(void*), void* argument,
                                       size_t stack_size = kRuntimeStackSize);
// The same for a thread that the runtime cannot do without: failure is fatal.
void start_vital_thread(const char* name, void (*body)(void*), size_t stack_size = kRuntimeStackSize);
[[noreturn]] void fail_to_start_thread(int error);
bool has_started_runtime_thread();
// Never more than really exist.
int runtime_thread_count();

// The frames of a runtime thread: all of its stack but the two ends. Unused entries are null.
struct RuntimeStack {
  std::atomic<const std::byte*> high{nullptr};
  size_t size = 0;
};
// Threads beyond some thousands go unlisted.
std::span<const RuntimeStack> runtime_stacks();

}  // namespace tern::base
