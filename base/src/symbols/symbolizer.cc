#include "tern/base/symbolizer.h"

#include <link.h>

#include <algorithm>
#include <climits>
#include <mutex>
#include <optional>
#include <utility>

#include "symbols/debug_info.h"
#include "symbols/elf_file.h"
#include "tern/base/elf_note.h"
#include "tern/base/fiber.h"
#include "tern/base/internal/os.h"
#include "tern/base/keep_errno.h"

namespace tern::base {
namespace {

// What the loader says of the file at an address. Copied, since the file may be unloaded, and without malloc, since the
// loader's lock is held.
struct Place {
  static int take_if_there(dl_phdr_info* object, size_t /*size*/, void* erased) {
    Place& place = *static_cast<Place*>(erased);
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || place.address - object->dlpi_addr - segment.p_vaddr >= segment.p_memsz) continue;
      place.bias = object->dlpi_addr;
      place.is_code = (segment.p_flags & PF_X) != 0;
      // Not /proc/self, which loses the program once the main thread has exited.
      const std::string_view name = *object->dlpi_name != '\0' ? object->dlpi_name : "/proc/thread-self/exe";
      place.path = {place.path_text, name.copy(place.path_text, sizeof place.path_text)};
      const std::string_view id = find_note(*object, "GNU", NT_GNU_BUILD_ID).value_or("");
      place.build_id = {place.id_bytes, id.copy(place.id_bytes, sizeof place.id_bytes)};
      return 1;
    }
    return 0;
  }

  uintptr_t address;
  uintptr_t bias;
  bool is_code;
  std::string_view path;
  std::string_view build_id;
  char path_text[PATH_MAX];
  char id_bytes[256];  // Linkers make them of 8 to 32.
};

// libdw reads a line table in a frame of 150 KB, and does not probe it. On a small goroutine's stack that would step
// over the guard, into another's. So a Symbolizer has its own stack, of which only what is touched is resident.
constexpr size_t kStackSize = size_t{1} << 20;

constinit Symbolizer shared;
constinit std::mutex sharing;
constinit int holds = 0;

}  // namespace

class Symbolizer::File {
 public:
  File(const Place& place, File* next) : next(next), bias_(place.bias), path_(place.path), build_id_(place.build_id) {}

  // Another library may take an unloaded one's address.
  bool is_at(const Place& place) const {
    return place.bias == bias_ && place.path == path_ && place.build_id == build_id_;
  }

  // Throws std::bad_alloc, and keeps nothing, if memory or descriptors are short.
  void read_symbols() {
    if (symbols_) return;
    ElfFile own = open_elf(path_.c_str(), build_id_);
    ElfFile debug = own != nullptr ? open_debug_file(own.get(), path_, build_id_) : nullptr;
    SymbolTable symbols;
    if (own != nullptr) symbols = {own.get(), SHT_SYMTAB};
    if (symbols.empty() && debug != nullptr) symbols = {debug.get(), SHT_SYMTAB};
    if (symbols.empty() && own != nullptr) symbols = {own.get(), SHT_DYNSYM};
    own_ = std::move(own);
    debug_ = std::move(debug);
    symbols_ = std::move(symbols);
  }

  size_t fill_lines(uintptr_t address, std::span<SourceFrame> frames) {
    // An attempt may decompress megabytes before it fails, and a report asks about thousands of addresses.
    constexpr Nanos kPause = 100 * kMillisecond;
    if (own_ == nullptr || (!lines_ && now() < next_attempt_)) return 0;
    try {
      if (!lines_) lines_.emplace((debug_ != nullptr ? debug_ : own_).get(), strings_);
      return lines_->fill(address - bias_, frames);
    } catch (const std::bad_alloc&) {
      lines_.reset();
      next_attempt_ = now() + kPause;
      frames[0] = {};
      return 0;
    }
  }

  // The symbol table has the qualified name of a lambda or a static function, where the debug information has not.
  void name(uintptr_t address, SourceFrame& frame) const {
    const SymbolTable::Symbol* const symbol = symbols_ ? symbols_->find(address - bias_) : nullptr;
    if (symbol == nullptr) return;
    frame.function = symbol->name;
    frame.offset = address - bias_ + 1 - symbol->start;
  }

  File* const next;

 private:
  uintptr_t bias_;
  std::string path_;
  std::string build_id_;
  ElfFile own_;
  ElfFile debug_;
  std::optional<SymbolTable> symbols_;
  DebugInfo::Strings strings_;
  std::optional<DebugInfo> lines_;
  Nanos next_attempt_ = 0;
};

Symbolizer::File* Symbolizer::file_of(uintptr_t address, bool& is_code) {
  Place place;
  place.address = address;
  if (dl_iterate_phdr(Place::take_if_there, &place) == 0) return nullptr;
  is_code = place.is_code;
  for (File* file = files_; file != nullptr; file = file->next) {
    if (file->is_at(place)) return file;
  }
  return files_ = new File(place, files_);
}

std::span<SourceFrame> Symbolizer::look_up(uintptr_t address, std::span<SourceFrame> frames) try {
  frames[0] = {};
  bool is_code = false;
  File* const file = file_of(address, is_code);
  if (file == nullptr) return frames.first(1);
  file->read_symbols();
  frames = frames.first(std::max<size_t>(is_code && is_caller() ? file->fill_lines(address, frames) : 0, 1));
  file->name(address, frames.back());
  return frames;
} catch (const std::bad_alloc&) {
  return frames.first(1);
}

std::span<SourceFrame> Symbolizer::at(uintptr_t address, std::span<SourceFrame> frames) {
  const KeepErrno keep;
  if (stack_ == nullptr) stack_ = static_cast<std::byte*>(try_map_zeroed(kStackSize));
  if (stack_ == nullptr) return look_up(address, frames);
  auto work = [&] { frames = look_up(address, frames); };
  call_on_stack(stack_ + kStackSize, [](void* erased) { (*static_cast<decltype(work)*>(erased))(); }, &work);
  return frames;
}

bool Symbolizer::is_caller() const {
  std::byte* const low = stack_;
  return low != nullptr && StackBounds{low, low + kStackSize}.contains(stack_pointer());
}

void Symbolizer::clear() {
  while (files_ != nullptr) delete std::exchange(files_, files_->next);
}

SharedSymbolizer::SharedSymbolizer() {
  const std::lock_guard lock(sharing);
  ++holds;
}

SharedSymbolizer::~SharedSymbolizer() {
  const std::lock_guard lock(sharing);
  if (--holds == 0) shared.clear();
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the strings last only as long as a hold.
std::span<SourceFrame> SharedSymbolizer::at(uintptr_t address, std::span<SourceFrame> frames) const {
  const std::lock_guard lock(sharing);
  return shared.at(address, frames);
}

bool SharedSymbolizer::is_caller() { return shared.is_caller(); }

}  // namespace tern::base
