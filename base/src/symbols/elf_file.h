// A program or shared object on disk, as libelf reads it.
#pragma once

#include <libelf.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <vector>

namespace tern::base {

// elfutils reports a shortage as it does a file without the thing asked for, but errno tells them apart. Only the
// second may be remembered, so this throws std::bad_alloc for the first. Clear errno before the calls.
inline void throw_if_short() {
  if (errno == ENOMEM || errno == EMFILE || errno == ENFILE) throw std::bad_alloc();
}

struct EndElf {
  void operator()(Elf* elf) const { elf_end(elf); }
};
using ElfFile = std::unique_ptr<Elf, EndElf>;

// Null unless the file has this build id, which is empty for one without. It keeps no descriptor.
ElfFile open_elf(const char* path, std::string_view build_id);

// The file that holds what was stripped from `elf`, in the places where gdb looks. Null if there is none.
ElfFile open_debug_file(Elf* elf, const std::string& path, std::string_view build_id);

// The functions and variables of a file.
class SymbolTable {
 public:
  struct Symbol {
    uintptr_t start;
    size_t size;
    const char* name;  // Lasts as long as the file.
  };

  SymbolTable() = default;
  // From its section of type SHT_SYMTAB or SHT_DYNSYM.
  SymbolTable(Elf* elf, uint32_t type);

  bool empty() const { return symbols_.empty(); }
  const Symbol* find(uintptr_t address) const;

 private:
  std::vector<Symbol> symbols_;
};

}  // namespace tern::base
