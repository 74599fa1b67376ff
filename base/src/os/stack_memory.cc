#include "tern/base/stack_memory.h"

#include <sys/mman.h>

#include <utility>

#include "tern/base/internal/os.h"
#include "tern/base/mappings.h"
#include "tern/base/process.h"

namespace tern::base {
namespace {

constexpr int kGuardInstall = 102;  // MADV_GUARD_INSTALL, which older headers lack.

long mapped_guards = 0;

}  // namespace

std::byte* map_stacks(size_t size, size_t alignment, size_t offset) {
  std::byte* start = reserve(offset + size, alignment);
  if (start == nullptr) return nullptr;
  if (offset != 0) unreserve(std::exchange(start, start + offset), offset);
  if (!commit(start, size)) {
    unreserve(start, size);
    return nullptr;
  }
  allow_huge_pages(start, size, false);
  note_mapping({.start = reinterpret_cast<uintptr_t>(start), .size = size, .holds_stacks = true});
  return start;
}

bool install_guard(std::byte* start, size_t size) {
  if (madvise(start, size, kGuardInstall) == 0) return true;
  // A quarter of the mappings is left for the program.
  static const long most = max_map_count() * 3 / 4 / 2;
  if (mapped_guards == most || mprotect(start, size, PROT_NONE) != 0) return false;
  ++mapped_guards;
  return true;
}

void note_guard_removed() { mapped_guards -= mapped_guards > 0 ? 1 : 0; }

}  // namespace tern::base
