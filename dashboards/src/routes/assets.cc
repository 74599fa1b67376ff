#include "routes/assets.h"

#include "http/http.h"

namespace tern::dashboards {

void add_asset_routes(HttpServer& server) {
  const auto file = [](const char* name, const char* content_type) {
    return [=](const Request& request) { request.reply(content_type, embedded_file(name)); };
  };
  server.route("/", file("index.html", "text/html; charset=utf-8"));
  server.route("/t/*", [](const Request& request) { request.redirect_into(request.path().substr(3)); });
  // A browser fetches these without the token. They are the same in every copy of Tern.
  server.route("/app.js", file("app.js", "text/javascript; charset=utf-8"), Role::stranger);
  server.route("/app.css", file("app.css", "text/css; charset=utf-8"), Role::stranger);
  server.route("/icon.svg", file("icon.svg", "image/svg+xml"), Role::stranger);
}

}  // namespace tern::dashboards
