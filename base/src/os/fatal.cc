#include "tern/base/fatal.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <clocale>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"
#include "tern/base/keep_errno.h"
#include "tern/base/lock_usher.h"
#include "tern/base/supervisor.h"

namespace tern::base {
namespace {

constexpr int kMaxMessage = 2048;

}  // namespace

constinit std::atomic<const Supervisor*> supervisor{nullptr};
constinit std::atomic<const LockUsher*> lock_usher{nullptr};

void print(const char* format, ...) {
  const KeepErrno keep;
  char text[kMaxMessage];
  va_list arguments;
  va_start(arguments, format);
  const int length = std::clamp(vsnprintf(text, sizeof text, format, arguments), 0, kMaxMessage - 1);
  va_end(arguments);
  while (raw_syscall(SYS_write, STDERR_FILENO, reinterpret_cast<uintptr_t>(text), length) == -EINTR) {
  }
}

void fatal(const char* format, ...) {
  char text[kMaxMessage - 16];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  print("fatal error: %s\n", text);
  if (const Supervisor* above = supervisor.exchange(nullptr)) above->report_fatal_error();
  exit_now(2);
}

// strerrordesc_np needs glibc 2.32. The C locale is a static object, and a message in it is not looked up in a file.
const char* error_text(int error) {
  const KeepErrno keep;
  return strerror_l(error, newlocale(LC_ALL_MASK, "C", nullptr));
}

}  // namespace tern::base
