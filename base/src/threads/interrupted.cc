#include "tern/base/interrupted.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <span>
#include <string_view>

#include "os/registers.h"
#include "tern/base/no_preempt.h"

// Not a weak reference: for one in a shared runtime, mold would link Tern's malloc even beside a sanitizer's.
[[gnu::weak]] tern::base::NoPreemptCode tern_no_preempt_code{};

extern "C" [[gnu::visibility("hidden")]] const char __start_tern_called_by_malloc[], __stop_tern_called_by_malloc[];

namespace tern::base {
namespace {

struct CodeRange {
  uintptr_t begin;
  uintptr_t end;

  bool contains(uintptr_t address) const { return address >= begin && address < end; }
};

std::array<CodeRange, 32> unpreemptible;
size_t unpreemptible_count = 0;

bool is_system_library(std::string_view path) {
  constexpr std::string_view kPrefixes[] = {"libc.so", "libpthread", "libstdc++", "libc++", "libgcc_s", "ld-linux"};
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.find("malloc") != std::string_view::npos ||
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

int note_object(dl_phdr_info* object, size_t /*size*/, void* malloc_address) {
  for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_X) == 0) continue;
    const uintptr_t begin = object->dlpi_addr + header.p_vaddr;
    const CodeRange code{begin, begin + header.p_memsz};
    // The program's name is empty. A malloc in there cannot be told from the rest of it.
    const bool has_malloc = *object->dlpi_name != '\0' && code.contains(reinterpret_cast<uintptr_t>(malloc_address));
    if (unpreemptible_count < unpreemptible.size() && (has_malloc || is_system_library(object->dlpi_name))) {
      unpreemptible[unpreemptible_count++] = code;
    }
  }
  return 0;
}

}  // namespace

void find_unpreemptible_code() {
  const CodeRange own{reinterpret_cast<uintptr_t>(tern_no_preempt_code.begin),
                      reinterpret_cast<uintptr_t>(tern_no_preempt_code.end)};
  unpreemptible[unpreemptible_count++] = own;
  unpreemptible[unpreemptible_count++] = {reinterpret_cast<uintptr_t>(__start_tern_called_by_malloc),
                                          reinterpret_cast<uintptr_t>(__stop_tern_called_by_malloc)};
  // Not by dlsym, which takes the lock that dlopen holds while a library's initialisers run. This may be the
  // collector's thread, and they may be waiting for it.
  dl_iterate_phdr(note_object, own.begin != 0 ? nullptr : reinterpret_cast<void*>(&std::malloc));
}

bool is_preemptible(const void* context) { return is_preemptible_at(interrupted_pc(context)); }

bool is_preemptible_at(uintptr_t pc) {
  if (NoPreemptScope::is_active()) return false;
  return std::ranges::none_of(std::span(unpreemptible).first(unpreemptible_count),
                              [&](const CodeRange& code) { return code.contains(pc); });
}

bool was_asleep(const void* context) {
  // The syscall instruction leaves its own end in rcx. To restart a call, the kernel steps back over it.
  constexpr greg_t kSyscallSize = 2;
  const greg_t* registers = registers_of(context);
  const greg_t behind = registers[REG_RCX] - registers[REG_RIP];
  return !NoPreemptScope::is_active() && (behind == kSyscallSize || (behind == 0 && registers[REG_RAX] == -EINTR));
}

}  // namespace tern::base
