#pragma once

#include <unistd.h>

#include <string>
#include <utility>

#include "tern/agent/address.h"

namespace tern::agent {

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

struct BoundSocket {
  Fd fd;            // Non-blocking, and not yet listening.
  Address address;  // Numeric, with the port that the kernel chose.
};

// Binds to one of the host's addresses. Throws Error, whose mend names `setting`.
BoundSocket bind_tcp(const Address& address, const std::string& setting);

}  // namespace tern::agent
