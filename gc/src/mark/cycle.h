#pragma once

#include <cstdint>

#include "tern/gc/stats.h"

namespace tern::gc {

// Runs one cycle on the collector's thread, from the first handshake to the end of sweeping.
void run_cycle(Trigger trigger, bool minor, bool unwinds);

}  // namespace tern::gc
