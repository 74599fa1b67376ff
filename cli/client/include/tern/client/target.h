#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tern/base/nanos.h"
#include "tern/support/address.h"

namespace tern::client {

// What /proc says of a process on this machine.
struct LocalProcess {
  pid_t pid;
  std::string name{};
  uid_t user = 0;
  pid_t own_pid = pid;  // In its innermost namespace.
  uint64_t resident_bytes = 0;

  // Nothing if it does not exist, or has exited.
  static std::optional<LocalProcess> find(pid_t pid);

  // In the order of their pids.
  static std::vector<LocalProcess> all();
  // Those that have an agent, and this name as `tern ps` shows it or in full.
  static std::vector<LocalProcess> services_named(std::string_view name);

  bool is_named(std::string_view wanted) const;
  bool has_agent() const;
  // In clock ticks since the boot. It tells this process from a later one with its pid.
  std::string start_time() const;
  base::Nanos start_unix_ns() const;
  // Of its user, its program's name and its arguments, so the same for each run of a service. Empty if it has gone.
  std::string command_digest() const;
  // What its agent says that it listens on, or else its default socket. A path is one that we can open.
  support::Address agent_address() const;
  support::Address default_socket() const;
};

// A service as the user names it: a pid, a name, unix:PATH or HOST:PORT.
class Target {
 public:
  // Throws support::Error.
  explicit Target(std::string_view text);

  // For a name, the pid.
  const std::string& name() const { return name_; }
  bool is_pid() const { return pid_ != 0; }
  pid_t pid() const { return pid_; }
  bool is_tcp() const { return !is_pid() && !address_.is_unix(); }

  // Where its agent should be now. Nothing if the target is a process that does not exist, or has exited.
  std::optional<support::Address> locate() const;

 private:
  std::string name_;
  pid_t pid_ = 0;
  support::Address address_;
};

}  // namespace tern::client
