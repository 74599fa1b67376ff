// Cards: how the collector finds Ptrs in old objects. heap/cards.h has their stamps.
#pragma once

#include <cstddef>

#include "mark/marker.h"

namespace tern::gc {

// Changes the stamp. Call it once the barrier is on, and before any object is born fresh.
// Unless `with_blocks`, the cycle sees to malloc's pages itself.
void begin_card_stamp(bool minor, bool with_blocks);
// Job::cards. Covers malloc's pages of the arena too.
void scan_arena_cards(Marker& marker, size_t offset);

}  // namespace tern::gc
