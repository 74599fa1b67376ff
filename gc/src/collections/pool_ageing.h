// The collector's part in Pool.
#pragma once

namespace tern::gc {

// Drops each pool's older generation. For the collector's thread, before a cycle marks anything.
void age_pools();

}  // namespace tern::gc
