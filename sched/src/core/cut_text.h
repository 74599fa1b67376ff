// Shortening users' text.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace tern::sched {

// The whole characters among the first `limit` bytes.
inline std::string_view cut_utf8(std::string_view text, size_t limit) {
  size_t length = std::min(text.size(), limit);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
  return text.substr(0, length);
}

}  // namespace tern::sched
