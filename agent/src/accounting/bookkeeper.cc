#include "accounting/bookkeeper.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "malloc_link.h"
#include "tern/base/internal/arch.h"
#include "tern/base/process.h"

namespace tern::agent {
namespace {

// A count is repeated when one part in this many of the resident size has moved, and takes as small a share of a CPU.
constexpr int64_t kOneIn = 200;
constexpr base::Nanos kOldestCount = 60 * base::kSecond;

std::atomic<int64_t> expenses{0};

int64_t anonymous_bytes() { return static_cast<int64_t>(base::anonymous_resident_bytes()); }

int64_t faulted_bytes() { return static_cast<int64_t>(base::thread_minor_faults() * base::kOsPageSize); }

}  // namespace

AgentExpense::AgentExpense() : faulted_(faulted_bytes()), anonymous_(anonymous_bytes()) {}

// The faults include those of files, and the growth includes other threads'. So each is an upper bound.
AgentExpense::~AgentExpense() {
  expenses += std::clamp<int64_t>(anonymous_bytes() - anonymous_, 0, faulted_bytes() - faulted_);
}

void Bookkeeper::fill(v1::Sample& sample, int64_t kept_bytes, bool fresh) {
  const auto as_signed = [](uint64_t bytes) { return static_cast<int64_t>(bytes); };
  const int64_t total = as_signed(sample.resident_bytes());
  const int64_t anonymous = std::min(anonymous_bytes(), total);
  const int64_t own_malloc = as_signed((is_preloaded ? malloc_link()->page_stats() : heap::page_stats()).malloc);
  const int64_t managed = as_signed(sample.heap_inuse_bytes());
  const int64_t heap_pages = managed + own_malloc + as_signed(sample.heap_idle_bytes());

  const std::lock_guard lock(mutex_);
  const base::Nanos age = base::now() - counted_at_;
  const bool has_moved = std::abs(anonymous - heap_pages - outside_heap_) > total / kOneIn;
  const bool counts = fresh || counted_at_ == 0 || (age >= cost_ * kOneIn && (has_moved || age >= kOldestCount));
  if (counts) {
    const base::Nanos began = base::thread_cpu_time();
    resident_ = count_resident_pages();
    cost_ = base::thread_cpu_time() - began;
    counted_at_ = base::now();
    heap_pages_ = heap_pages;
    outside_heap_ = anonymous - heap_pages;
  }

  // The heap has more than it knows of where a huge page, or MADV_FREE, keeps free pages resident.
  // A count of zero means that the kernel would not say.
  const int64_t surplus = resident_.heap == 0 ? 0 : std::max(resident_.heap - heap_pages_, -heap_pages);
  const int64_t objects = std::min(as_signed(sample.heap_alloc_bytes()), managed);
  const int64_t malloc = own_malloc + resident_.glibc_malloc;
  const int64_t agents_malloc = std::min(expenses + kept_bytes, malloc);

  v1::Ledger& ledger = *sample.mutable_ledger();
  ledger.set_live_bytes(std::min(as_signed(sample.heap_live_bytes()), objects));
  ledger.set_garbage_bytes(objects - ledger.live_bytes());
  ledger.set_fragmentation_bytes(managed - objects);
  ledger.set_free_bytes(as_signed(sample.heap_idle_bytes()) + std::max<int64_t>(surplus, 0));
  ledger.set_malloc_bytes(malloc - agents_malloc);
  ledger.set_stack_bytes(resident_.stacks);
  ledger.set_metadata_bytes(resident_.tables);
  ledger.set_agent_bytes(agents_malloc);
  ledger.set_global_bytes(resident_.globals);
  ledger.set_file_bytes(total - anonymous);
  // Since the count, the heap may have taken pages and not written them. If those lowered the remainder, its low points
  // would follow the heap, and the judge would take their recovery for a leak of mappings.
  const int64_t remainder = anonymous - heap_pages - surplus - resident_.glibc_malloc - resident_.stacks -
                            resident_.tables - resident_.globals;
  if (counts) remainder_ = remainder;
  const int64_t unwritten = std::min<int64_t>(remainder - remainder_, 0);
  ledger.set_untouched_bytes(std::min<int64_t>(surplus, 0) + unwritten);
  ledger.set_unexplained_bytes(remainder - unwritten);
}

}  // namespace tern::agent
