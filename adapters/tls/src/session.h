// One connection's TLS. Each operation is a series of attempts: an attempt takes the lock, calls OpenSSL, which never
// waits (see wire.h), and says what it lacks. The waiting is between attempts, with no lock and none of OpenSSL's
// state.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <span>
#include <string_view>
#include <system_error>

#include "errors.h"
#include "tern/sched/internal/raw_conn.h"
#include "tern/sched/sync.h"
#include "wire.h"

namespace tern::tls {

class Session {
 public:
  static Result<std::unique_ptr<Session>> open(net::Conn conn, SSL_CTX* config);
  explicit Session(net::Conn conn) : wire_(std::move(conn)) {}
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  SSL* ssl() const { return ssl_; }
  const net::Conn& conn() const { return wire_.conn(); }

  std::string server_name();

  // `step` is SSL_connect or SSL_accept.
  std::error_code handshake(int (*step)(SSL*), const Context& context);
  Result<size_t> read(std::span<char> buffer, const Context& context);
  std::error_code await_input(const Context& context);
  std::error_code write(std::string_view data, const Context& context);
  std::error_code close_write(const Context& context);
  void close();

 private:
  using Progress = sched::Progress;

  // RawConn::drive, with each attempt under the lock and after a flush.
  template <typename Attempt>
  std::error_code drive(net::Io io, const Context& context, Attempt attempt);
  std::error_code flush(const Context& context);

  // The rest need the lock.

  // `function` returns 1 on success. Otherwise either input is lacking, or input_has_ended().
  template <typename Function>
  bool call(Function function);
  std::error_code failure_of(const OpenSslScope& scope) const;
  Progress more_input() const { return wire_.has_given_input() ? Progress::again : Progress::needs_input; }
  bool input_has_ended() const;
  // Zero after the peer's close_notify.
  std::error_code input_error() const;
  std::error_code output_error() const { return failure_ ? failure_ : wire_.output_error(); }
  void send_close_notify();

  Mutex lock_;
  Wire wire_;
  SSL* ssl_ = nullptr;
  std::error_code failure_;  // After it, OpenSSL may not be called again.
  bool got_close_notify_ = false;
  bool sent_close_notify_ = false;
  bool is_mid_write_ = false;  // A close_notify now would pass off part of a write as all of it.
};

}  // namespace tern::tls
