#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "tern/agent/address.h"

namespace tern::dashboards {

// A service as the user names it: a pid, unix:PATH or HOST:PORT.
class Target {
 public:
  // Throws agent::Error.
  explicit Target(std::string_view text);

  const std::string& name() const { return name_; }
  bool is_pid() const { return pid_ != 0; }
  bool is_tcp() const { return !is_pid() && !address_.is_unix(); }

  // Where its agent should be now. Nothing if the target is a process that does not exist, or has exited.
  std::optional<agent::Address> locate() const;

 private:
  std::string name_;
  pid_t pid_ = 0;
  agent::Address address_;
};

}  // namespace tern::dashboards
