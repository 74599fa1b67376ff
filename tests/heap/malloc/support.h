// What the malloc tests share. They run with tern::malloc linked, and again under the preload.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <vector>

namespace tern::test {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// The compiler would otherwise drop an allocation, or warn of a mistake that is the point of the test.
template <typename T>
T opaque(T value) {
  asm volatile("" : "+r"(value) : : "memory");
  return value;
}

inline bool is_terns(const void* block) {
  static const auto owns = reinterpret_cast<int (*)(const void*)>(dlsym(RTLD_DEFAULT, "tern_malloc_owns"));
  return owns != nullptr && owns(block) != 0;
}

inline bool is_aligned(const void* block, size_t alignment) {
  return opaque(reinterpret_cast<uintptr_t>(block)) % alignment == 0;
}

inline void* filled(size_t size, uint8_t byte = 1) { return opaque(memset(opaque(malloc(size)), byte, size)); }

inline bool holds(const void* block, size_t size, uint8_t byte) {
  const auto* bytes = static_cast<const uint8_t*>(opaque(block));
  return size == 0 || (bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

inline std::vector<void*> fill_memory(size_t total, size_t size) {
  std::vector<void*> blocks(total / size);
  std::ranges::generate(blocks, [&] { return filled(size); });
  return blocks;
}

inline void free_all(const std::vector<void*>& blocks) { std::ranges::for_each(blocks, free); }

inline size_t resident() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * 4096;
}

}  // namespace tern::test
