#include "gateway/https.h"

#include <tern/beast.h>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <cstdio>
#include <ctime>

#include "gateway/log.h"
#include "gateway/random_id.h"

namespace gateway {
namespace {

namespace http = boost::beast::http;
using Message = http::request<http::string_body>;

constexpr uint32_t kMaxHeaders = 8 << 10;
constexpr uint32_t kMaxBody = 8 << 10;  // No route takes one.

std::string_view session_of(const Message& message) {
  std::string_view cookies = message[http::field::cookie];
  constexpr std::string_view kName = "session=";
  while (!cookies.empty() && !cookies.starts_with(kName)) {
    const size_t end = cookies.find("; ");
    cookies.remove_prefix(end == cookies.npos ? cookies.size() : end + 2);
  }
  return cookies.empty() ? cookies : cookies.substr(kName.size(), cookies.find(';') - kName.size());
}

std::string date() {
  const time_t now = std::time(nullptr);
  std::tm parts{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%a, %d %b %Y %T GMT", gmtime_r(&now, &parts))};
}

class Connection {
 public:
  Connection(tern::tls::Stream stream, const service::Shutdown& shutdown, std::chrono::milliseconds timeout)
      : stream_(std::move(stream)), shutdown_(shutdown), timeout_(timeout) {}

  void serve(const Handler& handler) {
    while (await_request() && answer(handler)) {
    }
  }

 private:
  // One deadline for the wait and the whole request, so a byte now and then does not keep a connection.
  bool await_request() {
    request_id->clear();
    stream_.set_read_deadline(tern::Clock::now() + timeout_);
    if (input_.size() > 0) return true;
    const auto room = input_.prepare(512);
    input_.commit(stream_.read({static_cast<char*>(room.data()), room.size()}, shutdown_.draining).value_or(0));
    return input_.size() > 0;
  }

  // Returns whether the connection goes on.
  bool answer(const Handler& handler) {
    *request_id = random_id<8>();
    http::request_parser<http::string_body> parser;
    parser.header_limit(kMaxHeaders);
    parser.body_limit(kMaxBody);
    boost::beast::error_code error;
    http::read(abortable_, input_, parser, error);
    if (error) return refuse(error);

    const Message& message = parser.get();
    const tern::Time start = tern::Clock::now();
    Response response = call(handler, message);
    const auto taken = std::chrono::round<std::chrono::milliseconds>(tern::Clock::now() - start);
    log(message.method_string(), " ", message.target(), " ", std::to_string(response.status), " ",
        std::to_string(taken.count()), " ms");
    return reply(message, std::move(response), message.keep_alive() && !shutdown_.draining.err());
  }

  Response call(const Handler& handler, const Message& message) const try {
    return handler({.method = message.method_string(),
                    .path = message.target().substr(0, message.target().find('?')),
                    .session = session_of(message),
                    .caller_id = message["X-Request-Id"],
                    .context = shutdown_.aborted});
  } catch (const std::exception& error) {
    log("the handler failed: ", error.what());
    return {500};
  }

  bool refuse(const boost::beast::error_code& error) {
    log("cannot read a request: ", tern::net::from_beast(error).message());
    if (error == http::error::header_limit) return reply({}, {431}, false);
    if (error == http::error::body_limit) return reply({}, {413}, false);
    if (error == boost::beast::error::timeout) return reply({}, {408}, false);
    const bool malformed = error.category() == make_error_code(http::error::bad_method).category();
    return malformed && reply({}, {400}, false);
  }

  bool reply(const Message& request, Response response, bool keep_alive) {
    http::response<http::string_body> message;
    message.version(request.version());
    message.result(response.status);
    message.keep_alive(keep_alive);
    message.set(http::field::date, date());
    message.set(http::field::content_type, "application/json");
    message.set(http::field::cache_control, "no-store");
    message.set("X-Request-Id", *request_id);
    if (response.status == 405) message.set(http::field::allow, "GET, HEAD");
    if (!response.session.empty()) {
      message.set(http::field::set_cookie, "session=" + response.session + "; Path=/; HttpOnly; Secure; SameSite=Lax");
    }
    if (response.json.empty()) response.json.append(R"({"error":")").append(message.reason()).append("\"}");
    message.body() = std::move(response.json += '\n');
    message.prepare_payload();
    if (request.method() == http::verb::head) message.body().clear();

    stream_.set_write_deadline(tern::Clock::now() + timeout_);
    boost::beast::error_code error;
    http::write(abortable_, message, error);
    if (error) log("cannot reply: ", tern::net::from_beast(error).message());
    if (!error && !keep_alive && stream_.close_write(shutdown_.aborted)) service::linger(stream_.conn(), shutdown_);
    return !error && keep_alive;
  }

  const tern::tls::Stream stream_;
  const service::Shutdown& shutdown_;
  const std::chrono::milliseconds timeout_;
  tern::net::StreamRef<tern::tls::Stream> abortable_{stream_, shutdown_.aborted};
  boost::beast::flat_buffer input_;
};

}  // namespace

std::vector<service::Flag> flags_of(HttpsOptions& options) {
  return {service::listen_flag(options.address),
          {"cert", "FILE", &options.tls.certificate_file, "The server's certificate, then its intermediates"},
          {"key", "FILE", &options.tls.key_file, "Its private key"},
          {"client-ca", "FILE", &options.tls.client_roots_file, "Admit only clients with a certificate from these"},
          {"timeout", "MS", &options.timeout, "How long a client may be idle, or take to send or to read"}};
}

int serve_https(const HttpsOptions& options, const Handler& handler) {
  const tern::Result<tern::tls::Config> config = tern::tls::server_config(options.tls);
  if (!config) {
    std::fprintf(stderr, "cannot load %s, %s or --client-ca: %s\n", options.tls.certificate_file.c_str(),
                 options.tls.key_file.c_str(), config.error().message().c_str());
    return 1;
  }
  return service::serve(options.address, [&](tern::net::Conn& conn, const service::Shutdown& shutdown) {
    const std::string peer = conn.remote_address();
    conn.set_deadline(tern::Clock::now() + options.timeout);
    tern::Result<tern::tls::Stream> stream = tern::tls::server(std::move(conn), *config, shutdown.draining);
    if (!stream) return log("no handshake with ", peer, ": ", stream.error().message());
    Connection(std::move(*stream), shutdown, options.timeout).serve(handler);
  });
}

}  // namespace gateway
