#pragma once

#include <sys/stat.h>

#include <string>

#include "tern/support/address.h"
#include "tern/support/file.h"

namespace tern::agent {

// An owner-only unix socket. gRPC does not bind it, because gRPC would unlink another service's live socket, and would
// leave the new one open to other users until a chmod.
class UnixListener {
 public:
  // Takes over a socket that a dead process left, and nothing else. Throws Error.
  explicit UnixListener(const std::string& path);
  UnixListener(const UnixListener&) = delete;
  UnixListener& operator=(const UnixListener&) = delete;
  ~UnixListener();

  int fd() const { return fd_.get(); }

 private:
  std::string path_;  // Absolute, since the host may change its directory.
  support::Fd fd_;
  struct stat file_{};
};

// Tells `tern ps` and pid targets where the agent is, if the user's directory of sockets can be had.
class AddressLink {
 public:
  explicit AddressLink(support::Address address);
  AddressLink(const AddressLink&) = delete;
  AddressLink& operator=(const AddressLink&) = delete;
  ~AddressLink();

 private:
  std::string path_;  // Empty if there is no link.
};

// Makes the user's directory of sockets if it is missing, checks that it is theirs alone, and clears it of the sockets
// of dead processes. Throws Error.
void prepare_socket_directory(const std::string& directory);

}  // namespace tern::agent
