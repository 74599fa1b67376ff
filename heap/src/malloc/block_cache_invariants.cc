// What holds of a thread's stacks of free blocks. A raider may close the bins during a walk, but takes nothing.
#include <algorithm>

#include "malloc/block_cache.h"

namespace tern::heap {

bool BlockCache::stack_is_valid(SizeClass size_class) {
  const Bin& bin = bins_[size_class];
  void** const end = stack_end(size_class);
  void** const empty = base::load_relaxed(bin.empty);
  const size_t depth = (Bin::low_half(end) - bin.full) / sizeof(void*);
  if (*end != nullptr || (empty != nullptr && empty != end)) return false;
  if (depth == 0 || depth > kBlockClasses[size_class].cache_capacity) return false;
  return bin.top >= end - depth && bin.top <= end &&
         std::all_of(bin.top, end, [&](const void* block) { return is_taken_slot(block, size_class); });
}

bool BlockCache::is_valid() {
  const Claim claim(*this);
  if (!claim) return true;  // The stacks are the raider's for now.
  for (SizeClass size_class = 0; size_class < kSizeClassCount; ++size_class) {
    if (kBlockClasses[size_class].size != 0 && !stack_is_valid(size_class)) return false;
  }
  return kept_ == nullptr ||
         (is_valid_slab(kept_) && slab_of(*kept_).size_class == kLarge && !slab_of(*kept_).allocated);
}

}  // namespace tern::heap
