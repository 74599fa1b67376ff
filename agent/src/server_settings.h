// Where the agent listens, and whom it serves.
#pragma once

#include <optional>
#include <string>

#include "tern/agent/address.h"
#include "tern/agent/secrets.h"

namespace tern::agent {

struct ServerSettings {
  Address address;
  std::string token;  // TCP only.
  TlsFiles tls;       // TCP only.
  bool control;       // Whether callers may collect and change settings.

  // Nothing if the agent is off. Throws Error for what is malformed or unsafe.
  static std::optional<ServerSettings> from_environment();
};

}  // namespace tern::agent
