// What operator new does when memory has run out. The library for LD_PRELOAD has a version that needs no C++ runtime.
#pragma once

#include <cstddef>
#include <new>

namespace tern::heap {

// Calls the new-handler and tries again, until there is a block or an exception.
[[gnu::cold]] void* retry_new(size_t size, std::align_val_t alignment);

}  // namespace tern::heap
