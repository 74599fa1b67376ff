// Failures whose message names the cause and the mend.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <system_error>

namespace tern::support {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::errc kind = std::errc::invalid_argument)
      : std::runtime_error(message), kind_(kind) {}

  // "`action`: `number`'s description; `mend`". If descriptors or memory ran out, the mend names their limit instead.
  static Error from_errno(int number, const std::string& action, const std::string& mend = "try again");
  // Also of what the standard library throws.
  static Error from(const std::exception& failure);
  // For a file whose version is above the last that this build knows.
  static Error newer_format(int64_t version, int64_t known);

  std::errc kind() const { return kind_; }

  // A code that compares equal to the std::errc, and whose message() is the whole of what().
  std::error_code code() const;

 private:
  std::errc kind_;
};

}  // namespace tern::support
