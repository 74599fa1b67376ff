#include "tern/base/process.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <string_view>

#include "text.h"

namespace tern::base {
namespace {

using Buffer = std::array<char, 512>;

// Raw calls, so that ThreadSanitizer does not take the descriptor for one of the program's.
std::string_view read_start_of(const char* path, Buffer& buffer) {
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const long length = syscall(SYS_read, file, buffer.data(), buffer.size());
  syscall(SYS_close, file);
  return {buffer.data(), static_cast<size_t>(std::max(length, 0L))};
}

// Field `number` of a stat file, counted as in proc(5). The second is a name, which may hold spaces and brackets.
std::string_view stat_field(const char* path, int number, Buffer& buffer) {
  std::string_view text = read_start_of(path, buffer);
  const size_t name_end = text.rfind(") ");
  if (name_end == std::string_view::npos) return {};
  text.remove_prefix(name_end + 2);
  for (int field = 3; field < number; ++field) take_field(text, ' ');
  return take_field(text, ' ');
}

}  // namespace

int os_thread_count() {
  constexpr int kNumThreads = 20;
  Buffer buffer;
  return to_integer<int>(stat_field("/proc/thread-self/stat", kNumThreads, buffer)).value_or(0);
}

bool is_thread_asleep(int os_id) {
  constexpr int kState = 3;
  char path[48];
  snprintf(path, sizeof path, "/proc/self/task/%d/stat", os_id);
  Buffer buffer;
  return stat_field(path, kState, buffer) == "S";
}

clockid_t cpu_clock_of(int os_id) {
  // The kernel's name for the clock, which pthread_getcpuclockid also gives, but that needs the thread to be alive.
  constexpr unsigned kPerThreadSchedulerClock = 6;
  return static_cast<clockid_t>((~static_cast<unsigned>(os_id) << 3) | kPerThreadSchedulerClock);
}

Nanos cpu_time_of(int os_id) {
  timespec time{};
  clock_gettime(cpu_clock_of(os_id), &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

long max_map_count() {
  constexpr long kDefault = 65530;
  Buffer buffer;
  std::string_view text = read_start_of("/proc/sys/vm/max_map_count", buffer);
  return to_integer<long>(take_field(text, '\n')).value_or(kDefault);
}

}  // namespace tern::base
