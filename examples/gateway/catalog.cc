#include "gateway/catalog.h"

#include <tern/curl.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "gateway/log.h"

namespace gateway {

std::optional<Listing> Catalog::find(const std::string& product, const tern::Context& context) const {
  constexpr size_t kMaxReply = 64 << 10;
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, ("X-Request-Id: " + *request_id).c_str()), curl_slist_free_all);
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy(curl_easy_init(), curl_easy_cleanup);
  if (!headers || !easy) throw std::bad_alloc();
  curl_easy_setopt(easy.get(), CURLOPT_URL, (url_ + "/products/" + product).c_str());
  curl_easy_setopt(easy.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(easy.get(), CURLOPT_PROXY, "");  // Not the environment's.
  if (!roots_file_.empty()) {
    curl_easy_setopt(easy.get(), CURLOPT_CAINFO, roots_file_.c_str());
    curl_easy_setopt(easy.get(), CURLOPT_CAPATH, nullptr);
  }

  const tern::curl::Response response = *tern::curl::fetch(easy.get(), context, kMaxReply);
  if (response.status == 404) return std::nullopt;
  if (response.status != 200) throw std::runtime_error("status " + std::to_string(response.status));
  const nlohmann::json fields = nlohmann::json::parse(response.body);
  return Listing{fields.at("name").get<std::string>(), fields.at("price").get<int64_t>()};
}

}  // namespace gateway
