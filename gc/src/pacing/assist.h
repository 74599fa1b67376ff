#pragma once

#include <cstdint>

#include "tern/base/internal/thread.h"

namespace tern::gc {

// Reports what the thread has allocated, starts a cycle if one is due, and helps it along if marking is behind.
// `upcoming` bytes are about to be allocated. It takes a bounded time and never switches goroutines, because the caller
// may hold a lock. Call it in a RuntimeScope; handshakes are answered meanwhile.
void pace(base::Thread& thread, int64_t upcoming, bool may_own_memory);

}  // namespace tern::gc
