#include "symbols/debug_info.h"

#include <dwarf.h>

#include <algorithm>
#include <utility>

#include "symbols/elf_file.h"

namespace tern::base {
namespace {

// By default libdw ends the process.
__attribute__((noreturn)) void on_lack_of_memory() { throw std::bad_alloc(); }

// Until `visit` returns true.
template <typename Visit>
bool any_child(Dwarf_Die& parent, Visit visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    if (visit(child)) return true;
  }
  return false;
}

const char* text_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
}

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name, Dwarf_Word otherwise) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number) == 0 ? number : otherwise;
}

}  // namespace

// The frames at one address. The line table gives the innermost one's place, and each inlined call that of the next.
class DebugInfo::Search {
 public:
  Search(Dwarf_Die& unit, uintptr_t address, std::span<SourceFrame> frames, Strings& strings)
      : unit_(unit), address_(address), frames_(frames), strings_(strings) {
    if (Dwarf_Line* const row = dwarf_getsrc_die(&unit, address)) {
      file_ = dwarf_linesrc(row, nullptr, nullptr);
      dwarf_lineno(row, &line_);
    }
  }

  bool add_calls_inlined_in(Dwarf_Die& scope) {
    return any_child(scope, [&](Dwarf_Die& child) {
      const int tag = dwarf_tag(&child);
      if (tag == DW_TAG_lexical_block) return add_calls_inlined_in(child);
      if (tag != DW_TAG_inlined_subroutine || dwarf_haspc(&child, address_) != 1) return false;
      add_calls_inlined_in(child);
      add(&child);
      Dwarf_Files* files = nullptr;
      dwarf_getsrcfiles(&unit_, &files, nullptr);
      file_ = dwarf_filesrc(files, number_of(child, DW_AT_call_file, SIZE_MAX), nullptr, nullptr);
      line_ = static_cast<int>(number_of(child, DW_AT_call_line, 0));
      return true;
    });
  }

  // Without room, it takes the last one's place.
  void add(Dwarf_Die* function) {
    count_ = std::min(count_ + 1, frames_.size());
    frames_[count_ - 1] = {
        .function = function != nullptr ? name_of(*function) : nullptr, .file = path(), .line = line_};
  }

  size_t count() const { return count_; }

 private:
  const char* keep(std::string text) { return strings_.insert(std::move(text)).first->c_str(); }

  const char* name_of(Dwarf_Die& function) {
    for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
      if (const char* const name = text_of(function, attribute)) return keep(name);
    }
    return nullptr;
  }

  const char* path() {
    if (file_ == nullptr) return nullptr;
    const char* const directory = file_[0] != '/' ? text_of(unit_, DW_AT_comp_dir) : nullptr;
    return keep(directory != nullptr && directory[0] == '/' ? std::string(directory) + '/' + file_ : file_);
  }

  Dwarf_Die& unit_;
  uintptr_t address_;
  std::span<SourceFrame> frames_;
  Strings& strings_;
  size_t count_ = 0;
  const char* file_ = nullptr;
  int line_ = 0;
};

DebugInfo::DebugInfo(Elf* elf, Strings& strings) : strings_(strings) {
  errno = 0;
  dwarf_.reset(dwarf_begin_elf(elf, DWARF_C_READ, nullptr));
  throw_if_short();
  if (dwarf_ == nullptr) return;
  dwarf_new_oom_handler(dwarf_.get(), on_lack_of_memory);
  Dwarf_Die entry;
  for (Dwarf_CU* unit = nullptr; dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &entry, nullptr) == 0;) {
    if (entry.addr != nullptr) add_ranges(entry, units_);
  }
  throw_if_short();
  std::ranges::sort(units_, {}, &Range::start);
}

void DebugInfo::add_ranges(Dwarf_Die& entry, Index& index) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    // Code that the linker dropped is said to be at zero.
    if (start != 0 && start < end) index.push_back({start, end, dwarf_dieoffset(&entry)});
  }
}

// A function may be described inside a namespace, a class or another function.
void DebugInfo::add_functions(Dwarf_Die& parent, Index& index) {
  any_child(parent, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_ranges(child, index);
    if (tag != DW_TAG_inlined_subroutine) add_functions(child, index);
    return false;
  });
}

bool DebugInfo::find(const Index& index, uintptr_t address, Dwarf_Die& entry) {
  const auto after = std::ranges::upper_bound(index, address, {}, &Range::start);
  return after != index.begin() && address < after[-1].end &&
         dwarf_offdie(dwarf_.get(), after[-1].entry, &entry) != nullptr;
}

const DebugInfo::Index& DebugInfo::functions_of(Dwarf_Die& unit) {
  const auto [place, is_new] = functions_.try_emplace(dwarf_dieoffset(&unit));
  if (is_new) {
    add_functions(unit, place->second);
    std::ranges::sort(place->second, {}, &Range::start);
  }
  return place->second;
}

size_t DebugInfo::fill(uintptr_t address, std::span<SourceFrame> frames) {
  errno = 0;
  Dwarf_Die unit;
  if (!find(units_, address, unit)) return 0;
  Search search(unit, address, frames, strings_);
  Dwarf_Die function;
  const bool has_function = find(functions_of(unit), address, function);
  if (has_function) search.add_calls_inlined_in(function);
  search.add(has_function ? &function : nullptr);
  throw_if_short();
  return search.count();
}

}  // namespace tern::base
