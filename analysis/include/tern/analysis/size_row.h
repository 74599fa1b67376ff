#pragma once

#include <bit>
#include <cstdint>

#include "tern/heap/internal/size_class.h"

namespace tern::analysis {

// The row that a slot of this size is counted in. Large ones come in any size, and go by the next power of two.
inline uint64_t size_row_of(uint64_t size) { return size > heap::kMaxSmallSize ? std::bit_ceil(size) : size; }

}  // namespace tern::analysis
