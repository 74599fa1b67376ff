#pragma once

namespace tern::base {

// Zeroes them all, as any call may. A handshake scans them, and most code never overwrites the upper ones, in which
// memcpy leaves up to a kilobyte of the last pointers that it copied.
void clear_vector_registers();

}  // namespace tern::base
