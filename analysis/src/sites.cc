#include "sites.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <cinttypes>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <vector>

#include "spelling.h"
#include "tern/support/frames.h"
#include "tern/support/text.h"

namespace tern::analysis {
namespace {

struct Place {
  std::string symbol;
  std::string file;
  int line = 0;
};

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

bool is_librarys(const Place& place, std::string_view object) {
  return support::owner_of(place.symbol, place.file, object) != support::Owner::program ||
         support::is_library_code(place.symbol, place.file, object);
}

Dwarf_Word number(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value);
  return value;
}

std::string symbol_of(Dwarf_Die& entry) {
  Dwarf_Attribute attribute;
  const char* const mangled = dwarf_formstring(dwarf_attr_integrate(&entry, DW_AT_linkage_name, &attribute));
  return text_or_empty(mangled != nullptr ? mangled : dwarf_diename(&entry));
}

// Appends the inlined calls below `parent` that hold the address, the outermost first. Returns whether there are any.
bool find_inlined(Dwarf_Die& parent, Dwarf_Addr address, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const bool is_call = dwarf_tag(&child) == DW_TAG_inlined_subroutine;
    if (is_call && dwarf_haspc(&child, address) != 1) continue;
    if (is_call) calls.push_back(child);
    // A lambda's code is described inside the function that declares it, whose addresses are others.
    if (find_inlined(child, address, calls) || is_call) return true;
  }
  return false;
}

}  // namespace

class SiteNames::File {
 public:
  explicit File(const v1::Census::Module& recorded) {
    std::error_code ignored;
    if (!session_ || !std::filesystem::is_regular_file(recorded.path(), ignored)) return;
    Dwfl_Module* const module = dwfl_report_elf(session_.get(), "", recorded.path().c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
    const unsigned char* id = nullptr;
    GElf_Addr unused = 0;
    const int size = module != nullptr ? dwfl_module_build_id(module, &id, &unused) : 0;
    if (std::string_view(reinterpret_cast<const char*>(id), std::max(size, 0)) == recorded.build_id()) module_ = module;
  }

  bool is_usable() const { return module_ != nullptr; }

  // The innermost inlined function first.
  const std::vector<Place>& places(Dwarf_Addr address) {
    const auto [entry, is_new] = known_.try_emplace(address);
    if (is_new) entry->second = is_usable() ? look_up(address) : std::vector<Place>(1);
    return entry->second;
  }

 private:
  std::vector<Place> look_up(Dwarf_Addr address) const {
    Place place;
    if (Dwfl_Line* const line = dwfl_module_getsrc(module_, address)) {
      place.file = text_or_empty(dwfl_lineinfo(line, nullptr, &place.line, nullptr, nullptr, nullptr));
    }
    std::vector<Place> places;
    std::vector<Dwarf_Die> calls;
    Dwarf_Addr bias = 0;
    Dwarf_Files* files = nullptr;
    Dwarf_Die* const unit = dwfl_module_addrdie(module_, address, &bias);
    if (unit != nullptr && dwarf_getsrcfiles(unit, &files, nullptr) == 0) find_inlined(*unit, address - bias, calls);
    for (Dwarf_Die& call : std::views::reverse(calls)) {
      places.push_back({symbol_of(call), place.file, place.line});
      place.file = text_or_empty(dwarf_filesrc(files, number(call, DW_AT_call_file), nullptr, nullptr));
      place.line = static_cast<int>(number(call, DW_AT_call_line));
    }
    // In a stripped file the nearest symbol may be a label of no size, far away.
    GElf_Off offset = 0;
    GElf_Sym symbol{};
    const char* const name = dwfl_module_addrinfo(module_, address, &offset, &symbol, nullptr, nullptr, nullptr);
    place.symbol = text_or_empty(offset < symbol.st_size ? name : nullptr);
    places.push_back(place);
    return places;
  }

  // Only what the file itself holds: libdw's own search would ask a debuginfod server.
  static int no_debug_file(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/, Dwarf_Addr /*base*/,
                           const char* /*file*/, const char* /*link*/, GElf_Word /*crc*/, char** /*found*/) {
    return -1;
  }
  static constexpr Dwfl_Callbacks kCallbacks{nullptr, no_debug_file, nullptr, nullptr};

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{dwfl_begin(&kCallbacks), dwfl_end};
  Dwfl_Module* module_ = nullptr;
  std::map<Dwarf_Addr, std::vector<Place>> known_;
};

SiteNames::SiteNames() = default;
SiteNames::~SiteNames() = default;

SiteNames::File& SiteNames::open(const v1::Census::Module& module) {
  std::unique_ptr<File>& file = files_[module.path() + '\0' + module.build_id()];
  if (!file) file = std::make_unique<File>(module);
  if (!file->is_usable()) {
    notes_.insert(support::valid_utf8(module.path()) +
                  " is missing here or is another build, so its sites are addresses; `addr2line -Cfie` names them.");
  }
  return *file;
}

std::string SiteNames::name(const v1::Census& census, const v1::Census::Entry& entry) {
  constexpr int kMostFrames = 32;
  Blame blame;
  for (int i = 0; i < std::min(entry.frames_size(), kMostFrames) && !blame.is_settled(); ++i) {
    const v1::Census::Frame& frame = entry.frames(i);
    if (frame.module() >= static_cast<uint32_t>(census.modules_size())) continue;
    const v1::Census::Module& module = census.modules(static_cast<int>(frame.module()));
    const std::string object = base_name(module.path());
    if (object.starts_with("libtern_") || support::is_library_code({}, {}, object)) continue;
    for (const Place& place : open(module).places(frame.address())) {
      if (place.symbol.empty()) {
        blame.add_address(support::format("%s+0x%" PRIx64, object.c_str(), frame.address()));
      } else if (is_librarys(place, object)) {
        blame.add_library(place.symbol);
      } else {
        blame.add_function(plain_name(support::function_name(place.symbol)), place.file, place.line);
      }
    }
  }
  return entry.frames().empty() ? "" : support::valid_utf8(blame.text());
}

}  // namespace tern::analysis
