#include "tern/support/machine.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <chrono>
#include <new>

#include "tern/base/fields.h"
#include "tern/base/internal/arch.h"
#include "tern/base/internal/bits.h"
#include "tern/support/file.h"
#include "tern/support/text.h"

namespace tern::support {
namespace {

template <typename Clock>
base::Nanos read_clock() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

// Empty if it cannot be read.
std::string read_kernel_file(const char* path) {
  constexpr size_t kEnough = 8192;
  return read_up_to(Fd(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)), kEnough).value_or("");
}

}  // namespace

base::Nanos now() { return read_clock<std::chrono::steady_clock>(); }
base::Nanos unix_time() { return read_clock<std::chrono::system_clock>(); }

std::string boot_id() { return valid_utf8(trim(read_kernel_file("/proc/sys/kernel/random/boot_id"))); }

size_t available_memory_bytes() {
  constexpr std::string_view kField = "MemAvailable:";
  const std::string fields = read_kernel_file("/proc/meminfo");
  if (const size_t start = fields.find(kField); start != std::string::npos) {
    std::string_view amount = trim(std::string_view(fields).substr(start + kField.size()));
    if (const auto kibibytes = base::to_integer<size_t>(base::take_field(amount, ' '))) return *kibibytes << 10;
  }
  struct sysinfo info{};
  sysinfo(&info);
  return (info.totalram + info.totalswap) * info.mem_unit;
}

void* map_huge_pages(size_t size) {
  size = base::align_up(size, base::kHugePageSize);
  // A huge page must be aligned, and mmap promises only a small page's alignment.
  const size_t padded = size + base::kHugePageSize;
  void* const mapping =
      mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  auto* const first = static_cast<std::byte*>(mapping);
  std::byte* const start = base::align_up(first, base::kHugePageSize);
  if (start != first) munmap(first, start - first);
  munmap(start + size, first + padded - (start + size));
  madvise(start, size, MADV_HUGEPAGE);
  return start;
}

void unmap_huge_pages(void* start, size_t size) { munmap(start, base::align_up(size, base::kHugePageSize)); }

}  // namespace tern::support
