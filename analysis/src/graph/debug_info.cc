#include "graph/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include <filesystem>
#include <map>
#include <string_view>
#include <unordered_map>

#include "spelling.h"
#include "tern/support/file.h"
#include "tern/support/frames.h"

namespace tern::analysis {
namespace {

constexpr int kMaxNesting = 64;

template <typename Visit>
void for_each_child(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  for (int ended = dwarf_child(&parent, &child); ended == 0; ended = dwarf_siblingof(&child, &child)) visit(child);
}

std::optional<Dwarf_Die> referred(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die result;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, name, &attribute), &result) == nullptr) return std::nullopt;
  return result;
}

// Without typedefs and qualifiers.
std::optional<Dwarf_Die> type_of(Dwarf_Die die) {
  std::optional<Dwarf_Die> type = referred(die, DW_AT_type);
  if (!type || dwarf_peel_type(&*type, &*type) != 0) return std::nullopt;
  return type;
}

std::string_view name_of(Dwarf_Die die) {
  const char* const name = dwarf_diename(&die);
  return name != nullptr ? name : "";
}

uint64_t size_of(std::optional<Dwarf_Die> type) {
  Dwarf_Word size = 0;
  return type && dwarf_aggregate_size(&*type, &size) == 0 ? size : 0;
}

std::optional<Dwarf_Die> first_type_argument(Dwarf_Die instance) {
  std::optional<Dwarf_Die> found;
  for_each_child(instance, [&](Dwarf_Die child) {
    if (!found && dwarf_tag(&child) == DW_TAG_template_type_parameter) found = type_of(child);
  });
  return found;
}

std::optional<uint64_t> address_of(Dwarf_Die variable) {
  Dwarf_Attribute location;
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(dwarf_attr(&variable, DW_AT_location, &location), &steps, &count) != 0 || count != 1)
    return std::nullopt;
  if (steps->atom == DW_OP_addr) return steps->number;
  Dwarf_Attribute indexed;
  Dwarf_Addr address = 0;
  if (steps->atom == DW_OP_addrx && dwarf_getlocation_attr(&location, steps, &indexed) == 0 &&
      dwarf_formaddr(&indexed, &address) == 0)
    return address;
  return std::nullopt;
}

// Null unless the location at `address` is a single operation.
const Dwarf_Op* sole_step(Dwarf_Die die, unsigned name, uint64_t address) {
  Dwarf_Attribute attribute;
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  return dwarf_getlocation_addr(dwarf_attr(&die, name, &attribute), address, &steps, &count, 1) == 1 && count == 1
             ? steps
             : nullptr;
}

// dwarf_decl_file takes file 0 for none, but from DWARF 5 it is the unit's own.
std::string declaring_file(Dwarf_Die die) {
  if (const char* const file = dwarf_decl_file(&die)) return file;
  Dwarf_Die unit;
  return std::string(dwarf_diecu(&die, &unit, nullptr, nullptr) != nullptr ? name_of(unit) : "");
}

class DwarfFile final : public DebugInfo {
 public:
  explicit DwarfFile(const std::string& path)
      : path_(path),
        file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)),
        dwarf_(file_ ? dwarf_begin(file_.get(), DWARF_C_READ) : nullptr, dwarf_end) {}

  bool is_of(const std::string& build_id) const {
    if (!dwarf_) return false;
    const void* bytes = nullptr;
    const ssize_t size = dwelf_elf_gnu_build_id(dwarf_getelf(dwarf_.get()), &bytes);
    return size > 0 && std::string_view(static_cast<const char*>(bytes), size) == build_id;
  }

  void index() {
    Dwarf_Die top;
    for (Dwarf_CU* unit = nullptr; dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &top, nullptr) == 0;)
      index(top, 0, "");
  }

  std::optional<Member> in_type(uint64_t anchor, uint64_t offset) const override {
    const auto found = types_.find(anchor);
    return found != types_.end() ? member_at(found->second, offset) : std::nullopt;
  }

  std::optional<Member> in_class(const std::string& name, uint64_t offset) const override {
    const auto found = classes_.find(name);
    return found != classes_.end() ? member_at(found->second, offset) : std::nullopt;
  }

  std::optional<Member> in_frame(uint64_t address, uint64_t size, uint64_t offset) const override {
    const auto after = functions_.upper_bound(address);
    if (after == functions_.begin()) return std::nullopt;
    Dwarf_Die function = std::prev(after)->second;
    if (dwarf_haspc(&function, address) != 1) return std::nullopt;
    const Dwarf_Op* const base = sole_step(function, DW_AT_frame_base, address);
    if (base == nullptr) return std::nullopt;
    // The frame's top is the caller's stack pointer. Below it are the return address and the saved frame pointer.
    const std::optional<uint64_t> base_offset = base->atom == DW_OP_call_frame_cfa ? std::optional(size)
                                                : base->atom == DW_OP_reg6 ? std::optional(size - 2 * sizeof(uint64_t))
                                                : base->atom == DW_OP_reg7 ? std::optional<uint64_t>(0)
                                                                           : std::nullopt;
    return base_offset ? find_local(function, function, {address, *base_offset, offset}, 0) : std::nullopt;
  }

  std::optional<Member> in_global(uint64_t address) const override {
    const Global* const global = global_at(address);
    return global != nullptr ? member_at(global->type, address - global->address) : std::nullopt;
  }

  std::string global_name(uint64_t address) const override {
    const Global* const global = global_at(address);
    return std::string(global != nullptr ? global->name : "");
  }

  const std::string& path() const override { return path_; }

 private:
  struct Global {
    uint64_t address;
    Dwarf_Die type;
    std::string_view name;
  };

  struct StackWord {
    uint64_t code;
    uint64_t base;  // These two are from the stack pointer.
    uint64_t offset;
  };

  std::optional<Member> find_local(Dwarf_Die function, Dwarf_Die scope, const StackWord& word, int depth) const {
    std::optional<Member> found;
    for_each_child(scope, [&](Dwarf_Die die) {
      const int tag = dwarf_tag(&die);
      if (found || depth == kMaxNesting) return;
      if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
        found = in_local(function, die, word);
      } else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                 dwarf_haspc(&die, word.code) == 1) {
        found = find_local(tag == DW_TAG_lexical_block ? function : die, die, word, depth + 1);
      }
    });
    return found;
  }

  std::optional<Member> in_local(Dwarf_Die function, Dwarf_Die variable, const StackWord& word) const {
    const Dwarf_Op* const place = sole_step(variable, DW_AT_location, word.code);
    const std::optional<Dwarf_Die> type = type_of(variable);
    if (place == nullptr || !type || (place->atom != DW_OP_fbreg && place->atom != DW_OP_breg7)) return std::nullopt;
    const uint64_t start = (place->atom == DW_OP_fbreg ? word.base : 0) + place->number;
    std::optional<Member> member = member_at(*type, word.offset - start);
    if (!member || name_of(variable).empty()) return std::nullopt;
    const std::string file = declaring_file(variable);
    if (support::is_library_code({}, file) || support::owner_of({}, file) != support::Owner::program)
      return std::nullopt;
    int line = 0;
    dwarf_decl_line(&variable, &line);
    member->function =
        show_place(name_of(function) == "operator()" ? "a lambda" : std::string(name_of(function)), file, line);
    member->name = std::string(name_of(variable)) + (member->name.empty() || member->name.starts_with('[') ? "" : ".") +
                   member->name;
    return member;
  }

  const Global* global_at(uint64_t address) const {
    const auto after = globals_.upper_bound(address);
    const Global* const global = after != globals_.begin() ? &std::prev(after)->second : nullptr;
    return global != nullptr && address - global->address < size_of(global->type) ? global : nullptr;
  }

  void index(Dwarf_Die scope, int depth, const std::string& prefix) {
    const bool is_librarys = prefix.starts_with("std::") || prefix.starts_with("tern::");
    for_each_child(scope, [&](Dwarf_Die die) {
      const int tag = dwarf_tag(&die);
      if (tag == DW_TAG_variable) {
        const std::optional<uint64_t> address = address_of(die);
        if (const std::optional<Dwarf_Die> type = address ? type_of(die) : std::nullopt)
          globals_[*address] = {*address, *type, name_of(die)};
      } else if (depth == kMaxNesting) {
        return;
      } else if (tag == DW_TAG_subprogram) {
        if (dwarf_hasattr(&die, DW_AT_declaration) != 0) return;
        note_anchor(die);
        note_code(die);
        index(die, depth + 1, prefix);
      } else if (tag == DW_TAG_namespace) {
        if (depth == 0) note_library(die);
        index(die, depth + 1, name_of(die).empty() ? prefix : prefix + std::string(name_of(die)) + "::");
      } else if ((tag == DW_TAG_class_type || tag == DW_TAG_structure_type) && !is_librarys) {
        const std::string name = prefix + std::string(name_of(die));
        if (dwarf_hasattr(&die, DW_AT_byte_size) != 0) classes_.try_emplace(plain_name(name), die);
        index(die, depth + 1, name + "::");
      } else if (tag == DW_TAG_lexical_block && !is_librarys) {
        index(die, depth + 1, prefix);  // GCC describes a lambda's code where it is declared.
      }
    });
  }

  void note_code(Dwarf_Die function) {
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&function, next, &base, &start, &end)) > 0;)
      functions_[start] = function;
  }

  void note_anchor(Dwarf_Die function) {
    Dwarf_Addr address = 0;
    if (dwarf_lowpc(&function, &address) != 0 || !name_of(function).starts_with("signature_of<")) return;
    std::optional<Dwarf_Die> type = first_type_argument(function);
    if (const std::optional<Dwarf_Die> declared = referred(function, DW_AT_specification); !type && declared)
      type = first_type_argument(*declared);
    if (type) types_[address] = *type;
  }

  // An entry does not know its parent, but a namespace's entries lie between it and its sibling.
  void note_library(Dwarf_Die space) {
    if (name_of(space) != "std" && name_of(space) != "tern") return;
    Dwarf_Die next;
    if (dwarf_siblingof(&space, &next) >= 0 && next.addr != nullptr)
      libraries_[space.addr] = {next.addr, name_of(space)};
  }

  std::string_view library_of(const Dwarf_Die& type) const {
    const auto after = libraries_.upper_bound(type.addr);
    return after != libraries_.begin() && type.addr < std::prev(after)->second.first ? std::prev(after)->second.second
                                                                                     : "";
  }

  // Moves `type`, `offset` and `name` into the element or member that holds the offset. False at a leaf.
  bool descend(Dwarf_Die& type, uint64_t& offset, std::string& name) const {
    const bool is_std_array = library_of(type) == "std" && name_of(type).starts_with("array<");
    if (is_std_array || dwarf_tag(&type) == DW_TAG_array_type) {
      const std::optional<Dwarf_Die> element = is_std_array ? first_type_argument(type) : type_of(type);
      const uint64_t size = size_of(element);
      if (!element || size == 0) return false;
      offset %= size;
      name += "[]";
      type = *element;
      return true;
    }
    if (!library_of(type).empty() || dwarf_tag(&type) == DW_TAG_union_type) return false;
    bool found = false;
    for_each_child(type, [&](Dwarf_Die part) {
      const int tag = dwarf_tag(&part);
      Dwarf_Attribute location;
      Dwarf_Word start = 0;
      if (found || (tag != DW_TAG_member && tag != DW_TAG_inheritance)) return;
      if (dwarf_formudata(dwarf_attr(&part, DW_AT_data_member_location, &location), &start) != 0) return;
      const std::optional<Dwarf_Die> inner = type_of(part);
      if (!inner || offset < start || offset - start + sizeof(uint64_t) > size_of(inner)) return;
      if (!name_of(part).empty()) name += (name.empty() ? "" : ".") + std::string(name_of(part));
      offset -= start;
      type = *inner;
      found = true;
    });
    return found;
  }

  std::optional<Member> member_at(Dwarf_Die type, uint64_t offset) const {
    if (offset >= size_of(type)) return std::nullopt;
    Member member;
    for (int depth = 0; depth < kMaxNesting && descend(type, offset, member.name);) ++depth;
    const std::string_view library = library_of(type);
    member.type = plain_name(std::string(library) + (library.empty() ? "" : "::") + std::string(name_of(type)));
    const int tag = dwarf_tag(&type);
    member.is_raw = (tag != DW_TAG_class_type && tag != DW_TAG_structure_type) || library.empty() ||
                    name_of(type).substr(0, name_of(type).find('<')).find("iterator") != std::string_view::npos;
    if (member.type == "tern::String") member.element_bytes = 1;
    if (member.type.starts_with("tern::Slice<")) member.element_bytes = size_of(first_type_argument(type));
    return member;
  }

  std::string path_;
  support::Fd file_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
  std::unordered_map<uint64_t, Dwarf_Die> types_;
  std::unordered_map<std::string, Dwarf_Die> classes_;
  std::map<uint64_t, Dwarf_Die> functions_;  // By the start of each range of their code.
  std::map<uint64_t, Global> globals_;
  std::map<const void*, std::pair<const void*, std::string_view>> libraries_;  // By their starts: the end and the name.
};

}  // namespace

std::unique_ptr<DebugInfo> DebugInfo::open(const std::string& path, const std::string& build_id) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return nullptr;
  auto file = std::make_unique<DwarfFile>(path);
  if (!file->is_of(build_id)) return nullptr;
  file->index();
  return file;
}

}  // namespace tern::analysis
