// Replaces libc's syscall(), to stand in for another kernel. One file of a program includes it, and defines on_syscall.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdarg>

// It may be called before a sanitizer has started.
#define TERN_REPLACEMENT __attribute__((no_sanitize("address", "thread")))

namespace tern::test {

long on_syscall(long number, const long (&arguments)[6]);

TERN_REPLACEMENT inline long real_syscall(long number, const long (&arguments)[6]) {
  register long fourth asm("r10") = arguments[3];
  register long fifth asm("r8") = arguments[4];
  register long sixth asm("r9") = arguments[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number < 0 && number > -4096 ? (errno = static_cast<int>(-number), -1) : number;
}

}  // namespace tern::test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name,misc-definitions-in-headers)
extern "C" TERN_REPLACEMENT long syscall(long number, ...) noexcept {
  va_list list;
  va_start(list, number);
  long arguments[6];
  for (long& argument : arguments) argument = va_arg(list, long);
  va_end(list);
  return tern::test::on_syscall(number, arguments);
}
