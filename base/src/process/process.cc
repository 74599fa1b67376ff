#include "tern/base/process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <cstdio>
#include <string_view>

#include "os/clock.h"
#include "process/lines.h"
#include "tern/base/fields.h"
#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"

namespace tern::base {
namespace {

// Field `number` of a stat file, counted as in proc(5). The second is a name, which may hold spaces and brackets.
std::string_view stat_field(Lines& file, int number) {
  std::string_view text = file.start();
  const size_t name_end = text.rfind(") ");
  if (name_end == std::string_view::npos) return {};
  text.remove_prefix(name_end + 2);
  for (int field = 3; field < number; ++field) take_field(text, ' ');
  return take_field(text, ' ');
}

struct Residency {
  size_t total;
  size_t file_backed;
};

// Opens the file each time: a kept descriptor would not survive fork or a host that closes all of its own.
Residency read_residency() {
  static std::atomic<size_t> last_total{0};
  static std::atomic<size_t> last_file_backed{0};
  Lines file("/proc/self/statm");
  std::string_view text = file.start();
  if (file.failed()) return {last_total, last_file_backed};  // Out of descriptors, for now.
  const auto take_bytes = [&] { return to_integer<size_t>(take_field(text, ' ')).value_or(0) * kOsPageSize; };
  take_bytes();  // The virtual size.
  return {last_total = take_bytes(), last_file_backed = take_bytes()};
}

}  // namespace

bool is_main_thread() { return os_thread_id() == getpid(); }

int os_thread_count() {
  constexpr int kNumThreads = 20;
  Lines file("/proc/thread-self/stat");
  return to_integer<int>(stat_field(file, kNumThreads)).value_or(0);
}

bool is_thread_asleep(int os_id) {
  constexpr int kState = 3;
  char path[48];
  snprintf(path, sizeof path, "/proc/self/task/%d/stat", os_id);
  Lines file(path);
  return stat_field(file, kState) == "S";
}

Nanos cpu_time_of(int os_id) { return read_clock(cpu_clock_of(os_id)); }

Nanos process_cpu_time() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

uint64_t minor_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

uint64_t thread_minor_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

size_t virtual_bytes() {
  Lines file("/proc/self/statm");
  std::string_view text = file.start();
  return to_integer<size_t>(take_field(text, ' ')).value_or(0) * kOsPageSize;
}

size_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

// Lines read "start-end permissions offset device inode name".
bool for_each_mapping(void (*visit)(const KernelMapping&, void*), void* argument) {
  Lines lines("/proc/self/maps");
  while (auto line = lines.next()) {
    const auto take_address = [&](char end) {
      const std::string_view digits = take_field(*line, end);
      uintptr_t address = 0;
      std::from_chars(digits.begin(), digits.end(), address, 16);
      return address;
    };
    KernelMapping mapping{take_address('-'), take_address(' '), take_field(*line, ' '), false, {}};
    take_field(*line, ' ');
    take_field(*line, ' ');
    mapping.is_anonymous = take_field(*line, ' ') == "0";
    mapping.name = trim_spaces(*line);
    visit(mapping, argument);
  }
  return !lines.failed();
}

size_t anonymous_resident_bytes() {
  const Residency residency = read_residency();
  if (residency.file_backed != 0) return residency.total - std::min(residency.total, residency.file_backed);
  // Only gVisor reports no files. It also counts the 2 MiB around each page that was touched, so a goroutine would seem
  // to take a megabyte. Its figure for the whole sandbox is exact.
  static std::atomic<size_t> last_of_sandbox{SIZE_MAX};
  if (const auto of_sandbox = sum_of_fields("/proc/meminfo", "AnonPages:")) last_of_sandbox = *of_sandbox;
  return std::min<size_t>(residency.total, last_of_sandbox);
}

size_t resident_bytes() { return read_residency().total; }

size_t page_table_bytes() { return sum_of_fields("/proc/self/status", "VmPTE:").value_or(0); }
size_t lazily_freed_bytes() { return sum_of_fields("/proc/self/smaps_rollup", "LazyFree:").value_or(0); }

long max_map_count() {
  constexpr long kDefault = 65530;
  return to_integer<long>(Lines("/proc/sys/vm/max_map_count").next().value_or("")).value_or(kDefault);
}

}  // namespace tern::base
