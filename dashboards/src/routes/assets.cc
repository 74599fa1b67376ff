#include "routes/assets.h"

#include "http/http.h"

namespace tern::dashboards {

void add_asset_routes(HttpServer& server) {
  const auto file = [](const char* name, const char* content_type) {
    return [=](const Request& request) { request.reply(content_type, embedded_file(name)); };
  };
  server.route("/", file("index.html", "text/html; charset=utf-8"));
  // A browser fetches these without the token. They are the same in every copy of Tern.
  server.route("/app.js", file("app.js", "text/javascript; charset=utf-8"), Audience::anyone);
  server.route("/app.css", file("app.css", "text/css; charset=utf-8"), Audience::anyone);
  server.route("/icon.svg", file("icon.svg", "image/svg+xml"), Audience::anyone);
}

}  // namespace tern::dashboards
