// An API gateway. Each request asks an HTTP service and a gRPC one at once, under one deadline, and joins the answers.
#include <tern/tern.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "gateway/catalog.h"
#include "gateway/https.h"
#include "gateway/inventory.h"
#include "gateway/log.h"
#include "gateway/sessions.h"

namespace gateway {
namespace {

struct Options {
  HttpsOptions https{.address = "127.0.0.1:8443"};
  std::string catalog = "https://localhost:8444";
  std::string inventory = "https://localhost:8445";
  std::string upstream_roots;
  std::chrono::milliseconds deadline{2000};
};

struct UpstreamError : std::runtime_error {
  UpstreamError(const char* upstream, const std::exception& cause, unsigned status)
      : runtime_error(std::string(upstream) + ": " + cause.what()), status(status) {}

  unsigned status;  // For the client.
};

// Names the upstream in whatever `call` throws.
auto ask(const char* upstream, auto call) try { return call(); } catch (const std::system_error& error) {
  throw UpstreamError(upstream, error, error.code() == tern::Error::deadline_exceeded ? 504 : 502);
} catch (const std::exception& error) {
  throw UpstreamError(upstream, error, 502);
}

bool is_product_id(std::string_view text) {
  return !text.empty() && text.size() <= 64 &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == text.npos;
}

class Gateway {
 public:
  explicit Gateway(const Options& options)
      : deadline_(options.deadline),
        catalog_(options.catalog, options.upstream_roots),
        inventory_(options.inventory, options.upstream_roots) {}

  Response route(const Request& request) {
    constexpr std::string_view kProducts = "/products/";
    const bool is_product = request.path.starts_with(kProducts) && is_product_id(request.path.substr(kProducts.size()));
    if (!is_product && request.path != "/health") return {404};
    if (request.method != "GET" && request.method != "HEAD") return {405};
    if (is_product) return product_page(request, std::string(request.path.substr(kProducts.size())));
    return {.json = nlohmann::json{{"goroutines", tern::num_goroutines()}}.dump()};
  }

 private:
  Response product_page(const Request& request, const std::string& product) {
    const tern::Labels labels({{"route", "/products"}});
    const tern::Context context = request.context.with_timeout(deadline_);
    const tern::CancelGuard guard(context);

    std::optional<Listing> listing;
    int64_t stock = 0;
    try {
      tern::ErrGroup group(context);  // The first failure cancels the other call. `run` uses this goroutine.
      group.go([&] { listing = ask("catalog", [&] { return catalog_.find(product, group.context()); }); });
      group.run([&] { stock = ask("inventory", [&] { return inventory_.stock(product, group.context()); }); });
      group.wait();
    } catch (const UpstreamError& error) {
      log(error.what());
      return {error.status};
    }
    if (!listing) return {404};

    const tern::Ptr<Session> session = sessions_->open(request.session);
    nlohmann::json page;
    page["id"] = product;
    page["name"] = listing->name;
    page["price"] = listing->price;
    page["stock"] = stock;
    page["recent"] = session->visit(product);
    return {.json = page.dump(), .session = session->id() != request.session ? std::string(session->id()) : ""};
  }

  const std::chrono::milliseconds deadline_;
  const Catalog catalog_;
  const Inventory inventory_;
  const tern::Ptr<Sessions> sessions_ = tern::make<Sessions>();
};

int run(const Options& options) try {
  for (const std::string& url : {options.catalog, options.inventory}) {
    if (!url.starts_with("http://") && !url.starts_with("https://")) {
      throw std::invalid_argument("'" + url + "' is not an http or https URL");
    }
  }
  Gateway gateway(options);
  return serve_https(options.https, [&](const Request& request) { return gateway.route(request); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "cannot start: %s\n", error.what());
  return 1;
}

}  // namespace
}  // namespace gateway

int main(int argc, char** argv) {
  gateway::Options options;
  std::vector<service::Flag> flags = gateway::flags_of(options.https);
  flags.insert(flags.end(), {
                                {"catalog", "URL", &options.catalog, "The HTTP upstream"},
                                {"inventory", "URL", &options.inventory, "The gRPC upstream"},
                                {"upstream-ca", "FILE", &options.upstream_roots,
                                 "Whom to trust for the upstreams, in place of the system's list"},
                                {"deadline", "MS", &options.deadline, "How long the upstreams may take"},
                            });
  if (const auto status = service::parse_flags(argc, argv, flags)) return *status;
  return tern::run([&] { return gateway::run(options); });
}
