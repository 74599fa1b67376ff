// Cards: how the collector finds Ptrs in old objects. A managed span's card is cleared when a cycle looks at it.
#pragma once

#include <cstddef>

#include "marker.h"

namespace tern::gc {

// Before a cycle's card scans.
void begin_card_scan(bool minor);
// Job::cards. Covers malloc's pages of the arena too.
void scan_arena_cards(Marker& marker, size_t offset);

}  // namespace tern::gc
