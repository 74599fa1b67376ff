// The name that a client expects in the server's certificate.
#pragma once

#include <openssl/types.h>

#include <string_view>
#include <system_error>

namespace tern::tls {

// Has the handshake fail unless the chain is trusted and is for `name`, and sends a DNS name by SNI.
std::error_code expect_peer(SSL* ssl, std::string_view name);

}  // namespace tern::tls
