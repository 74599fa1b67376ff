#include "http/server.h"

#include <array>
#include <ctime>

#include "common/allowance.h"
#include "common/text.h"

namespace http {
namespace {

using namespace std::chrono_literals;
using service::is;

// http-parser itself refuses more than 80 KiB of headers.
constexpr size_t kMaxTarget = 8 << 10;
constexpr size_t kMaxBody = 1 << 20;
constexpr size_t kBatch = 16 << 10;  // Buffers keep this much between requests.
// To wait for a request, read it and write its reply. Moving the deadline has a cost, so that is done once a second.
constexpr auto kTimeout = 60s;

void reset(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > kBatch) buffer.shrink_to_fit();
}

class Connection {
 public:
  Connection(const tern::net::Conn& conn, const service::Shutdown& shutdown, Handler handler)
      : conn_(conn), shutdown_(shutdown), handler_(handler), allowance_(conn) {
    http_parser_init(&parser_, HTTP_REQUEST);
    parser_.data = this;
    keep_time();
  }

  // Returns whether it is the server that ends the connection, with a last reply.
  bool serve() {
    std::array<char, 2048> input;
    while (!closing_) {
      const size_t count = conn_.read(input, in_request_ ? shutdown_.aborted : shutdown_.draining).value_or(0);
      if (count == 0) return false;
      allowance_.note_progress(count);
      // The parser pauses after each request, so that the handler runs outside C code and may throw.
      for (std::string_view rest(input.data(), count); !rest.empty() && !closing_;) {
        rest.remove_prefix(http_parser_execute(&parser_, &kCallbacks, rest.begin(), rest.size()));
        if (parser_.http_errno == HPE_PAUSED) {
          http_parser_pause(&parser_, 0);
          answer();
        } else if (parser_.http_errno != HPE_OK) {
          refuse();
        }
        if (output_.size() >= kBatch && !flush()) return false;
      }
      if (!flush()) return false;
    }
    return true;
  }

 private:
  // The parser's callbacks. Text may come in pieces, and a negative result stops the parser.

  int on_begin() {
    in_request_ = true;
    expects_continue_ = false;
    return 0;
  }
  int on_target(std::string_view piece) {
    return target_.append(piece).size() > kMaxTarget ? fail(HTTP_STATUS_URI_TOO_LONG) : 0;
  }
  int on_field(std::string_view piece) {
    if (in_value_) end_header();
    field_.append(piece);
    return 0;
  }
  int on_value(std::string_view piece) {
    in_value_ = true;
    if (is(field_, "Expect")) value_.append(piece);
    return 0;
  }
  int on_headers_end() {
    end_header();
    if (parser_.http_major != 1) return fail(HTTP_STATUS_HTTP_VERSION_NOT_SUPPORTED);
    if ((parser_.flags & F_CONTENTLENGTH) != 0 && parser_.content_length > kMaxBody) {
      return fail(HTTP_STATUS_PAYLOAD_TOO_LARGE);
    }
    if (expects_continue_ && parser_.http_minor > 0) output_.append("HTTP/1.1 100 Continue\r\n\r\n");
    return 0;
  }
  int on_body(std::string_view piece) {
    if (body_.size() + piece.size() > kMaxBody) return fail(HTTP_STATUS_PAYLOAD_TOO_LARGE);
    if (!allowance_.resize(body_.size() + piece.size())) return fail(HTTP_STATUS_SERVICE_UNAVAILABLE);
    body_.append(piece);
    return 0;
  }
  int on_end() {
    end_header();  // A chunked body may have some after it.
    http_parser_pause(&parser_, 1);
    return 0;
  }

  template <int (Connection::*kMethod)()>
  static int event(http_parser* parser) {
    return (static_cast<Connection*>(parser->data)->*kMethod)();
  }
  template <int (Connection::*kMethod)(std::string_view)>
  static int text(http_parser* parser, const char* data, size_t size) {
    return (static_cast<Connection*>(parser->data)->*kMethod)({data, size});
  }
  static const http_parser_settings kCallbacks;

  int fail(http_status status) {
    failure_ = status;
    return -1;
  }

  void end_header() {
    if (is(value_, "100-continue")) expects_continue_ = true;
    reset(field_);
    reset(value_);
    in_value_ = false;
  }

  void answer() {
    http_parser_url url{};
    if (http_parser_parse_url(target_.data(), target_.size(), 0, &url) != 0) return refuse();
    const auto [offset, size] = url.field_data[UF_PATH];
    const Response response = handler_({.method = static_cast<http_method>(parser_.method),
                                        .path = size != 0 ? std::string_view(target_).substr(offset, size) : "/",
                                        .body = body_});
    closing_ = http_should_keep_alive(&parser_) == 0 || parser_.upgrade != 0 || shutdown_.draining.err();
    reply(response);
    in_request_ = false;
    target_.clear();
    reset(body_);
  }

  void refuse() {
    if (parser_.http_errno == HPE_HEADER_OVERFLOW) failure_ = HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE;
    closing_ = true;
    reply({failure_, std::string(http_status_str(failure_)) + "\n"});
  }

  void reply(const Response& response) {
    keep_time();
    append("HTTP/1.1 ", std::to_string(response.status), " ", http_status_str(response.status), "\r\nDate: ", date_,
           "\r\nContent-Type: ", response.content_type, "\r\nContent-Length: ", std::to_string(response.body.size()));
    if (!response.allow.empty()) append("\r\nAllow: ", response.allow);
    if (closing_ || parser_.http_minor == 0) append("\r\nConnection: ", closing_ ? "close" : "keep-alive");
    append("\r\n\r\n");
    if (parser_.method != HTTP_HEAD) append(response.body);
  }

  void append(const auto&... pieces) { (output_.append(pieces), ...); }

  bool flush() {
    const bool sent = output_.empty() || conn_.write(output_, shutdown_.aborted);
    allowance_.note_progress(output_.size());
    reset(output_);
    return sent && allowance_.resize(body_.size());
  }

  void keep_time() {
    const time_t now = std::time(nullptr);
    if (std::exchange(second_, now) == now) return;
    conn_.set_deadline(tern::Clock::now() + kTimeout);
    std::tm parts{};
    std::strftime(date_, sizeof date_, "%a, %d %b %Y %T GMT", gmtime_r(&now, &parts));
  }

  const tern::net::Conn& conn_;
  const service::Shutdown& shutdown_;
  const Handler handler_;
  http_parser parser_{};
  service::Allowance allowance_;
  std::string target_, field_, value_, body_, output_;
  bool in_request_ = false, in_value_ = false, expects_continue_ = false, closing_ = false;
  http_status failure_ = HTTP_STATUS_BAD_REQUEST;
  time_t second_ = 0;
  char date_[32] = "";
};

const http_parser_settings Connection::kCallbacks{
    .on_message_begin = event<&Connection::on_begin>,
    .on_url = text<&Connection::on_target>,
    .on_status = nullptr,
    .on_header_field = text<&Connection::on_field>,
    .on_header_value = text<&Connection::on_value>,
    .on_headers_complete = event<&Connection::on_headers_end>,
    .on_body = text<&Connection::on_body>,
    .on_message_complete = event<&Connection::on_end>,
    .on_chunk_header = nullptr,
    .on_chunk_complete = nullptr,
};

}  // namespace

void serve_connection(const tern::net::Conn& conn, const service::Shutdown& shutdown, Handler handler) {
  if (Connection(conn, shutdown, handler).serve()) service::linger(conn, shutdown);
}

}  // namespace http
