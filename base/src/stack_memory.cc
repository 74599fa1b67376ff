#include "tern/base/stack_memory.h"

#include <link.h>
#include <sys/mman.h>

#include <span>

#include "tern/base/mappings.h"
#include "tern/base/os.h"
#include "tern/base/process.h"
#include "tern/base/sanitizer.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] void AnnotateBenignRaceSized(const char* file, int line, const void* start, size_t size,
                                                      const char* reason);

namespace tern::base {
namespace {

constexpr int kGuardInstall = 102;  // MADV_GUARD_INSTALL, which older headers lack.

}  // namespace

std::byte* map_stacks(size_t size, size_t alignment) {
  std::byte* start = reserve(size, alignment);
  if (start == nullptr) return nullptr;
  if (!commit(start, size)) {
    unreserve(start, size);
    return nullptr;
  }
  allow_huge_pages(start, size, false);
  note_mapping({.start = reinterpret_cast<uintptr_t>(start), .size = size, .holds_stacks = true});
  return start;
}

bool install_guard(std::byte* start, size_t size) {
  if (madvise(start, size, kGuardInstall) == 0) return true;
  static long guards_left = max_map_count() * 3 / 4 / 2;
  if (guards_left == 0 || mprotect(start, size, PROT_NONE) != 0) return false;
  --guards_left;
  return true;
}

void reset_race_history(std::byte* start, size_t size) {
  // TSan's mmap clears its shadow, if it is not to count as a write.
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  static_cast<void>(
      mmap(start, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

void excuse_thread_local_races() {
  const auto excuse = [](dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
    for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (header.p_type != PT_TLS || object->dlpi_tls_data == nullptr) continue;
      AnnotateBenignRaceSized(__FILE__, __LINE__, object->dlpi_tls_data, header.p_memsz, "thread-local");
    }
    return 0;
  };
  dl_iterate_phdr(excuse, nullptr);
}

}  // namespace tern::base
