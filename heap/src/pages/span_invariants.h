// What holds of any span, whoever has it. The other predicates ask this before they follow a link.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/heap/span.h"

namespace tern::heap {

// Without the page heap's lock, it may have grown by the time that this returns.
inline size_t arena_pages() { return base::load_relaxed(arena.size) >> kPageShift; }

// Whether `span`, which may be any word, is the record of a run of pages within the arena.
inline bool is_span(const Span* span) {
  const size_t offset = reinterpret_cast<uintptr_t>(span) - reinterpret_cast<uintptr_t>(arena.spans);
  const size_t first = offset / sizeof(Span);
  const size_t end = arena_pages();
  return offset % sizeof(Span) == 0 && first != 0 && first < end && span->pages != 0 && span->pages <= end - first;
}

}  // namespace tern::heap
