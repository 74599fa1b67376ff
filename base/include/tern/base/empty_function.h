// Telling from its machine code that a function does nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tern::base {

// True only if it returns at once, or jumps to a function that does. Unoptimised or instrumented code does neither.
inline bool is_empty_function(void (*function)(void*)) {
  constexpr uint8_t kReturn = 0xc3, kJump = 0xe9;
  constexpr uint8_t kBranchTarget[] = {0xf3, 0x0f, 0x1e, 0xfa};  // endbr64
  constexpr int kMaxJumps = 4;                                   // A loop must not hold it up.
  const auto* code = reinterpret_cast<const uint8_t*>(function);
  for (int jumps = 0; jumps <= kMaxJumps; ++jumps) {
    size_t matched = 0;  // Byte by byte, since the function may end with its page.
    while (matched < sizeof kBranchTarget && code[matched] == kBranchTarget[matched]) ++matched;
    if (matched == sizeof kBranchTarget) code += matched;
    if (*code != kJump) return *code == kReturn;
    int32_t distance = 0;
    std::memcpy(&distance, code + 1, sizeof distance);
    code += 1 + sizeof distance;
    code += distance;
  }
  return false;
}

}  // namespace tern::base
