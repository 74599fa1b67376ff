#pragma once

#include <cstdint>

namespace tern::base {

// How many faults of the process the kernel has served without I/O. Leaves errno alone.
uint64_t minor_faults();

}  // namespace tern::base
