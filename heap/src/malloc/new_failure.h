// The parts of operator new that throw or catch. The library for LD_PRELOAD has versions that need no C++ runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

namespace tern::heap {

// Calls the new-handler and tries again, until there is a block or an exception.
[[gnu::cold]] void* retry_new(size_t size, std::align_val_t alignment);

enum class NewForm : uint8_t { single, array, aligned, aligned_array };

// Calls that operator new, which may be the program's own, and returns null in place of an exception.
void* new_or_null(NewForm form, size_t size, std::align_val_t alignment) noexcept;

}  // namespace tern::heap
