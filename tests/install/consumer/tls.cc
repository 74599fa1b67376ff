// Needs both tern::tls and OpenSSL from the link.
#include <openssl/ssl.h>
#include <tern/tls.h>

#include <cstdio>

int main() {
  const tern::tls::Config config(SSL_CTX_new(TLS_method()));
  std::puts(tern::tls::client(tern::net::Conn(), config, "localhost").error() == tern::Error::closed ? "tls" : "wrong");
}
