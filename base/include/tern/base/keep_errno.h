#pragma once

#include <cerrno>

namespace tern::base {

// Puts errno back as the scope ends, which must be on the same thread.
class KeepErrno {
 public:
  KeepErrno() = default;
  ~KeepErrno() { errno = saved_; }
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;

 private:
  int saved_ = errno;
};

}  // namespace tern::base
