// Lets the collector learn how much memory a destructor frees.
#pragma once

#include <cstddef>

#include "tern/base/arch.h"

namespace tern::heap {

struct FreeReport {
  // While nonzero, Tern's free passes each of this thread's blocks to forget_pointers, whatever its cards say.
  size_t every_block = 0;
};
TERN_THREAD_LOCAL(FreeReport, tern_free_report, free_report)

TERN_INLINE bool reports_every_free() { return free_report().load<size_t, 0>() != 0; }

}  // namespace tern::heap
