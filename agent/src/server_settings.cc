#include "server_settings.h"

#include <unistd.h>

#include "tern/support/error.h"
#include "tern/support/text.h"
#include "unix_listener.h"

namespace tern::agent {
namespace {

using support::Address;
using support::Error;
using support::parse_switch;

Address configured_address(const std::string& setting) {
  if (setting.empty() || parse_switch(setting) == true) {
    prepare_socket_directory(support::default_socket_directory(geteuid()));
    return Address::parse(support::default_socket_path(geteuid(), getpid()));
  }
  try {
    return Address::parse(setting);
  } catch (const Error& error) {
    throw Error("TERN_AGENT must be on, unix:PATH, HOST:PORT or off; " + std::string(error.what()));
  }
}

bool control_is_on() {
  const std::string value = support::environment("TERN_CONTROL");
  if (value.empty()) return false;
  if (const auto is_on = parse_switch(value)) return *is_on;
  throw Error("TERN_CONTROL must be 1 or 0, not \"" + value + '"');
}

ServerSettings checked_settings(const Address& address) {
  if (address.is_unix()) return {.address = address, .token = {}, .tls = {}, .control = true};
  ServerSettings settings{.address = address,
                          .token = support::token_from_environment(),
                          .tls = support::TlsFiles::from_environment(),
                          .control = control_is_on()};
  std::string mend;
  if (settings.token.empty()) mend = "a token (set TERN_TOKEN or TERN_TOKEN_FILE)";
  if (settings.tls.key.empty() && (!address.is_loopback() || !settings.tls.authority.empty())) {
    mend += mend.empty() ? "TLS " : " and TLS ";
    mend += address.is_loopback() ? "to honour TERN_TLS_CA" : "beyond loopback";
    mend += " (set TERN_TLS_CERT and TERN_TLS_KEY)";
  }
  if (!mend.empty()) throw Error("TERN_AGENT=" + address.text() + " needs " + mend, std::errc::permission_denied);
  return settings;
}

}  // namespace

std::optional<ServerSettings> ServerSettings::from_environment() {
  const std::string setting = support::environment("TERN_AGENT");
  if (parse_switch(setting) == false) return std::nullopt;
  return checked_settings(configured_address(setting));
}

}  // namespace tern::agent
