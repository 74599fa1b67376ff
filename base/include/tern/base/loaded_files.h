// Which program or shared object an address lies in. Nothing here waits for the loader.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace tern::base {

// The file, or the part of it that the address lies in.
struct LoadedFile {
  uintptr_t start = 0;
  uintptr_t end = 0;
  const std::byte* unwind_index = nullptr;  // Its .eh_frame_hdr, if it has one.

  bool contains(uintptr_t address) const { return address >= start && address < end; }
};

// `address` may be any word. Takes no lock and allocates nothing, so malloc and signal handlers may call it.
std::optional<LoadedFile> find_loaded_file(uintptr_t address);

// How find_loaded_file does it before glibc 2.35. Tests call it with any glibc.
std::optional<LoadedFile> search_loaders_list(uintptr_t address);

// Whether the address lies in the code or static data of such a file. It may deny that of a library that could be
// unloaded, but then does so every time.
bool is_in_loaded_file(const void* address);

}  // namespace tern::base
