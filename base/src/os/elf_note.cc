#include "tern/base/elf_note.h"

#include <span>

#include "tern/base/internal/bits.h"

namespace tern::base {

std::optional<std::string_view> find_note(const dl_phdr_info& object, std::string_view owner, uint32_t type) {
  // Not the segment's: mold puts notes of 4 and of 8 in one. Those of 8 have no padding that would tell the two apart.
  constexpr size_t kAlignment = 4;
  for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const uintptr_t end = object.dlpi_addr + segment.p_vaddr + segment.p_memsz;
    for (uintptr_t at = end - segment.p_memsz; at + sizeof(ElfW(Nhdr)) <= end;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(at);
      const uintptr_t contents = align_up(at + sizeof note + note.n_namesz, kAlignment);
      const std::string_view name(reinterpret_cast<const char*>(&note + 1), note.n_namesz);
      if (note.n_type == type && name.substr(0, name.find('\0')) == owner) {
        return std::string_view(reinterpret_cast<const char*>(contents), note.n_descsz);
      }
      at = align_up(contents + note.n_descsz, kAlignment);
    }
  }
  return std::nullopt;
}

}  // namespace tern::base
