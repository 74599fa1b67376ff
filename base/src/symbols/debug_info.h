// The source lines and inlined calls of a file, as libdw reads them.
//
// libdw's own searches by address need .debug_aranges, which Clang does not write, and go through a whole compilation
// unit each time. So this keeps its own index of units, and of the functions in each unit that it was asked about.
#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tern/base/symbolizer.h"

namespace tern::base {

// Any call may throw std::bad_alloc. The object must then be destroyed, because libdw remembers what it failed to read.
class DebugInfo {
 public:
  using Strings = std::unordered_set<std::string>;

  // The frames' strings are kept in `strings`, so that they outlast this.
  DebugInfo(Elf* elf, Strings& strings);

  // As Symbolizer::at, for an address of the file's own. Returns how many frames it filled, which may be none.
  size_t fill(uintptr_t address, std::span<SourceFrame> frames);

 private:
  struct Range {
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Off entry;
  };
  using Index = std::vector<Range>;
  struct EndDwarf {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };
  class Search;

  static void add_ranges(Dwarf_Die& entry, Index& index);
  static void add_functions(Dwarf_Die& parent, Index& index);
  bool find(const Index& index, uintptr_t address, Dwarf_Die& entry);
  const Index& functions_of(Dwarf_Die& unit);

  Strings& strings_;
  std::unique_ptr<Dwarf, EndDwarf> dwarf_;
  Index units_;
  std::unordered_map<Dwarf_Off, Index> functions_;
};

}  // namespace tern::base
