#include "tern/base/mappings.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "tern/base/gvisor.h"
#include "tern/base/internal/arch.h"
#include "tern/base/internal/bits.h"
#include "tern/base/keep_errno.h"

namespace tern::base {
namespace {

// A slot is one word, so that it is never seen half written: the first page, the number of pages, and a flag.
constexpr int kStartShift = 29;
constexpr uint64_t kMaxPages = (uint64_t{1} << (kStartShift - 1)) - 1;

constinit std::array<std::atomic<uint64_t>, kMaxOwnMappings> slots{};
constinit std::atomic<size_t> slots_used{0};
constinit std::atomic<size_t> holes{0};  // Empty slots among those that were used.

std::span<std::atomic<uint64_t>> used_slots() { return {slots.data(), std::min(slots_used.load(), slots.size())}; }

bool fill(std::atomic<uint64_t>& slot, uint64_t word) {
  uint64_t empty = 0;
  return slot.load(std::memory_order_relaxed) == 0 && slot.compare_exchange_strong(empty, word);
}

}  // namespace

void note_mapping(const OwnMapping& mapping) {
  const uint64_t pages = std::min<uint64_t>(align_up(mapping.size, kOsPageSize) / kOsPageSize, kMaxPages);
  const uint64_t word = mapping.start / kOsPageSize << kStartShift | pages << 1 | (mapping.holds_stacks ? 1 : 0);
  if (holes != 0 && std::ranges::any_of(used_slots(), [&](auto& slot) { return fill(slot, word); })) {
    --holes;
    return;
  }
  // Another thread may take the new slot for a hole. It has then left a real one.
  for (size_t next = slots_used++; next < slots.size() && !fill(slots[next], word); next = slots_used++) ++holes;
}

void forget_mapping(const void* start) {
  for (std::atomic<uint64_t>& slot : used_slots()) {
    if (slot.load(std::memory_order_relaxed) >> kStartShift != reinterpret_cast<uintptr_t>(start) / kOsPageSize)
      continue;
    slot = 0;
    ++holes;
    return;
  }
}

size_t list_own_mappings(std::span<OwnMapping> out) {
  size_t count = 0;
  for (const std::atomic<uint64_t>& slot : used_slots()) {
    const uint64_t word = slot.load(std::memory_order_relaxed);
    if (word == 0) continue;
    if (count < out.size()) {
      out[count] = {(word >> kStartShift) * kOsPageSize, (word >> 1 & kMaxPages) * kOsPageSize, (word & 1) != 0};
    }
    ++count;
  }
  return count;
}

// Its mincore calls every page resident, even one that cannot be touched.
bool is_gvisor() {
  static constinit std::atomic<int> known{-1};
  if (known >= 0) return known != 0;
  const KeepErrno keep;
  const long untouched = syscall(SYS_mmap, nullptr, kOsPageSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
  if (untouched == -1) return false;
  unsigned char flag = 0;
  syscall(SYS_mincore, untouched, kOsPageSize, &flag);
  syscall(SYS_munmap, untouched, kOsPageSize);
  return (known = flag & 1) != 0;
}

size_t resident_bytes_in(uintptr_t start, size_t size) {
  const KeepErrno keep;
  if (is_gvisor()) return 0;
  // The kernel holds the address space's lock for one call, so a piece is small.
  std::array<unsigned char, 4096> flags;
  size_t pages = 0;
  const uintptr_t end = align_up(start + size, kOsPageSize);
  for (start = align_down(start, kOsPageSize); start < end; start += flags.size() * kOsPageSize) {
    const size_t count = std::min(flags.size(), (end - start) / kOsPageSize);
    if (syscall(SYS_mincore, start, count * kOsPageSize, flags.data()) != 0) continue;
    for (const unsigned char flag : std::span(flags).first(count)) pages += flag & 1;
  }
  return pages * kOsPageSize;
}

}  // namespace tern::base
