// The connection, as OpenSSL reads and writes it.
//
// Neither ever waits. A write always succeeds, and what the socket has no room for is kept here. So OpenSSL is never
// left in the middle of a record, which it would let nobody but the same write finish, and a reader can send the
// replies that TLS asks of it while a writer waits.
#pragma once

#include <openssl/types.h>

#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "tern/sched/net.h"

namespace tern::tls {

// Its owner's lock guards all but conn().
class Wire {
 public:
  explicit Wire(net::Conn conn) : conn_(std::move(conn)) {}
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;

  const net::Conn& conn() const { return conn_; }
  // It refers to this. Null if there is no memory.
  BIO* new_bio();

  // Sends what it can of the backlog, and returns whether that is now empty. An error empties it.
  bool flush();
  size_t backlog_size() const { return backlog_.size(); }

  // OpenSSL gets input once between two calls of this. It goes on reading until it has data, so otherwise a peer that
  // sent only tickets or key updates could keep it, and the lock, past any deadline.
  void allow_input() { has_given_input_ = false; }
  bool has_given_input() const { return has_given_input_; }

  // OpenSSL is only told to try again, since it would end both directions at an error in one. The end of the input is
  // Error::truncated.
  std::error_code input_error() const { return input_error_; }
  std::error_code output_error() const { return output_error_; }

 private:
  size_t receive(std::span<char> buffer);
  void send(std::string_view bytes);
  // Returns how many bytes need not be kept.
  size_t send_some(std::string_view bytes);

  net::Conn conn_;
  std::string backlog_;
  std::error_code input_error_;
  std::error_code output_error_;
  bool has_given_input_ = false;
};

}  // namespace tern::tls
