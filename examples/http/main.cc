// An HTTP service with a goroutine for each connection. On SIGTERM it finishes the requests under way.
#include <tern/tern.h>

#include "common/service.h"
#include "http/server.h"

namespace {

http::Response only(std::string_view methods) {
  return {.status = HTTP_STATUS_METHOD_NOT_ALLOWED, .body = "Method Not Allowed\n", .allow = methods};
}

http::Response route(const http::Request& request) {
  if (request.path == "/") {
    if (request.method != HTTP_GET && request.method != HTTP_HEAD) return only("GET, HEAD");
    return {.body = "Hello, world!\n"};
  }
  if (request.path == "/echo") {
    if (request.method != HTTP_POST) return only("POST");
    return {.body = std::string(request.body)};
  }
  return {.status = HTTP_STATUS_NOT_FOUND, .body = "Not Found\n"};
}

}  // namespace

int main(int argc, char** argv) {
  return tern::run([&] {
    return service::serve(argc, argv, "127.0.0.1:8080", [](const auto& conn, const auto& shutdown) {
      http::serve_connection(conn, shutdown, route);
    });
  });
}
