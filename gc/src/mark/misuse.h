// Ending the process for a mistake of the program's, with the place where it was made.
#pragma once

#include "tern/gc/internal/ptr_support.h"

namespace tern::gc {

// As base::fatal, after "FILE:LINE: ". A traceback follows only once the scheduler runs, so this may be the only clue.
// The place is `known`, unless that is missing or lies in Tern or the standard library. It is then the first caller
// outside those, if debug information names it.
[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void report_misuse(SourceLine known, const char* format, ...);

}  // namespace tern::gc
