// Finding the heap pointers in memory that is not a managed object.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/heap/span.h"

namespace tern::gc {

// Whether a word may be a raw pointer, which can point one past the end of its object. A Ptr cannot.
enum class Words : uint8_t { ptrs, raw };

// Calls `visit(value)` if `value` points into a managed page, and for the byte before it if it may be an end pointer.
template <typename Visit>
TERN_INLINE void visit_pointer(uintptr_t word, Words words, Visit&& visit) {
  const auto* address = reinterpret_cast<const std::byte*>(word);
  const size_t offset = heap::arena.offset_of(address);
  if (offset - 1 >= heap::arena.size) return;
  if ((heap::page_entry(offset >> heap::kPageShift).flags & heap::kManaged) != 0) visit(address);
  if (words == Words::ptrs) return;
  const heap::Slot before = heap::find_slot(address - 1);
  if ((before.page.flags & heap::kExactFit) != 0 && before.start + before.small_size == address) visit(address - 1);
}

// Calls `visit(address_of_word, value)` likewise for each aligned word of `memory`.
template <typename Visit>
TERN_INLINE void visit_pointers(std::span<const std::byte> memory, Words words, Visit&& visit) {
  const std::byte* const end = memory.data() + memory.size();
  for (const std::byte* at = base::align_up(const_cast<std::byte*>(memory.data()), sizeof(void*));
       at + sizeof(void*) <= end; at += sizeof(void*)) {
    visit_pointer(base::racy_load(at), words, [&](const std::byte* value) { visit(at, value); });
  }
}

}  // namespace tern::gc
