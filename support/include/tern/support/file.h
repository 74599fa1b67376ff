#pragma once

#include <unistd.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tern::support {

// Owns a file descriptor.
class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// The next `limit` bytes, or fewer at the end of the file. Nothing after a failure, which sets errno.
std::optional<std::string> read_up_to(const Fd& file, size_t limit);

// The rest throw Error.

// So that a long recording is not lost to a mistyped path. It changes nothing.
void check_writable(const std::string& path);
// A regular file appears only once it is whole, and a failure leaves what was there. A link, a device or a pipe is
// written to in place.
void write_file(const std::string& path, std::string_view contents);
// The cause is errno's.
[[noreturn]] void throw_unwritable(const std::string& path);

}  // namespace tern::support
