// Clocks and facts of the machine, for code that cannot call tern/base/internal/os.h because the command has no
// runtime.
#pragma once

#include <cstddef>
#include <string>

#include "tern/base/nanos.h"

namespace tern::support {

// On the monotonic clock.
base::Nanos now();
base::Nanos unix_time();

// Tells one start of the kernel from all others.
std::string boot_id();

// What the machine could still give without swapping, or all of its memory if the kernel will not say.
size_t available_memory_bytes();

// Zeroed memory that asks for huge pages. Both round `size` up to whole ones. Throws std::bad_alloc.
void* map_huge_pages(size_t size);
void unmap_huge_pages(void* start, size_t size);

}  // namespace tern::support
