#include "session.h"

#include <openssl/ssl.h>

#include <cerrno>
#include <chrono>
#include <mutex>

#include "tern/tls.h"

namespace tern::tls {
namespace {

using net::Io;
using sched::RawConn;

// A write adds one record at most. This leaves room besides for the longest chain that OpenSSL accepts, 100 KiB.
constexpr size_t kLargestBacklog = size_t{256} << 10;
constexpr std::chrono::seconds kLongestClose(5);  // Go's.

// SSL_MODE_RELEASE_BUFFERS misses one case: reading a ticket makes a write buffer, which stays until the next write.
// Before 3.0.14, SSL_free_buffers does not itself see that a record is half read (CVE-2024-4741).
void free_idle_buffers(SSL* ssl) {
  const bool is_between_records = SSL_has_pending(ssl) == 0 && std::string_view(SSL_rstate_string(ssl)) == "RH";
  if (is_between_records && SSL_in_init(ssl) == 0) SSL_free_buffers(ssl);
}

}  // namespace

Result<std::unique_ptr<Session>> Session::open(net::Conn conn, SSL_CTX* config) {
  if (config == nullptr) return make_error_code(Error::no_config);
  auto session = std::make_unique<Session>(std::move(conn));
  const OpenSslScope scope;
  SSL* const ssl = session->ssl_ = SSL_new(config);
  BIO* const bio = ssl != nullptr ? session->wire_.new_bio() : nullptr;
  if (bio == nullptr) return scope.error();
  SSL_set_bio(ssl, bio, bio);
  // An idle connection keeps neither of its two buffers of 17 KB.
  SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_AUTO_RETRY);
  SSL_clear_mode(ssl, SSL_MODE_ASYNC);
  // A record's header and body take one system call.
  SSL_set_read_ahead(ssl, 1);
  // It would let a peer change its identity after the checks, and demand handshakes without end.
  SSL_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
  return session;
}

Session::~Session() {
  const OpenSslScope scope;
  SSL_free(ssl_);
}

// It may be in the SSL_SESSION, which a read replaces when a ticket comes.
std::string Session::server_name() {
  const std::lock_guard guard(lock_);
  const char* const name = SSL_get_servername(ssl_, TLSEXT_NAMETYPE_host_name);
  return name != nullptr ? name : "";
}

template <typename Attempt>
std::error_code Session::drive(Io io, const Context& context, Attempt attempt) {
  return RawConn::drive(conn(), io, context, [&] {
    const std::lock_guard guard(lock_);
    wire_.flush();
    wire_.allow_input();
    return attempt();
  });
}

template <typename Function>
bool Session::call(Function function) {
  if (failure_) return false;
  const bool was_mid_message = SSL_in_init(ssl_) != 0;
  int result = 0;
  {
    const OpenSslScope scope;
    result = function();
    const int reason = result == 1 ? SSL_ERROR_NONE : SSL_get_error(ssl_, result);
    if (reason == SSL_ERROR_ZERO_RETURN) {
      got_close_notify_ = true;
    } else if (reason != SSL_ERROR_NONE && reason != SSL_ERROR_WANT_READ) {
      failure_ = failure_of(scope);
    }
    if (!failure_ && SSL_is_server(ssl_) == 0) free_idle_buffers(ssl_);
  }
  if (!failure_ && wire_.backlog_size() > kLargestBacklog) failure_ = Error::unread_replies;
  // While part of a message such as a ticket has come, a write reads too. Either may then get what the other waits for.
  if (failure_ || (was_mid_message && (SSL_in_init(ssl_) == 0 || got_close_notify_))) RawConn::announce_input(conn());
  return result == 1 && !failure_;
}

std::error_code Session::failure_of(const OpenSslScope& scope) const {
  const unsigned long last = ERR_peek_last_error();
  const long verdict = SSL_get_verify_result(ssl_);
  if (ERR_GET_LIB(last) == ERR_LIB_SSL && ERR_GET_REASON(last) == SSL_R_CERTIFICATE_VERIFY_FAILED &&
      verdict != X509_V_OK) {
    return {static_cast<int>(verdict), certificate_category()};
  }
  return scope.error();
}

bool Session::input_has_ended() const { return failure_ || got_close_notify_ || wire_.input_error(); }

std::error_code Session::input_error() const {
  if (failure_) return failure_;
  const bool is_excused =
      wire_.input_error() == Error::truncated && (SSL_get_options(ssl_) & SSL_OP_IGNORE_UNEXPECTED_EOF) != 0;
  return got_close_notify_ || is_excused ? std::error_code() : wire_.input_error();
}

std::error_code Session::flush(const Context& context) {
  return drive(Io::write, context, [&] { return wire_.backlog_size() == 0 ? Progress::done : Progress::needs_room; });
}

// An error in sending is left to the next write. If the peer has gone, its input says why better.
std::error_code Session::handshake(int (*step)(SSL*), const Context& context) {
  std::error_code error;
  const std::error_code obstacle = drive(Io::read, context, [&] {
    if (wire_.backlog_size() != 0) return Progress::needs_room;
    if (call([&] { return step(ssl_); })) return Progress::done;
    if (!input_has_ended()) return wire_.backlog_size() != 0 ? Progress::needs_room : more_input();
    error = input_error();
    if (!error || error == Error::truncated) error = Error::closed_in_handshake;
    return Progress::done;
  });
  if (obstacle || error) return obstacle ? obstacle : error;
  return wire_.backlog_size() != 0 ? flush(context) : std::error_code();
}

Result<size_t> Session::read(std::span<char> buffer, const Context& context) {
  Result<size_t> result = size_t{0};
  const std::error_code obstacle = drive(Io::read, context, [&] {
    if (buffer.empty() || call([&] { return SSL_read_ex(ssl_, buffer.data(), buffer.size(), &*result); })) {
      return Progress::done;
    }
    if (!input_has_ended()) return more_input();
    if (const std::error_code error = input_error()) result = error;
    return Progress::done;
  });
  return obstacle ? obstacle : result;
}

std::error_code Session::await_input(const Context& context) {
  return drive(Io::read, context, [&] {
    char first = 0;
    size_t size = 0;
    const bool is_ready = call([&] { return SSL_peek_ex(ssl_, &first, 1, &size); }) || input_has_ended();
    return is_ready ? Progress::done : more_input();
  });
}

std::error_code Session::write(std::string_view data, const Context& context) {
  std::error_code error;
  const std::error_code obstacle = drive(Io::write, context, [&] {
    error = sent_close_notify_ ? std::error_code(EPIPE, std::system_category()) : output_error();
    if (error) return Progress::done;
    is_mid_write_ = true;
    if (wire_.backlog_size() != 0) return Progress::needs_room;
    if (!data.empty()) {
      size_t size = std::min<size_t>(data.size(), SSL3_RT_MAX_PLAIN_LENGTH);
      if (!call([&] { return SSL_write_ex(ssl_, data.data(), size, &size); })) {
        if (!input_has_ended()) return more_input();
        error = input_error() ? input_error() : Error::truncated;
        return Progress::done;
      }
      data.remove_prefix(size);
      if (wire_.backlog_size() != 0) return Progress::needs_room;
      if (!data.empty() || wire_.output_error()) return Progress::again;
    }
    is_mid_write_ = false;
    return Progress::done;
  });
  // One that gave up before its first attempt is missing from the stream too.
  if (obstacle) {
    const std::lock_guard guard(lock_);
    is_mid_write_ = true;
  }
  return obstacle ? obstacle : error;
}

// A second SSL_shutdown would read, and drop the peer's data.
void Session::send_close_notify() {
  if (failure_ || std::exchange(sent_close_notify_, true)) return;
  const OpenSslScope scope;
  if (SSL_shutdown(ssl_) < 0) failure_ = scope.error();
}

std::error_code Session::close_write(const Context& context) {
  std::error_code error;
  const std::error_code obstacle = drive(Io::write, context, [&] {
    send_close_notify();
    error = output_error();
    return error || wire_.backlog_size() == 0 ? Progress::done : Progress::needs_room;
  });
  return obstacle ? obstacle : error;
}

void Session::close() {
  bool must_wait = false;
  {
    const std::lock_guard guard(lock_);
    if (!is_mid_write_ && !sent_close_notify_) {
      send_close_notify();
      must_wait = !wire_.flush() && !failure_;
    }
  }
  if (must_wait) {
    const Context limit = Context().with_timeout(kLongestClose);
    const CancelGuard guard(limit);
    static_cast<void>(flush(limit));
  }
  conn().close();
}

}  // namespace tern::tls
