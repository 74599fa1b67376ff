// Asks the kernel which pages of each kind of anonymous mapping are resident.
#pragma once

#include <cstdint>

namespace tern::agent {

// In bytes. What is not recognised is in none of them.
struct Residency {
  int64_t heap = 0;
  int64_t tables = 0;
  int64_t stacks = 0;
  int64_t globals = 0;
  int64_t glibc_malloc = 0;
};

// Takes about a millisecond, and one more for each gigabyte of mapped memory.
Residency count_resident_pages();

}  // namespace tern::agent
