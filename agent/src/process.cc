#include "process.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <ctime>

#include "tern/base/bits.h"
#include "tern/base/settings.h"
#include "tern/heap/sampling.h"

#pragma weak tern_malloc_link

namespace tern::agent {
namespace {

// As in Go, only a program that could write a heap profile pays for sampling.
[[gnu::constructor(103)]] void start_sampling() { set_sampling(std::max(base::debug_settings().memprofilerate, 0)); }

}  // namespace

bool is_preloaded = false;

heap::MallocLink* malloc_link() {
  static heap::MallocLink* const link = &tern_malloc_link != nullptr
                                            ? &tern_malloc_link
                                            : static_cast<heap::MallocLink*>(dlsym(RTLD_DEFAULT, "tern_malloc_link"));
  return link;
}

size_t set_sampling(size_t rate) {
  const size_t old = heap::set_sample_rate(rate);
  if (rate != 0 && malloc_link() != nullptr) malloc_link()->sampler = &heap::kMallocSampler;
  return old;
}

std::string build_id(const dl_phdr_info& object) {
  for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const uintptr_t end = object.dlpi_addr + segment.p_vaddr + segment.p_memsz;
    const size_t alignment = std::max<size_t>(segment.p_align, 4);
    for (uintptr_t at = end - segment.p_memsz; at + sizeof(ElfW(Nhdr)) <= end;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(at);
      const uintptr_t contents = base::align_up(at + sizeof note + note.n_namesz, alignment);
      const bool is_gnus = std::string_view(reinterpret_cast<const char*>(&note + 1), note.n_namesz).starts_with("GNU");
      if (note.n_type == NT_GNU_BUILD_ID && is_gnus) return {reinterpret_cast<const char*>(contents), note.n_descsz};
      at = base::align_up(contents + note.n_descsz, alignment);
    }
  }
  return {};
}

base::Nanos process_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * base::kSecond + time.tv_nsec;
}

}  // namespace tern::agent
