// A vector in huge pages. The analyses jump all over their arrays, and would otherwise mostly wait for the TLB.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "tern/base/internal/arch.h"
#include "tern/support/machine.h"

namespace tern::analysis {

template <typename T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <typename U>
  explicit HugePageAllocator(const HugePageAllocator<U>& /*other*/) {}

  T* allocate(size_t count) {
    if (count * sizeof(T) < base::kHugePageSize) return std::allocator<T>().allocate(count);
    return static_cast<T*>(support::map_huge_pages(count * sizeof(T)));
  }

  void deallocate(T* memory, size_t count) {
    if (count * sizeof(T) < base::kHugePageSize) return std::allocator<T>().deallocate(memory, count);
    support::unmap_huge_pages(memory, count * sizeof(T));
  }

  bool operator==(const HugePageAllocator&) const = default;
};

template <typename T>
using LargeArray = std::vector<T, HugePageAllocator<T>>;

}  // namespace tern::analysis
