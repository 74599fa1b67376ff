// A vector in huge pages. The analyses jump all over their arrays, and would otherwise mostly wait for the TLB.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <vector>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"

namespace tern::dashboards {

// GCC would drop a loop or a function that only prefetches.
inline void fetch_early(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

template <typename T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <typename U>
  explicit HugePageAllocator(const HugePageAllocator<U>& /*other*/) {}

  T* allocate(size_t count) {
    if (count * sizeof(T) < base::kHugePageSize) return std::allocator<T>().allocate(count);
    const size_t size = base::align_up(count * sizeof(T), base::kHugePageSize);
    std::byte* const memory = base::reserve(size, base::kHugePageSize);
    if (memory == nullptr || !base::commit(memory, size)) throw std::bad_alloc();
    base::allow_huge_pages(memory, size, true);
    return reinterpret_cast<T*>(memory);
  }

  void deallocate(T* memory, size_t count) {
    if (count * sizeof(T) < base::kHugePageSize) return std::allocator<T>().deallocate(memory, count);
    base::unreserve(reinterpret_cast<std::byte*>(memory), base::align_up(count * sizeof(T), base::kHugePageSize));
  }

  bool operator==(const HugePageAllocator&) const = default;
};

template <typename T>
using LargeArray = std::vector<T, HugePageAllocator<T>>;

}  // namespace tern::dashboards
