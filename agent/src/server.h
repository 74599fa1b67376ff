// The gRPC server, behind an interface that keeps gRPC's headers in one file.
#pragma once

#include <memory>

#include "server_settings.h"

namespace tern::agent {

class Sampler;
class Tunables;

// gRPC's threads inherit the signal mask of the thread that starts, feeds and destroys the server.
class Server {
 public:
  // Throws Error.
  static std::unique_ptr<Server> start(const ServerSettings& settings, const Sampler& sampler, Tunables& tunables);

  // Gives watchers a moment to take the last cycles, then cuts them off.
  virtual ~Server() = default;

  // With the port that the kernel chose.
  virtual const support::Address& address() const = 0;

  // Call accept() whenever this descriptor is readable. It is -1 where gRPC accepts by itself, and while too many
  // connections have yet to show a token: ask again after each accept(), and once a second.
  virtual int listener() const = 0;
  // Throws Error.
  virtual void accept() = 0;
};

}  // namespace tern::agent
