// Where an agent or the dashboard listens.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace tern::support {

struct Address {
  std::string path;  // Of a unix socket. Empty for TCP.
  std::string host;  // In lower case, without brackets. Empty in ":PORT".
  uint16_t port = 0;

  // Reads unix:PATH, a bare absolute path, HOST:PORT or [IPV6]:PORT. Throws Error.
  static Address parse(std::string_view text);

  bool is_unix() const { return !path.empty(); }
  // By spelling alone, since what a name resolves to can change after the check.
  bool is_loopback() const;
  std::string text() const;
};

bool is_ip_address(const std::string& host);

// Where an agent listens by default. It does not depend on the environment, so that any shell finds it from the pid.
std::string default_socket_directory(uid_t user);
std::string default_socket_path(uid_t user, pid_t pid);
// An agent that listens elsewhere leaves a symbolic link here, whose text is its address.
std::string address_link_path(uid_t user, pid_t pid);

// The name of the thread that every agent has.
inline constexpr const char* kAgentThreadName = "tern-agent";

}  // namespace tern::support
