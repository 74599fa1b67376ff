// Memory for goroutine stacks.
#pragma once

#include <cstddef>

namespace tern::base {

// Address space that is resident only where touched, in small pages. It starts `offset` bytes past a multiple of
// `alignment`. Null on failure.
std::byte* map_stacks(size_t size, size_t alignment, size_t offset);

// Makes any access to the range fault. From Linux 6.13 that is free. Before, it takes two of the process's
// vm.max_map_count mappings, and this returns false once guards have taken three quarters of those. One caller at a
// time.
bool install_guard(std::byte* start, size_t size);
// One has gone with its mapping.
void note_guard_removed();

}  // namespace tern::base
