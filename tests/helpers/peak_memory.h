#pragma once

#include <cstddef>
#include <fstream>
#include <string>

namespace tern::test {

inline size_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  size_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes << 10;
}

}  // namespace tern::test
