#include <openssl/ssl.h>

#include "peer_name.h"
#include "session.h"
#include "tern/base/fields.h"
#include "tern/tls.h"

namespace tern::tls {

Stream::Stream() = default;
Stream::Stream(std::unique_ptr<Session> session) : session_(std::move(session)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream::~Stream() { close(); }

Stream& Stream::operator=(Stream&& other) noexcept {
  Stream taken(std::move(other));
  std::swap(session_, taken.session_);
  return *this;
}

Result<size_t> Stream::read(sched::MutableBytes buffer, const Context& context) const {
  if (!session_) return tern::Error::closed;
  return session_->read(buffer, context);
}

Result<size_t> Stream::write(sched::ConstBytes data, const Context& context) const {
  if (!session_) return tern::Error::closed;
  if (const std::error_code error = session_->write(data, context)) return error;
  return data.size();
}

Result<void> Stream::wait(net::Io io, const Context& context) const {
  if (!session_ || io == net::Io::write) return conn().wait(io, context);
  return session_->await_input(context);
}

Result<void> Stream::close_write(const Context& context) const {
  if (!session_) return tern::Error::closed;
  return session_->close_write(context);
}

void Stream::close() const {
  if (session_) session_->close();
}

// Only a handshake sets it, so it needs no lock.
std::string Stream::alpn() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  if (session_) SSL_get0_alpn_selected(session_->ssl(), &name, &size);
  return {name, name + size};
}

std::string Stream::server_name() const { return session_ ? session_->server_name() : std::string(); }

const net::Conn& Stream::conn() const {
  static const net::Conn none;
  return session_ ? session_->conn() : none;
}

SSL* Stream::native_handle() const { return session_ ? session_->ssl() : nullptr; }

Result<Stream> client(net::Conn conn, SSL_CTX* config, std::string_view name, const Context& context) {
  Result<std::unique_ptr<Session>> session = Session::open(std::move(conn), config);
  if (!session) return session.error();
  SSL* const ssl = (*session)->ssl();
  if (const std::error_code error = expect_peer(ssl, name)) return error;
  if (const std::error_code error = (*session)->handshake(SSL_connect, context)) return error;
  // With such a cipher OpenSSL has nothing to verify, and calls that success.
  if (SSL_CIPHER_get_auth_nid(SSL_get_current_cipher(ssl)) == NID_auth_null) {
    return make_error_code(Error::anonymous_server);
  }
  return Stream(std::move(*session));
}

Result<Stream> server(net::Conn conn, SSL_CTX* config, const Context& context) {
  Result<std::unique_ptr<Session>> session = Session::open(std::move(conn), config);
  if (!session) return session.error();
  if (const std::error_code error = (*session)->handshake(SSL_accept, context)) return error;
  return Stream(std::move(*session));
}

Result<Stream> dial(std::string_view address, SSL_CTX* config, const Context& context) {
  address = base::trim_spaces(address);
  if (address.starts_with("unix:")) return make_error_code(Error::bad_name);
  Result<net::Conn> conn = net::dial(address, context);
  if (!conn) return conn.error();
  const std::string_view host = address.substr(0, address.rfind(':'));
  return client(std::move(*conn), config, host.empty() ? "localhost" : host, context);
}

}  // namespace tern::tls
