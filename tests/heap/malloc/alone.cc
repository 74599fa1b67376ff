// A program that uses nothing of Tern but its malloc, and replaces the plain operators. It runs under `ulimit -v`.
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <new>
#include <string>
#include <utility>

#include "heap/malloc/support.h"

using namespace tern::test;  // NOLINT(google-build-using-namespace)

namespace {

constexpr size_t kHeader = 16;
int failures = 0;

void check(bool condition, const char* what) {
  if (!condition) fprintf(stderr, "%d: not true that %s\n", ++failures, what);
}

// Allocates until there is no more, and frees it all. Returns how much it got.
size_t exhaust(size_t size) {
  void* list = nullptr;
  size_t total = 0;
  errno = 0;
  for (; void* block = opaque(malloc(size)); total += size) *static_cast<void**>(block) = std::exchange(list, block);
  check(errno == ENOMEM, "running out sets errno");
  while (list != nullptr) free(std::exchange(list, *static_cast<void**>(list)));
  return total;
}

}  // namespace

// A form of delete that did not come here would give free an interior pointer.
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wsized-deallocation"
[[gnu::noinline]] void* operator new(size_t size) {
  return opaque(static_cast<char*>(malloc(size + kHeader))) + kHeader;
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (block != nullptr) free(opaque(static_cast<char*>(block)) - kHeader);
}

int main() {
  check(is_terns(malloc(1)), "malloc is Tern's");
  delete opaque(new int);
  delete[] opaque(new std::string[3]);
  delete opaque(new (std::nothrow) int);

  // What one size held, the next can have.
  for (const size_t size : {size_t{20'000}, 100 * kMiB, size_t{30'000}, kMiB}) {
    check(exhaust(size) >= 100 * kMiB, "most of the address space can be used");
  }

  // Before glibc 2.34, libpthread installs its own two handlers as it is loaded.
  const char* const no_handler = __GLIBC_PREREQ(2, 34) ? "SigCgt:\t0000000000000000" : "SigCgt:\t0000000180000000";
  std::ifstream status("/proc/self/status");
  int seen = 0;
  for (std::string line; getline(status, line);) {
    seen += line == "Threads:\t1" || line == no_handler ? 1 : 0;
  }
  check(seen == 2, "there is one thread and no signal handler");
  return failures;
}
