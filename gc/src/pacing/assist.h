#pragma once

#include <cstdint>

#include "tern/base/internal/thread.h"
#include "tern/heap/lane.h"

namespace tern::gc {

// Reports what the thread has allocated, starts a cycle if one is due, and helps it along if marking is behind.
// `upcoming` bytes are about to be allocated. It never switches goroutines, and waits for destructors only briefly,
// because the caller may hold a lock. Call it in a RuntimeScope; handshakes are answered meanwhile.
void pace(base::Thread& thread, const heap::Lane& lane, int64_t upcoming);

}  // namespace tern::gc
