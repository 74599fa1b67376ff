#include "loaded_files.h"

#include <link.h>

#include <algorithm>
#include <filesystem>
#include <span>

#include "tern/base/elf_note.h"

namespace tern::agent {
namespace {

LoadedFile describe(const dl_phdr_info& object) {
  LoadedFile file{.path = object.dlpi_name,
                  .build_id = std::string(base::find_note(object, "GNU", NT_GNU_BUILD_ID).value_or("")),
                  .bias = object.dlpi_addr};
  if (std::error_code ignored; file.path.empty()) file.path = std::filesystem::read_symlink("/proc/self/exe", ignored);
  for (const auto& header : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (header.p_type != PT_LOAD) continue;
    const uintptr_t start = object.dlpi_addr + header.p_vaddr;
    file.segments.push_back({.start = start,
                             .end = start + header.p_memsz,
                             .file_offset = header.p_offset,
                             .is_code = (header.p_flags & PF_X) != 0,
                             .is_writable = (header.p_flags & PF_W) != 0});
  }
  return file;
}

}  // namespace

std::vector<LoadedFile> loaded_files() {
  const auto add = [](dl_phdr_info* object, size_t /*size*/, void* list) {
    static_cast<std::vector<LoadedFile>*>(list)->push_back(describe(*object));
    return 0;
  };
  std::vector<LoadedFile> files;
  dl_iterate_phdr(add, &files);
  return files;
}

LoadedCode::LoadedCode() {
  for (const LoadedFile& file : files_) {
    for (const LoadedFile::Segment& segment : file.segments) {
      if (segment.is_code) mappings_.push_back({segment, &file});
    }
  }
}

const Mapping* LoadedCode::mapping_of(uintptr_t address) const {
  const auto found = std::ranges::find_if(mappings_, [address](const Mapping& mapping) {
    return address >= mapping.segment.start && address < mapping.segment.end;
  });
  return found != mappings_.end() ? &*found : nullptr;
}

}  // namespace tern::agent
