// From 2.35 on, glibc answers without a lock. Before that it has only dl_iterate_phdr, whose lock the interrupted
// thread may be halfway through taking, or another may hold while it waits for this one. So there are two kinds of
// file:
//
// - Those that came with the program are never unloaded. They are listed once, as the runtime is loaded.
// - Others are found in the list that the loader keeps for debuggers. dlclose may free an entry of that, or unmap a
//   file, at any moment, so the kernel does the reading. An entry only suggests where a file starts. The answer comes
//   from the ELF header that is there now, so a stale or torn entry gives no answer, and never a wrong one.
#include "tern/base/loaded_files.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <span>

#include "tern/base/fault_safe.h"

namespace tern::base {
namespace {

using Segment = ElfW(Phdr);

LoadedFile describe(uintptr_t bias, std::span<const Segment> segments) {
  LoadedFile file{.start = UINTPTR_MAX};
  for (const Segment& segment : segments) {
    const uintptr_t start = bias + segment.p_vaddr;
    if (segment.p_type == PT_GNU_EH_FRAME) file.unwind_index = reinterpret_cast<const std::byte*>(start);
    if (segment.p_type != PT_LOAD) continue;
    file.start = std::min(file.start, start);
    file.end = std::max(file.end, start + segment.p_memsz);
  }
  return file;
}

// An entry for each segment: the kernel leaves gaps in the files that it maps, and libraries may lie in those. Any
// files beyond these count as the other kind.
constinit std::array<LoadedFile, 512> lasting_files;
constinit std::atomic<size_t> lasting_count{0};

// The loader's own entry is among those of the program's libraries, and dlopen adds only to the end. A program that is
// linked with -static has no loader.
void list_lasting_files() {
  struct Listing {
    size_t count = 0;
    bool is_before_loader = _r_debug.r_ldbase != 0;
  } listing;
  const auto add = [](dl_phdr_info* object, size_t, void* erased) {
    Listing& so_far = *static_cast<Listing*>(erased);
    const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
    const LoadedFile file = describe(object->dlpi_addr, segments);
    // The runtime's own file is linked with -z nodelete.
    const bool lasts = so_far.is_before_loader || file.start == getauxval(AT_SYSINFO_EHDR) ||
                       file.contains(reinterpret_cast<uintptr_t>(&lasting_count));
    if (file.start == _r_debug.r_ldbase) so_far.is_before_loader = false;
    for (const Segment& segment : segments) {
      if (!lasts || segment.p_type != PT_LOAD || so_far.count == lasting_files.size()) continue;
      const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      lasting_files[so_far.count++] = {start, start + segment.p_memsz, file.unwind_index};
    }
    return 0;
  };
  dl_iterate_phdr(add, &listing);
  lasting_count = listing.count;
}

[[gnu::constructor(101)]] void list_lasting_files_once() {
  [[maybe_unused]] static const bool kListed = (list_lasting_files(), true);
}

std::optional<LoadedFile> find_lasting_file(uintptr_t address) {
  for (const LoadedFile& file : std::span(lasting_files).first(lasting_count)) {
    if (file.contains(address)) return file;
  }
  return std::nullopt;
}

template <typename T>
bool read(uintptr_t address, std::span<T> out) {
  return try_read({reinterpret_cast<const std::byte*>(address), out.size_bytes()},
                  reinterpret_cast<std::byte*>(out.data()));
}

// Nothing if no file starts there. Otherwise its segment at `address`, which is empty if it has none there. Linkers
// have a shared object start with its header, at address zero of its own.
std::optional<LoadedFile> read_file_at(uintptr_t start, uintptr_t address) {
  ElfW(Ehdr) header;
  std::array<Segment, 32> room;  // They write about a dozen.
  if (start == 0 || !read(start, std::span(&header, 1)) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phnum > room.size()) {
    return std::nullopt;
  }
  const std::span segments = std::span(room).first(header.e_phnum);
  if (!read(start + header.e_phoff, segments)) return std::nullopt;
  for (const Segment& segment : segments) {
    const LoadedFile part = describe(start, {&segment, 1});
    if (part.contains(address)) return LoadedFile{part.start, part.end, describe(start, segments).unwind_index};
  }
  return LoadedFile{};
}

// Where files started that were asked for lately. It spares most searches the list, at a system call for each entry.
constinit std::array<std::atomic<uintptr_t>, 64> recent_starts{};
constinit std::atomic<size_t> next_recent{0};

std::optional<LoadedFile> find_recent_file(uintptr_t address) {
  uintptr_t nearest = 0;
  for (const uintptr_t start : recent_starts) {
    if (start <= address) nearest = std::max(nearest, start);
  }
  const std::optional<LoadedFile> file = read_file_at(nearest, address);
  if (file && file->contains(address)) return file;
  if (!file && nearest != 0) std::replace(recent_starts.begin(), recent_starts.end(), nearest, uintptr_t{0});
  return std::nullopt;
}

std::optional<LoadedFile> find_listed_file(uintptr_t address) {
  constexpr int kMostEntries = 10'000;  // Freed entries may lead in a circle.
  uintptr_t nearest = 0;
  link_map entry{};
  entry.l_next = _r_debug.r_map;
  for (int i = 0; i < kMostEntries && entry.l_next != nullptr; ++i) {
    if (!read(reinterpret_cast<uintptr_t>(entry.l_next), std::span(&entry, 1))) break;
    if (entry.l_addr <= address) nearest = std::max<uintptr_t>(nearest, entry.l_addr);
  }
  const std::optional<LoadedFile> file = read_file_at(nearest, address);
  if (!file || !file->contains(address)) return std::nullopt;
  recent_starts[next_recent++ % recent_starts.size()] = nearest;
  return file;
}

}  // namespace

std::optional<LoadedFile> search_loaders_list(uintptr_t address) {
  if (const auto file = find_lasting_file(address)) return file;
  if (const auto file = find_recent_file(address)) return file;
  return find_listed_file(address);
}

#if __GLIBC_PREREQ(2, 35)

std::optional<LoadedFile> find_loaded_file(uintptr_t address) {
  dl_find_object file;
  if (_dl_find_object(reinterpret_cast<void*>(address), &file) != 0) return std::nullopt;
  return LoadedFile{reinterpret_cast<uintptr_t>(file.dlfo_map_start), reinterpret_cast<uintptr_t>(file.dlfo_map_end),
                    static_cast<const std::byte*>(file.dlfo_eh_frame)};
}

bool is_in_loaded_file(const void* address) {
  return find_loaded_file(reinterpret_cast<uintptr_t>(address)).has_value();
}

#else

std::optional<LoadedFile> find_loaded_file(uintptr_t address) { return search_loaders_list(address); }

// The collector asks about each card twice, and a search of the list could fail the first time and not the second.
bool is_in_loaded_file(const void* address) {
  list_lasting_files_once();
  return find_lasting_file(reinterpret_cast<uintptr_t>(address)).has_value();
}

#endif

}  // namespace tern::base
