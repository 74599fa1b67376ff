// Certificates for tests, made in the process and kept in a temporary directory.
#pragma once

#include <gtest/gtest.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>

#include "helpers/directory.h"
#include "tern/base/sanitizer.h"
#include "tern/tls.h"

namespace tern::test {

struct CertificateSpec {
  std::string common_name = "test";
  std::string names{};  // A subjectAltName. With "CA" it is an authority.
  long seconds_left = 86400;
};

// A key and its certificate. Without an issuer it signs itself.
class Identity {
 public:
  explicit Identity(const CertificateSpec& spec, const Identity* issuer = nullptr) {
    const base::RacesIgnored races;
    if (issuer == nullptr) issuer = this;
    X509* const made = certificate_.get();
    X509_set_version(made, X509_VERSION_3);
    ASN1_INTEGER_set(X509_get_serialNumber(made), 1);
    X509_gmtime_adj(X509_getm_notBefore(made), -86400);
    X509_gmtime_adj(X509_getm_notAfter(made), spec.seconds_left);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>(spec.common_name.c_str()), -1, -1, 0);
    X509_set_issuer_name(made, X509_get_subject_name(issuer->certificate_.get()));
    X509_set_pubkey(made, key_.get());
    if (spec.names == "CA") {
      extend(NID_basic_constraints, "critical,CA:TRUE");
    } else if (!spec.names.empty()) {
      extend(NID_subject_alt_name, spec.names);
    }
    EXPECT_GT(X509_sign(made, issuer->key_.get(), EVP_sha256()), 0);
    EXPECT_EQ(PEM_write_bio_X509(create(certificate_file()).get(), made), 1);
    save_key(key_file(), nullptr);
  }

  std::string certificate_file() const { return directory_ / "certificate.pem"; }
  std::string key_file() const { return directory_ / "key.pem"; }
  std::string encrypted_key_file() const {
    save_key(directory_ / "encrypted.pem", EVP_aes_128_cbc());
    return directory_ / "encrypted.pem";
  }

  tls::Config as_server(tls::ServerOptions options = {}) const {
    options.certificate_file = certificate_file();
    options.key_file = key_file();
    return *tls::server_config(options);
  }

 private:
  static std::unique_ptr<BIO, int (*)(BIO*)> create(const std::string& path) {
    return {BIO_new_file(path.c_str(), "w"), BIO_free};
  }

  void save_key(const std::string& path, const EVP_CIPHER* cipher) const {
    char password[] = "secret";
    EXPECT_EQ(PEM_write_bio_PrivateKey(create(path).get(), key_.get(), cipher, nullptr, 0, nullptr, password), 1);
  }

  void extend(int kind, const std::string& value) {
    X509_EXTENSION* const extension = X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str());
    EXPECT_EQ(X509_add_ext(certificate_.get(), extension, -1), 1);
    X509_EXTENSION_free(extension);
  }

  TemporaryDirectory directory_;
  std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key_{EVP_EC_gen("P-256"), EVP_PKEY_free};
  std::unique_ptr<X509, void (*)(X509*)> certificate_{X509_new(), X509_free};
};

// An authority, a server that it vouches for, and a client that trusts it.
struct Pki {
  Identity authority{{.common_name = "authority", .names = "CA"}};
  Identity identity{{.names = "DNS:localhost,DNS:*.tern.test,DNS:part*.other.test,IP:127.0.0.1,IP:::1"}, &authority};
  tls::Config server = identity.as_server();
  tls::Config client = *tls::client_config({.roots_file = authority.certificate_file()});
};

}  // namespace tern::test
