// Where the agent listens, and whom it serves.
#pragma once

#include <optional>
#include <string>

#include "tern/support/address.h"
#include "tern/support/secrets.h"

namespace tern::agent {

struct ServerSettings {
  support::Address address;
  std::string token;      // TCP only.
  support::TlsFiles tls;  // TCP only.
  bool control;           // Whether callers may collect and change settings.

  // Nothing if the agent is off. Throws Error for what is malformed or unsafe.
  static std::optional<ServerSettings> from_environment();
};

}  // namespace tern::agent
