// Mapping memory, and giving it back.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "tern/base/fatal.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"
#include "tern/base/keep_errno.h"
#include "tern/base/mappings.h"

namespace tern::base {
namespace {

// Raw calls, because a handshake may need memory in a signal handler, where a sanitizer's wrapper is not safe.
std::byte* map_table(size_t size) {
  const KeepErrno keep;
  const long mapping =
      syscall(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
  if (mapping == -1) return nullptr;
  if (size >= kHugePageSize) syscall(SYS_madvise, mapping, size, MADV_NOHUGEPAGE);
  return reinterpret_cast<std::byte*>(mapping);
}

bool map_in_place(std::byte* start, size_t size) {
  const KeepErrno keep;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (mmap(start, size, PROT_READ | PROT_WRITE, kFlags, -1, 0) == MAP_FAILED) return false;
  allow_huge_pages(start, size, false);
  return true;
}

// The most that is resident twice while pages move.
constexpr size_t kLargestCopy = size_t{1} << 20;

// An mremap that fails may have unmapped its target.
void map_again_if_lost(std::byte* start, size_t size) {
  if (madvise(start, size, MADV_NORMAL) == 0 || errno != ENOMEM || map_in_place(start, size)) return;
  fatal("out of memory: cannot map %zu bytes of the heap again (%s)", size, kMemoryLimits);
}

// `to` was all zeros before the others moved.
void copy_unmoved_pages(std::byte* from, std::byte* to, size_t size) {
  for (size_t at = 0; at < size; at += kOsPageSize) {
    map_again_if_lost(to + at, kOsPageSize);
    if (std::all_of(from + at, from + at + kOsPageSize, [](std::byte byte) { return byte == std::byte{0}; })) continue;
    std::memcpy(to + at, from + at, kOsPageSize);
    discard(from + at, kOsPageSize);
  }
}

void note_table(const std::byte* start, size_t size) {
  note_mapping({.start = reinterpret_cast<uintptr_t>(start), .size = size, .holds_stacks = false});
}

// Untouched memory that is mapped in good times. It is when the program has taken all that it may that the collector
// must run, and a program can only handle bad_alloc if the runtime outlives it.
class Spare {
 public:
  // Null if there is too little.
  std::byte* take(size_t size) {
    const uint64_t pages = align_up(size, kOsPageSize) / kOsPageSize;
    uint64_t seen = state_;
    do {
      if (pages_of(seen) < pages) return nullptr;
    } while (!state_.compare_exchange_weak(seen, seen - pages));
    return start_of(seen) + (pages_of(seen) - pages) * kOsPageSize;
  }

  void refill() {
    if (pages_of(state_) >= kPages / 2) return;
    std::byte* const fresh = map_table(kPages * kOsPageSize);
    if (fresh == nullptr) return;
    const uint64_t old = state_.exchange(reinterpret_cast<uintptr_t>(fresh) + kPages);
    const KeepErrno keep;
    if (pages_of(old) != 0) syscall(SYS_munmap, start_of(old), pages_of(old) * kOsPageSize);
  }

 private:
  // A guess: queues for half a million objects, and the records of ten thousand goroutines and some threads.
  static constexpr uint64_t kPages = (uint64_t{8} << 20) / kOsPageSize;
  static_assert(kPages < kOsPageSize);

  static uint64_t pages_of(uint64_t state) { return state % kOsPageSize; }
  static std::byte* start_of(uint64_t state) { return reinterpret_cast<std::byte*>(state - pages_of(state)); }

  std::atomic<uint64_t> state_{0};  // The start plus the number of pages left: one word, as a signal handler may take.
};
constinit Spare spare;

}  // namespace

std::byte* reserve(size_t size, size_t alignment, const void* hint) {
  const KeepErrno keep;
  const size_t padded = size + alignment;
  void* mapping = mmap(const_cast<void*>(hint), padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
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

void* try_map_zeroed(size_t size) {
  std::byte* const memory = map_table(size);
  if (memory != nullptr) note_table(memory, size);
  return memory;
}

void* try_remap_zeroed(void* table, size_t old_size, size_t size) {
  if (table == nullptr) return try_map_zeroed(size);
  const KeepErrno keep;
  forget_mapping(table);  // First, since another thread may map the same address at once.
  const long moved = syscall(SYS_mremap, table, old_size, size, long{MREMAP_MAYMOVE});
  moved != -1 ? note_table(reinterpret_cast<std::byte*>(moved), size)
              : note_table(static_cast<std::byte*>(table), old_size);
  return moved != -1 ? reinterpret_cast<void*>(moved) : nullptr;
}

void* map_zeroed(size_t size) {
  if (void* const memory = try_map_zeroed(size)) {
    spare.refill();
    return memory;
  }
  std::byte* const memory = spare.take(size);
  if (memory == nullptr)
    fatal("out of memory: cannot map %zu bytes for the runtime's tables (%s)", size, kMemoryLimits);
  note_table(memory, size);
  return memory;
}

bool discard(std::byte* start, size_t size, bool lazily) {
  const KeepErrno keep;
  return madvise(start, size, lazily ? MADV_FREE : MADV_DONTNEED) == 0;
}

// Locked pages, which cannot be discarded, must stay locked.
bool renew(std::byte* start, size_t size) { return discard(start, size) && map_in_place(start, size); }

void move_pages(std::byte* from, std::byte* to, size_t size) {
  constexpr int kLeaveMapped = 4;  // MREMAP_DONTUNMAP, from Linux 5.7, which older headers lack.
  const KeepErrno keep;
  if (size <= kLargestCopy) {
    std::memcpy(to, from, size);
    discard(from, size);
    return;
  }
  // Not under mlockall, since it would unlock the whole heap.
  if (discard(to, size)) {
    // A call that fails may have moved some mappings. This byte tells, since what has moved reads as zero.
    const std::byte first = std::exchange(*from, std::byte{1});
    const bool is_done = mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED | kLeaveMapped, to) != MAP_FAILED;
    if (is_done || *from == std::byte{0}) {
      *to = first;
      if (!is_done) copy_unmoved_pages(from, to, size);
      return;
    }
    *from = first;
    map_again_if_lost(to, size);
  }
  // Before Linux 6.17 a call moves only one mapping, and an earlier move may have left several.
  const size_t half = align_down(size / 2, kOsPageSize);
  move_pages(from, to, half);
  move_pages(from + half, to + half, size - half);
}

// The kernel splits a huge page when this advice covers only part of it.
void split_huge_page_at(std::byte* boundary) {
  const KeepErrno keep;
  constexpr int kCold = 20;  // MADV_COLD, from Linux 5.4, which older headers lack.
  if (align_down(boundary, kHugePageSize) != boundary) madvise(boundary, kOsPageSize, kCold);
}

void allow_huge_pages(std::byte* start, size_t size, bool allowed) {
  const KeepErrno keep;
  madvise(start, size, allowed ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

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
  // The free top of glibc's heap, which is never empty once used. The C++ library allocates as it starts.
#if __GLIBC_PREREQ(2, 33)
  static const bool in_use = mallinfo2().keepcost != 0;
#else
  static const bool in_use = mallinfo().keepcost != 0;
#endif
  return in_use;
}

}  // namespace tern::base
