// The entry of libtern_agent_preload.so.
#include "malloc_link.h"
#include "tern/agent.h"
#include "tern/base/sole_runtime.h"

TERN_DEFINE_NOTE(TERN_NOTE_GUEST);

extern "C" [[gnu::visibility("default")]] void tern_start_preloaded_agent() {
  tern::agent::is_preloaded = true;
  static const auto agent = tern::start_agent();
}
