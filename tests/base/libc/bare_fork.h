#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace tern::test {

// A fork that runs no handlers.
inline pid_t bare_fork() {
#if __GLIBC_PREREQ(2, 34)
  return _Fork();
#else
  return static_cast<pid_t>(syscall(SYS_fork));
#endif
}

}  // namespace tern::test
