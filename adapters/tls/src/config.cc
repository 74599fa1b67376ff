#include <openssl/ssl.h>

#include <limits>

#include "errors.h"
#include "tern/tls.h"

namespace tern::tls {
namespace {

// Each name follows its length.
using AlpnList = std::vector<unsigned char>;

Result<AlpnList> encode_alpn(const std::vector<std::string>& protocols) {
  AlpnList list;
  for (const std::string& protocol : protocols) {
    if (protocol.empty() || protocol.size() > std::numeric_limits<uint8_t>::max()) {
      return make_error_code(Error::bad_alpn);
    }
    list.push_back(static_cast<unsigned char>(protocol.size()));
    list.insert(list.end(), protocol.begin(), protocol.end());
  }
  return list;
}

// OpenSSL has checked that the client's list is well formed and not empty.
int choose_alpn(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* length, const unsigned char* offered,
                unsigned offered_size, void* argument) {
  const auto& ours = *static_cast<const AlpnList*>(argument);
  const int outcome = SSL_select_next_proto(const_cast<unsigned char**>(chosen), length, ours.data(),
                                            static_cast<unsigned>(ours.size()), offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// The list belongs to the SSL_CTX, which may outlive every Config.
bool serve_alpn(SSL_CTX* context, AlpnList list) {
  static const int index = SSL_CTX_get_ex_new_index(
      0, nullptr, nullptr, nullptr,
      [](void*, void* held, CRYPTO_EX_DATA*, int, long, void*) { delete static_cast<AlpnList*>(held); });
  auto owned = std::make_unique<AlpnList>(std::move(list));
  if (SSL_CTX_set_ex_data(context, index, owned.get()) != 1) return false;
  SSL_CTX_set_alpn_select_cb(context, choose_alpn, owned.release());
  return true;
}

Result<Config> new_config(const OpenSslScope& scope, const SSL_METHOD* method) {
  Config config(SSL_CTX_new(method));
  if (config.get() == nullptr) return scope.error();
  // The system's openssl.cnf may ask for more.
  if (SSL_CTX_get_min_proto_version(config) < TLS1_2_VERSION) SSL_CTX_set_min_proto_version(config, TLS1_2_VERSION);
  // For an encrypted key, OpenSSL would ask at the terminal.
  SSL_CTX_set_default_passwd_cb(config, [](char*, int, int, void*) { return -1; });
  return config;
}

std::error_code load_identity(const OpenSslScope& scope, SSL_CTX* context, const std::string& certificate_file,
                              const std::string& key_file) {
  if (certificate_file.empty() || key_file.empty()) return Error::incomplete_identity;
  if (SSL_CTX_use_certificate_chain_file(context, certificate_file.c_str()) != 1) return scope.error(Step::certificate);
  // Loading compares the key only with a certificate of the same algorithm.
  if (SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return scope.error(Step::key);
  }
  return {};
}

std::error_code require_client_certificates(const OpenSslScope& scope, SSL_CTX* context,
                                            const std::string& roots_file) {
  if (SSL_CTX_load_verify_file(context, roots_file.c_str()) != 1) return scope.error(Step::roots);
  SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(roots_file.c_str()));
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without one, a client that resumes is refused. Any will do, since each SSL_CTX has its own keys for tickets.
  constexpr unsigned char kSessionContext[] = "tern";
  SSL_CTX_set_session_id_context(context, kSessionContext, sizeof kSessionContext);
  return {};
}

}  // namespace

Config::Config(SSL_CTX* context)
    : context_(context, [](SSL_CTX* owned) {
        const base::RacesIgnored races;
        SSL_CTX_free(owned);
      }) {}

Result<Config> client_config(const ClientOptions& options) {
  const Result<AlpnList> alpn = encode_alpn(options.alpn);
  if (!alpn) return alpn.error();
  const OpenSslScope scope;
  Result<Config> config = new_config(scope, TLS_client_method());
  if (!config) return config;
  if ((options.roots_file.empty() ? SSL_CTX_set_default_verify_paths(*config)
                                  : SSL_CTX_load_verify_file(*config, options.roots_file.c_str())) != 1) {
    return scope.error(Step::roots);
  }
  if (!options.certificate_file.empty() || !options.key_file.empty()) {
    if (const std::error_code error = load_identity(scope, *config, options.certificate_file, options.key_file)) {
      return error;
    }
  }
  // Unlike its kin, this returns 0 for success.
  if (SSL_CTX_set_alpn_protos(*config, alpn->data(), static_cast<unsigned>(alpn->size())) != 0) return scope.error();
  const SSL_verify_cb accept_any = [](int, X509_STORE_CTX*) { return 1; };
  SSL_CTX_set_verify(*config, SSL_VERIFY_PEER, options.insecure_skip_verify ? accept_any : nullptr);
  return config;
}

Result<Config> server_config(const ServerOptions& options) {
  Result<AlpnList> alpn = encode_alpn(options.alpn);
  if (!alpn) return alpn.error();
  const OpenSslScope scope;
  Result<Config> config = new_config(scope, TLS_server_method());
  if (!config) return config;
  std::error_code error = load_identity(scope, *config, options.certificate_file, options.key_file);
  if (!error && !options.client_roots_file.empty()) {
    error = require_client_certificates(scope, *config, options.client_roots_file);
  }
  if (error) return error;
  if (!alpn->empty() && !serve_alpn(*config, std::move(*alpn))) return scope.error();
  // As in Go, clients resume by one ticket, and the server keeps nothing for them.
  SSL_CTX_set_session_cache_mode(*config, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(*config, 1);
  return config;
}

}  // namespace tern::tls
