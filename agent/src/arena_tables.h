#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "tern/heap/internal/arena.h"
#include "tern/heap/span.h"

namespace tern::agent {

// The parts of the heap's tables that describe its first `size` bytes.
inline std::array<std::span<const std::byte>, 3> arena_tables(const heap::Arena& arena, size_t size) {
  return {std::as_bytes(std::span(arena.cards, size / heap::kCardSize)),
          std::as_bytes(std::span(arena.pages, size / heap::kPageSize)),
          std::as_bytes(std::span(arena.spans, size / heap::kPageSize))};
}

}  // namespace tern::agent
