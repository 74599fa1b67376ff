// Reserving the arena, and taking more of it into use. The page heap calls this under its lock.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tern::heap {

// Set on the first and the last page of a free run, and zero on every other page.
struct RunTag {
  static constexpr int kPageBits = 30;

  uint32_t set : 32 - kPageBits;
  uint32_t pages : kPageBits;
};
extern RunTag* run_tags;

// How many pages of each chunk of the arena are in spans.
inline constexpr size_t kChunkPages = 128;
extern uint8_t* pages_used_in_chunk;

// Gives back what the tables hold for pages that are free, and in no run.
void discard_tables(size_t first_page, size_t pages);

// Raises arena.size by at least `bytes`. False if the reservation, or the system's memory, has no room for that.
bool grow_arena(size_t bytes);

}  // namespace tern::heap
