// One client's side of the Redis protocol (RESP2). It is plain blocking code: only the goroutine waits.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/allowance.h"
#include "common/service.h"

namespace cache {

// A command's name, then its arguments.
using Words = std::span<const std::string_view>;

// The request is malformed or too large, and there is no telling where the next one starts.
struct ProtocolError : std::runtime_error {
  using runtime_error::runtime_error;
};

// The client has gone, or the server is stopping.
struct Disconnected {};

constexpr std::chrono::seconds kDefaultTimeout{30};

class Client {
 public:
  // It may be idle for ever, but is dropped if it stalls for `timeout` in a reply or a large request.
  Client(const tern::net::Conn& conn, const service::Shutdown& shutdown,
         std::chrono::milliseconds timeout = kDefaultTimeout)
      : conn_(conn), shutdown_(shutdown), timeout_(timeout), allowance_(conn) {}

  // Waits for the next request, which stays valid until the next call. A blank line has no words.
  Words read_request();

  // Replies are buffered until no request is left to read, so a pipeline's go out together.
  void status(std::string_view text) { line('+', text); }
  void error(std::string_view text) { line('-', text); }
  void integer(int64_t value) { line(':', std::to_string(value)); }
  void array(size_t count) { line('*', std::to_string(count)); }
  void bulk(std::optional<std::string_view> text);
  void flush();

 private:
  // Counted from the start of the request, since the buffer may move while the rest arrives.
  struct Extent {
    uint32_t offset;
    uint32_t size;
  };

  std::string_view received() const { return std::string_view(input_).substr(start_, end_ - start_); }
  Extent read_line();
  size_t read_length(char marker, size_t limit);
  void split_inline(Extent line);
  void receive();
  void resize_input(size_t size);
  void account_for(size_t input, size_t words);
  void line(char marker, std::string_view text);
  void send(std::string_view bytes);

  const tern::net::Conn& conn_;
  const service::Shutdown& shutdown_;
  const std::chrono::milliseconds timeout_;
  service::Allowance allowance_;
  std::string input_;
  size_t start_ = 0;          // Of the present request.
  size_t end_ = 0;            // Of what has arrived.
  size_t parsed_ = 0;         // Bytes of the request.
  size_t renew_read_at_ = 0;  // The read deadline moves once `end_` gets here.
  tern::Time renew_write_at_;
  std::vector<Extent> extents_;
  std::vector<std::string_view> words_;
  std::string output_;
};

}  // namespace cache
