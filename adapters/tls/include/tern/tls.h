// TLS on a net::Conn, by OpenSSL. Calls block only the goroutine, work from a plain thread too, and raise no SIGPIPE.
#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "tern/sched/net.h"

namespace tern::tls {

// Besides these, a call may return an error of the connection, or one in the two categories below.
enum class Error {
  truncated = 1,  // The connection ended without TLS's close_notify, so data may be missing.
  closed_in_handshake,
  bad_name,
  anonymous_server,
  no_config,
  incomplete_identity,
  bad_alpn,
  unread_replies,
};
std::error_code make_error_code(Error error);

// Why the peer's certificate was refused. The values are OpenSSL's X509_V_ERR_ constants.
const std::error_category& certificate_category();
// What OpenSSL objected to, or the alert that the peer sent. The values are those of ERR_get_error. In TLS 1.3, a
// client whose certificate is refused finds out only at its first read.
const std::error_category& protocol_category();

}  // namespace tern::tls

template <>
struct std::is_error_code_enum<tern::tls::Error> : std::true_type {};

namespace tern::tls {

// A shared handle to an SSL_CTX, to which it converts. Make one and use it for all connections: it is costly. Streams
// keep it alive.
class Config {
 public:
  Config() = default;
  // Takes over a reference.
  explicit Config(SSL_CTX* context);

  SSL_CTX* get() const { return context_.get(); }
  operator SSL_CTX*() const { return get(); }

 private:
  std::shared_ptr<SSL_CTX> context_;
};

// Files are PEM. A certificate's file holds it first, and then its intermediates.
struct ClientOptions {
  std::string roots_file{};        // The only authorities to trust. Empty means the system's.
  std::string certificate_file{};  // With its key, for a server that asks for one.
  std::string key_file{};
  std::vector<std::string> alpn{};    // The protocols to offer, such as "http/1.1".
  bool insecure_skip_verify = false;  // Accepts any certificate, and so anyone on the path.
};

struct ServerOptions {
  std::string certificate_file{};
  std::string key_file{};
  std::string client_roots_file{};  // If given, each client needs a certificate from one of these authorities.
  std::vector<std::string> alpn{};  // Best first. A client that offers only others is refused.
};

// Both allow TLS 1.2 and later, and refuse renegotiation. A server lets clients resume by ticket. A client always makes
// a full handshake.
Result<Config> client_config(const ClientOptions& options = {});
Result<Config> server_config(const ServerOptions& options);

class Session;

// A connection after its handshake. Move-only; the destructor closes it. One goroutine may read while others write or
// close, but the object must outlive the calls. With tern/beast.h it is a stream for Beast.
//
// A deadline or a cancellation leaves it usable. After any other error, calls of that kind repeat the error.
class Stream : public sched::SyncStream<Stream> {
 public:
  Stream();
  explicit Stream(std::unique_ptr<Session> session);  // Not for users.
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  // Waits for at least one byte and returns how many it read. Zero is the peer's close_notify (or an empty buffer).
  Result<size_t> read(sched::MutableBytes buffer, const Context& context = {}) const;
  // Writes everything, and returns its size. After an error some of it may have been sent. Concurrent writes do not
  // mix.
  Result<size_t> write(sched::ConstBytes data, const Context& context = {}) const;
  // Waits until a read would not, or until the connection has room for a write. An error or the end counts as ready.
  Result<void> wait(net::Io io, const Context& context = {}) const;

  // Sends close_notify. Reading goes on.
  Result<void> close_write(const Context& context = {}) const;
  // Sends close_notify, unless the last write is unfinished or failed, and wakes every call that is waiting. If the
  // connection has no room for it, this waits until the write deadline, and at most 5 s. Closing twice does no harm.
  void close() const;

  // As on a net::Conn, whose deadlines the stream starts with.
  void set_deadline(std::optional<Time> deadline) const { conn().set_deadline(deadline); }
  void set_read_deadline(std::optional<Time> deadline) const { conn().set_read_deadline(deadline); }
  void set_write_deadline(std::optional<Time> deadline) const { conn().set_write_deadline(deadline); }
  std::string local_address() const { return conn().local_address(); }
  std::string remote_address() const { return conn().remote_address(); }

  // The protocol that was agreed, and the name that the client asked for by SNI. Empty if there was none.
  std::string alpn() const;
  std::string server_name() const;

  // For socket options, and for a close() without close_notify. Do not read or write it.
  const net::Conn& conn() const;
  // For queries such as SSL_get0_peer_certificate, while no other call is in progress. Null on an empty stream.
  SSL* native_handle() const;

 private:
  std::unique_ptr<Session> session_;
};

// These make the handshake, within the context and the connection's deadlines. If it fails they close the connection.

// Verifies the server's chain, whatever SSL_CTX_set_verify said, and that it is for `name`: a DNS name, which is also
// sent by SNI, or an IP address. Only a verification callback can overrule that. An SSL_CTX that was given no roots
// trusts nobody.
Result<Stream> client(net::Conn conn, SSL_CTX* config, std::string_view name, const Context& context = {});
Result<Stream> server(net::Conn conn, SSL_CTX* config, const Context& context = {});

// net::dial and then client(), with the HOST of "HOST:PORT" as the name.
Result<Stream> dial(std::string_view address, SSL_CTX* config, const Context& context = {});

}  // namespace tern::tls
