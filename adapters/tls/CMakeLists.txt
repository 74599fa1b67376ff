find_package(OpenSSL 3 REQUIRED)
tern_adapter(tls DESCRIPTION "TLS for goroutines, on OpenSSL"
  SOURCES src/config.cc src/errors.cc src/peer_name.cc src/session.cc src/stream.cc src/wire.cc
  LIBRARIES OpenSSL::SSL OpenSSL::Crypto
  PKG_CONFIG libssl libcrypto)
