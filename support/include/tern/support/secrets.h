// The token and the TLS files, which the agent and the command read from the same variables.
#pragma once

#include <string>
#include <string_view>

namespace tern::support {

// The variable, or the contents of the file that VARIABLE_FILE names. Empty if neither is set. Throws Error.
std::string token_from_environment(const std::string& variable = "TERN_TOKEN");

// In PEM. Each is empty if its variable is unset.
struct TlsFiles {
  std::string certificate;  // TERN_TLS_CERT
  std::string key;          // TERN_TLS_KEY
  std::string authority;    // TERN_TLS_CA

  // Throws Error.
  static TlsFiles from_environment();
};

// Its time tells at most the length of `token`. An empty `token` matches nothing.
bool token_matches(std::string_view offered, std::string_view token);

// The TOKEN of "Bearer TOKEN", else empty.
std::string_view bearer_token(std::string_view authorization);

// SHA-256, for recognising text that may hold a secret without keeping it.
std::string digest(std::string_view text);

// 128 random bits in hexadecimal. Throws Error.
std::string random_id();

}  // namespace tern::support
