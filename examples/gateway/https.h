// HTTP/1.1 over TLS, in plain blocking code. Boost.Beast does the HTTP, and tern::tls the TLS.
#pragma once

#include <tern/tls.h>

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/service.h"

namespace gateway {

struct Request {
  std::string_view method;
  std::string_view path;  // As sent, without the query.
  std::string_view session;
  std::string_view caller_id;  // The client's X-Request-Id.
  const tern::Context& context;
};

struct Response {
  unsigned status = 200;
  std::string json{};     // If empty, the status is spelled out as an error.
  std::string session{};  // To set as a cookie.
};

struct HttpsOptions {
  std::string address;
  tern::tls::ServerOptions tls{.certificate_file = "cert.pem", .key_file = "key.pem"};
  // For a handshake, for the next request to arrive in full, and for a reply to be taken.
  std::chrono::milliseconds timeout{10'000};
};

std::vector<service::Flag> flags_of(HttpsOptions& options);

// It runs on the connection's goroutine, with a new request_id. If it throws, the client gets a 500.
using Handler = std::function<Response(const Request&)>;

// Serves until a signal comes, as service::serve does, and returns the exit status.
int serve_https(const HttpsOptions& options, const Handler& handler);

}  // namespace gateway
