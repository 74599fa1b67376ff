#pragma once

#include <strings.h>

#include <string_view>

namespace service {

// Whether `word` is `name`, in any letter case.
inline bool is(std::string_view word, std::string_view name) {
  return word.size() == name.size() && strncasecmp(word.begin(), name.begin(), name.size()) == 0;
}

}  // namespace service
