// Starting a program with the limit on open files that the process had before Tern raised it. One that calls select
// needs that, and one that closes every possible descriptor is slow without it.
#pragma once

#include "libc/call.h"

namespace tern::base::libc {

Word spawns(const Call& call);
Word runs_shell(const Call& call);
Word execs(const Call& call);

}  // namespace tern::base::libc
