// GODEBUG=gccheckmark=1: traces the heap again with the world stopped, and reports an edge that marking missed.
//
// Conservative tracing cannot tell a missed edge from a stale word. So in this mode the barrier records each store
// in a shadow of the address space, and only a word that still holds what a Ptr stored there is held against it.
#pragma once

#include "tern/base/internal/thread.h"

namespace tern::gc {

// In a RuntimeScope.
void record_store(const base::Thread& thread, const void* slot, const void* value);

// While finishing, before dying objects are traced.
void verify_marks(bool minor);

}  // namespace tern::gc
