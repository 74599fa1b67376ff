#include "peer_name.h"

#include <arpa/inet.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <string>
#include <vector>

#include "errors.h"
#include "tern/tls.h"

namespace tern::tls {
namespace {

// Empty if it is not an IP address.
std::vector<unsigned char> parse_ip(std::string_view name) {
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  std::vector<unsigned char> ip(sizeof(in6_addr));
  if (inet_pton(AF_INET6, std::string(name.substr(0, name.find('%'))).c_str(), ip.data()) == 1) return ip;
  ip.resize(inet_pton(AF_INET, std::string(name).c_str(), ip.data()) == 1 ? sizeof(in_addr) : 0);
  return ip;
}

// To OpenSSL, an empty name means any, and a leading dot any below it.
bool is_dns_name(std::string_view name) {
  constexpr size_t kLongest = 253;
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_' ||
           c == '.';
  };
  return !name.empty() && name.size() <= kLongest && !name.starts_with('.') && std::ranges::all_of(name, is_allowed);
}

}  // namespace

std::error_code expect_peer(SSL* ssl, std::string_view name) {
  if (name.find('\0') != std::string_view::npos) return Error::bad_name;
  const OpenSslScope scope;
  // Null keeps the callback of the SSL_CTX.
  SSL_set_verify(ssl, SSL_get_verify_mode(ssl) | SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM* const checks = SSL_get0_param(ssl);
  if (const std::vector<unsigned char> ip = parse_ip(name); !ip.empty()) {
    return X509_VERIFY_PARAM_set1_ip(checks, ip.data(), ip.size()) == 1 ? std::error_code() : scope.error();
  }
  if (name.ends_with('.')) name.remove_suffix(1);
  if (!is_dns_name(name)) return Error::bad_name;
  // As in Go and browsers: only subjectAltName counts, and a wildcard is a whole label.
  X509_VERIFY_PARAM_set_hostflags(checks, X509_VERIFY_PARAM_get_hostflags(checks) |
                                              X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                                              X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const std::string host(name);
  if (X509_VERIFY_PARAM_set1_host(checks, host.data(), host.size()) != 1 ||
      SSL_set_tlsext_host_name(ssl, host.c_str()) != 1) {
    return scope.error();
  }
  return {};
}

}  // namespace tern::tls
