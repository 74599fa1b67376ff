// The gRPC server, behind an interface that keeps gRPC's headers in one file.
#pragma once

#include <memory>
#include <string>

#include "tern/agent/address.h"
#include "tern/agent/secrets.h"
#include "tern/agent/socket.h"

namespace tern::agent {

class Sampler;
class Settings;

struct ServerSettings {
  Address address;
  std::string token;  // TCP only.
  TlsFiles tls;       // TCP only.
  bool control;       // Whether callers may collect and change settings.
};

// gRPC's threads inherit the signal mask of the thread that starts, feeds and destroys the server.
class Server {
 public:
  // Listens if the address is TCP; the connections of a unix socket come through adopt(). Throws Error.
  static std::unique_ptr<Server> start(const ServerSettings& settings, const Sampler& sampler, Settings& tunables);

  // Gives watchers a moment to take the last cycles, then cuts them off.
  virtual ~Server() = default;

  // With the port that the kernel chose.
  virtual const Address& address() const = 0;
  virtual void adopt(Fd connection) = 0;
};

}  // namespace tern::agent
