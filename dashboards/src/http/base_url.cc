#include "http/base_url.h"

#include <event2/http.h>

#include <memory>

#include "tern/support/error.h"
#include "tern/support/text.h"

namespace tern::dashboards {

BaseUrl BaseUrl::parse(const std::string& text) {
  const std::unique_ptr<evhttp_uri, void (*)(evhttp_uri*)> uri(evhttp_uri_parse(text.c_str()), evhttp_uri_free);
  const auto part = [&](const char* (*get)(const evhttp_uri*)) -> std::string {
    const char* const found = uri ? get(uri.get()) : nullptr;
    return found == nullptr ? "" : found;
  };
  BaseUrl url{support::lower_case(part(evhttp_uri_get_scheme)), support::lower_case(part(evhttp_uri_get_host)),
              part(evhttp_uri_get_path)};
  if ((url.scheme != "http" && url.scheme != "https") || url.authority.empty() ||
      !(part(evhttp_uri_get_userinfo) + part(evhttp_uri_get_query) + part(evhttp_uri_get_fragment)).empty()) {
    throw support::Error("--public-url takes a URL such as https://ops.example.com/tern/, with no user or query");
  }
  if (const int port = evhttp_uri_get_port(uri.get()); port >= 0) url.authority += ':' + std::to_string(port);
  if (!url.path.ends_with('/')) url.path += '/';
  return url;
}

}  // namespace tern::dashboards
