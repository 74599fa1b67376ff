// Finding the heap pointers in memory that is not a managed object.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/heap/span.h"

namespace tern::gc {

// Calls `visit(value)` if `value` points into a managed page. One past the end of an object is not into it: that
// cannot be told from a Ptr to the next object, which must not hold its neighbour.
template <typename Visit>
TERN_INLINE void visit_pointer(uintptr_t word, Visit&& visit) {
  const auto* address = reinterpret_cast<const std::byte*>(word);
  const size_t offset = heap::arena.offset_of(address);
  if (offset >= heap::arena.size) return;
  if ((heap::page_entry(offset >> heap::kPageShift).flags & heap::kManaged) != 0) visit(address);
}

// Calls `visit(address_of_word, value)` likewise for each aligned word of `memory`.
template <typename Visit>
TERN_INLINE void visit_pointers(std::span<const std::byte> memory, Visit&& visit) {
  const std::byte* const end = memory.data() + memory.size();
  for (const std::byte* at = base::align_up(const_cast<std::byte*>(memory.data()), sizeof(void*));
       end - at >= ptrdiff_t{sizeof(void*)}; at += sizeof(void*)) {
    visit_pointer(base::racy_load(at), [&](const std::byte* value) { visit(at, value); });
  }
}

}  // namespace tern::gc
