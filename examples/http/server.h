// HTTP/1.1 on a net::Conn, with keep-alive, pipelining and limits. http-parser does the parsing.
#pragma once

#include <http_parser.h>

#include <string>
#include <string_view>

#include "common/service.h"

namespace http {

struct Request {
  http_method method = HTTP_GET;
  std::string_view path;  // As sent, without the query.
  std::string_view body;
};

struct Response {
  http_status status = HTTP_STATUS_OK;
  std::string body;
  std::string_view content_type = "text/plain; charset=utf-8";
  std::string_view allow{};  // The methods to name in a 405.
};

// It runs on the connection's goroutine, and may block.
using Handler = Response (*)(const Request&);

// Answers requests until the client leaves, errs or stalls, or the server stops.
void serve_connection(const tern::net::Conn& conn, const service::Shutdown& shutdown, Handler handler);

}  // namespace http
