// Reports of a misused Ptr. Only a checked build calls check_usable.
#include "destructors.h"
#include "tern/base/fatal.h"
#include "tern/gc/ptr.h"
#include "tern/heap/lane.h"

namespace tern::gc {

void check_managed(const void* address) {
  if (address == nullptr) return;
  if (!heap::find_slot(address)) {
    base::fatal("Ptr(%p): the address is not inside a managed object. Create the object with make<T>()", address);
  }
}

void check_usable(const void* address) {
  if (address == nullptr) base::fatal("null Ptr dereferenced");
  const heap::Slot slot = heap::find_slot(address);
  if (!slot) base::fatal("use of a dead object at %p. Was its Ptr copied with memcpy, or made from a borrow?", address);
  const heap::Lane& lane = heap::Lane::at(slot.page.lane);
  const std::string_view type = lane.type_name();
  if (base::load_relaxed(*slot.mark) == heap::kFree) {
    base::fatal("use of a dead object: %.*s at %p. Was its Ptr copied with memcpy, or made from a borrow?",
                static_cast<int>(type.size()), type.data(), address);
  }
  if (lane.kind().destroy != nullptr && lane.life_of(slot.start) >= heap::kDue &&
      running_destructor_tally() == nullptr) {
    base::fatal("use of a resurrected object: %.*s at %p was found dead, and a destructor stored a Ptr to it",
                static_cast<int>(type.size()), type.data(), address);
  }
}

}  // namespace tern::gc
