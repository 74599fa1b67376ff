// A process may hold one copy of the runtime. A second would have its own heap and roots, so each would free the
// objects that only the other's Ptrs still reach.
#pragma once

#include "tern/base/elf_note.h"

// The types of Tern's notes. The first marks a file that holds a copy. The second marks a guest: it brings a copy
// along, but shares no object with the rest of the process.
#define TERN_NOTE_RUNTIME 1
#define TERN_NOTE_GUEST 2

namespace tern::base {

// Ends the process if it has two copies. Each copy calls this as it is loaded.
void require_sole_runtime();

}  // namespace tern::base
