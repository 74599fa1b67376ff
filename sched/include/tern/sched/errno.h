// Makes errno safe to use in a function that waits.
//
// glibc promises the compiler that errno's address never changes, so a loop keeps it in a register. Once the goroutine
// has moved, that reads and writes another thread's errno. Here each use asks again.
#pragma once

#include <cerrno>

namespace tern::sched {

int* errno_location() noexcept;

}  // namespace tern::sched

#undef errno
#define errno (*::tern::sched::errno_location())  // NOLINT(readability-identifier-naming)
