#include "mark/checkpoint.h"
#include "mark/phase.h"
#include "pacing/collector.h"

namespace tern::gc::testing {

void set_checkpoint_hook(void (*hook)(Checkpoint)) { checkpoint_hook = hook; }

void collect_minor() { collect_and_wait(Forced::minor); }

void always_unwind(bool always) { always_unwinds = always; }
void always_relax(bool always) { always_relaxes = always; }
void disable_shading(bool disabled) { shading_is_disabled = disabled; }

bool is_allocated(const void* address) {
  const heap::Slot slot = heap::find_slot(address);
  return slot && base::load_relaxed(*slot.mark) != heap::kFree;
}

bool is_marked(const void* address) { return gc::is_marked(address); }

}  // namespace tern::gc::testing
