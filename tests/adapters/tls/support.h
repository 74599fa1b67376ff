// What the tests of TLS share.
#pragma once

#include <gmock/gmock.h>

#include "adapters/tls/certificates.h"
#include "helpers/sockets.h"

namespace tern::test {

// Both ends of a handshake on loopback, however it went.
struct Ends {
  Ends(SSL_CTX* client_config, SSL_CTX* server_config, std::string_view name = "localhost", Pair pair = Pair()) {
    WaitGroup group;
    group.go([&] { server = tls::server(std::move(pair.server), server_config); });
    client = tls::client(std::move(pair.client), client_config, name);
  }

  Result<tls::Stream> client = Error::closed;
  Result<tls::Stream> server = Error::closed;
};

class TlsFixture : public LeavesNothing {
 protected:
  Ends connect(std::string_view name = "localhost") const { return {pki.client, pki.server, name}; }

  Pki pki;
};

// What one read gives.
inline Result<std::string> read_once(const tls::Stream& stream, const Context& context = {}) {
  std::string text(4096, 0);
  const Result<size_t> size = stream.read(text, context);
  if (!size) return size.error();
  return text.substr(0, *size);
}

}  // namespace tern::test
