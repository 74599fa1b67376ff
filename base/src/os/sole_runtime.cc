#include "tern/base/sole_runtime.h"

#include "tern/base/fatal.h"

TERN_DEFINE_NOTE(TERN_NOTE_RUNTIME);

namespace tern::base {
namespace {

struct Copies {
  int count = 0;
  const char* previous = nullptr;
  const char* last = nullptr;
};

int count_copy(dl_phdr_info* object, size_t /*size*/, void* erased) {
  Copies& copies = *static_cast<Copies*>(erased);
  // A guest's copy is in its own file, or in the shared runtime that it links.
  const bool is_guest = find_note(*object, "Tern", TERN_NOTE_GUEST).has_value();
  const bool holds_copy = find_note(*object, "Tern", TERN_NOTE_RUNTIME).has_value();
  copies.count += int{holds_copy} - int{is_guest};
  if (holds_copy && !is_guest) {
    copies.previous = copies.last;
    copies.last = *object->dlpi_name != '\0' ? object->dlpi_name : "the program";
  }
  return 0;
}

}  // namespace

void require_sole_runtime() {
  Copies copies;
  dl_iterate_phdr(count_copy, &copies);
  if (copies.count <= 1) return;
  fatal(
      "%s and %s each hold a copy of Tern's runtime, and one would free objects that the other still uses. Link "
      "plugins with tern::plugin and call tern_host_plugins() on the program, or build Tern with "
      "-DBUILD_SHARED_LIBS=ON",
      copies.previous, copies.last);
}

}  // namespace tern::base
