// Failures whose message names the cause and the mend.
#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace tern::agent {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::errc kind = std::errc::invalid_argument)
      : std::runtime_error(message), kind_(kind) {}

  // "`action`: `number`'s description; `mend`".
  static Error from_errno(int number, const std::string& action, const std::string& mend);

  std::errc kind() const { return kind_; }

  // A code that compares equal to the std::errc, and whose message() is the whole of what().
  std::error_code code() const;

 private:
  std::errc kind_;
};

}  // namespace tern::agent
