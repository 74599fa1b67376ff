// Reserving the arena, and taking more of it into use. The page heap calls this under its lock.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tern::heap {

// Set on the first and the last page of a free run, and zero on every other page.
struct RunTag {
  uint32_t set : 2;
  uint32_t pages : 30;
};
extern RunTag* run_tags;

// Raises arena.size by at least `bytes`. False if the reservation, or the system's memory, has no room for that.
bool grow_arena(size_t bytes);

}  // namespace tern::heap
