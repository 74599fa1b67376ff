// Which memory the runtime has mapped beside the heap, and how much of a range is resident.
// Nothing here locks, allocates or changes errno, so a signal handler may map memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tern::base {

struct OwnMapping {
  uintptr_t start;
  size_t size;
  bool holds_stacks;  // Otherwise it holds the runtime's tables.
};

// Those past this many go unlisted. A million goroutines take about 5,000.
inline constexpr size_t kMaxOwnMappings = size_t{1} << 16;

void note_mapping(const OwnMapping& mapping);
void forget_mapping(const void* start);

// Copies as many as fit, and returns how many there are.
size_t list_own_mappings(std::span<OwnMapping> out);

// `start` need not be aligned. Parts that are not mapped count as absent, and may hide 16 MiB around them.
size_t resident_bytes_in(uintptr_t start, size_t size);

}  // namespace tern::base
