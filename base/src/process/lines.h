// Reading the files of /proc and /sys, without malloc and without a change to errno.
#pragma once

#include <array>
#include <climits>
#include <optional>
#include <string_view>

#include "tern/base/keep_errno.h"

namespace tern::base {

class Lines {
 public:
  explicit Lines(const char* path);
  ~Lines();
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;

  // The line is valid until the next call. Those that do not fit are skipped: a mount's options can be far longer.
  std::optional<std::string_view> next();
  // In place of next(): as much as one read gives.
  std::string_view start();

  // Whether the file could not be opened, or a read failed.
  bool failed() const { return error_ != 0; }
  // Whether that was for lack of descriptors or memory, and so says nothing about the file.
  bool is_starved() const { return error_ == EMFILE || error_ == ENFILE || error_ == ENOMEM; }

 private:
  bool refill();

  KeepErrno keep_;
  long file_;
  int error_;
  std::array<char, PATH_MAX> buffer_;
  std::string_view unread_{buffer_.data(), 0};
};

// In bytes: the sum of the lines "NAME: N kB" that start with `prefix`.
std::optional<size_t> sum_of_fields(const char* path, std::string_view prefix);

}  // namespace tern::base
