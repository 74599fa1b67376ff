// Reports of a misused Ptr. Only a checked build calls check_usable.
#include "destroy/tally.h"
#include "mark/misuse.h"
#include "tern/gc/ptr.h"
#include "tern/heap/lane.h"

namespace tern::gc {

void report_unaligned(const void* slot) {
  report_misuse({},
                "the Ptr at %p is not aligned to 8 bytes, so the collector would miss it and free its object. Keep a "
                "Ptr, and whatever holds one (Vector, String, Function, Chan and so on), out of #pragma pack and "
                "packed structs, and give placement new an address that is a multiple of 8",
                slot);
}

void check_managed(const void* address, SourceLine caller) {
  if (address == nullptr) return;
  if (!heap::find_slot(address)) {
    report_misuse(caller, "Ptr(%p): the address is not inside a managed object. Create the object with make<T>()",
                  address);
  }
}

void check_usable(const void* address) {
  if (address == nullptr) report_misuse({}, "null Ptr dereferenced");
  const heap::Slot slot = heap::find_slot(address);
  if (!slot)
    report_misuse({}, "use of a dead object at %p. Was its Ptr copied with memcpy, or made from a borrow?", address);
  const heap::Lane& lane = heap::Lane::of(slot);
  const std::string_view type = lane.type_name();
  if (base::load_relaxed(*slot.mark) == heap::kFree) {
    report_misuse({}, "use of a dead object: %.*s at %p. Was its Ptr copied with memcpy, or made from a borrow?",
                  static_cast<int>(type.size()), type.data(), address);
  }
  if (lane.kind().destroy != nullptr && lane.life_of(slot.start) >= heap::kDue &&
      running_destructor_tally() == nullptr) {
    report_misuse({}, "use of a resurrected object: %.*s at %p was found dead, and a destructor stored a Ptr to it",
                  static_cast<int>(type.size()), type.data(), address);
  }
}

}  // namespace tern::gc
