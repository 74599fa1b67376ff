#include "symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tern::base {
namespace {

// libdw's function for this would bring its bzip2 and xz readers into a link with -static.
std::string_view build_id_of(Elf* elf) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_NOTE) continue;
    Elf_Data* const data = elf_getdata(section, nullptr);
    GElf_Nhdr note;
    for (size_t at = 0, owner = 0, contents = 0; (at = gelf_getnote(data, at, &note, &owner, &contents)) != 0;) {
      const std::string_view bytes(static_cast<const char*>(data->d_buf), data->d_size);
      if (note.n_type == NT_GNU_BUILD_ID && bytes.substr(owner).starts_with(ELF_NOTE_GNU)) {
        return bytes.substr(contents, note.n_descsz);
      }
    }
  }
  return {};
}

std::string in_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {kDigits[byte / 16], kDigits[byte % 16]};
  return text;
}

}  // namespace

ElfFile open_elf(const char* path, std::string_view build_id) {
  [[maybe_unused]] static const unsigned kVersion = elf_version(EV_CURRENT);
  errno = 0;
  ElfFile elf;
  if (const int fd = open(path, O_RDONLY | O_CLOEXEC); fd >= 0) {
    elf.reset(elf_begin(fd, ELF_C_READ_MMAP, nullptr));
    if (elf != nullptr && elf_cntl(elf.get(), ELF_C_FDREAD) != 0) elf.reset();
    close(fd);
  }
  // An upgrade may have put another file under the name since it was loaded.
  if (elf != nullptr && build_id_of(elf.get()) == build_id) return elf;
  throw_if_short();
  return nullptr;
}

ElfFile open_debug_file(Elf* elf, const std::string& path, std::string_view build_id) {
  const std::string root = "/usr/lib/debug";
  std::vector<std::string> places;
  if (!build_id.empty()) {
    places.push_back(root + "/.build-id/" + in_hex(build_id.substr(0, 1)) + '/' + in_hex(build_id.substr(1)) +
                     ".debug");
  }
  GElf_Word checksum = 0;
  if (const char* const name = dwelf_elf_gnu_debuglink(elf, &checksum)) {
    const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
    std::string directory = real != nullptr ? real.get() : path;
    directory.resize(directory.rfind('/') + 1);
    places.insert(places.end(), {directory + name, directory + ".debug/" + name, root + directory + name});
  }
  for (const std::string& place : places) {
    if (ElfFile found = open_elf(place.c_str(), build_id)) return found;
  }
  return nullptr;
}

SymbolTable::SymbolTable(Elf* elf, uint32_t type) {
  errno = 0;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != type) continue;
    Elf_Data* const data = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    if (data != nullptr) symbols_.reserve(data->d_size / sizeof symbol);
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const int kind = GELF_ST_TYPE(symbol.st_info);
      if ((kind != STT_FUNC && kind != STT_OBJECT) || symbol.st_shndx == SHN_UNDEF || symbol.st_size == 0) continue;
      const char* const name = elf_strptr(elf, header.sh_link, symbol.st_name);
      if (name != nullptr) symbols_.push_back({symbol.st_value, symbol.st_size, name});
    }
  }
  throw_if_short();
  // Of several names for one thing, find() takes the last. The shortest is the one that programs call it by.
  std::ranges::sort(symbols_, [](const Symbol& a, const Symbol& b) {
    return a.start != b.start ? a.start < b.start : std::strlen(a.name) > std::strlen(b.name);
  });
}

const SymbolTable::Symbol* SymbolTable::find(uintptr_t address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  return after != symbols_.begin() && address - after[-1].start < after[-1].size ? &after[-1] : nullptr;
}

}  // namespace tern::base
