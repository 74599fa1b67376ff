// The example servers' command lines.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace service {

// --NAME PLACEHOLDER. What `value` holds at first is the default.
struct Flag {
  const char* name;
  const char* placeholder;
  std::variant<std::string*, std::chrono::milliseconds*> value;
  const char* help;
};

// Returns an exit status if the program should not go on: after --help, or a mistake, which it explains.
// The first flag must be --listen, for which -l is short.
std::optional<int> parse_flags(int argc, char** argv, const std::vector<Flag>& flags);

}  // namespace service
