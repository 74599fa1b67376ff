#include "errors.h"

#include <openssl/x509.h>

#include <string>

#include "tern/tls.h"

namespace tern::tls {
namespace {

class OwnCategory final : public std::error_category {
 public:
  const char* name() const noexcept override { return "tern.tls"; }

  std::string message(int value) const override {
    switch (static_cast<Error>(value)) {
      case Error::truncated:
        return "tls: the connection ended without close_notify, so data may be missing";
      case Error::closed_in_handshake:
        return "tls: the peer closed the connection during the handshake";
      case Error::bad_name:
        return "tls: invalid server name (expected a DNS name in ASCII or an IP address, without a port)";
      case Error::anonymous_server:
        return "tls: the server chose a cipher without a certificate";
      case Error::no_config:
        return "tls: the SSL_CTX is null";
      case Error::incomplete_identity:
        return "tls: both certificate_file and key_file are needed";
      case Error::bad_alpn:
        return "tls: an ALPN protocol's name must have 1 to 255 bytes";
      case Error::unread_replies:
        return "tls: the peer keeps asking for replies that it does not read";
    }
    return "tls: unknown error";
  }
};

class CertificateCategory final : public std::error_category {
 public:
  const char* name() const noexcept override { return "tern.tls.certificate"; }
  std::string message(int value) const override {
    return std::string("tls: the peer's certificate was refused: ") + X509_verify_cert_error_string(value);
  }
};

class OpenSslCategory final : public std::error_category {
 public:
  OpenSslCategory(const char* name, const char* prefix) : name_(name), prefix_(prefix) {}

  const char* name() const noexcept override { return name_; }

  std::string message(int value) const override {
    const unsigned long code = static_cast<unsigned>(value);
    if (ERR_SYSTEM_ERROR(code)) return prefix_ + std::system_category().message(ERR_GET_REASON(code));
    const OpenSslScope scope;
    const char* const reason = ERR_reason_error_string(code);
    return prefix_ + (reason != nullptr ? reason : "OpenSSL's error " + std::to_string(code));
  }

  std::error_condition default_error_condition(int value) const noexcept override {
    const unsigned long code = static_cast<unsigned>(value);
    if (ERR_SYSTEM_ERROR(code)) return {ERR_GET_REASON(code), std::generic_category()};
    return {value, *this};
  }

 private:
  const char* name_;
  const char* prefix_;
};

struct Categories {
  OwnCategory own;
  CertificateCategory certificate;
  OpenSslCategory steps[4] = {{"tern.tls.protocol", "tls: "},
                              {"tern.tls.roots_file", "tls: cannot load the roots: "},
                              {"tern.tls.certificate_file", "tls: cannot load the certificate: "},
                              {"tern.tls.key_file", "tls: cannot load the key: "}};
};

// Never destroyed: goroutines may still be running during exit.
const Categories& categories() {
  static const Categories& all = *new Categories;
  return all;
}

const std::error_category& category_of(Step step) { return categories().steps[static_cast<size_t>(step)]; }

}  // namespace

std::error_code make_error_code(Error error) { return {static_cast<int>(error), categories().own}; }
const std::error_category& certificate_category() { return categories().certificate; }
const std::error_category& protocol_category() { return category_of(Step::protocol); }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is valid only in a scope.
std::error_code OpenSslScope::error(Step step) const {
  const unsigned long code = ERR_peek_error();
  return {static_cast<int>(code != 0 ? code : ERR_PACK(ERR_LIB_SSL, 0, ERR_R_INTERNAL_ERROR)), category_of(step)};
}

}  // namespace tern::tls
