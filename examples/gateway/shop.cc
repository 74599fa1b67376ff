// Upstreams to try the gateway with: a catalog over HTTPS, and an inventory over gRPC with the same certificate.
#include <tern/grpc.h>
#include <tern/tern.h>

#include <cstdio>

#include "gateway/files.h"
#include "gateway/https.h"
#include "gateway/log.h"
#include "inventory.grpc.pb.h"

namespace gateway {
namespace {

struct Options {
  HttpsOptions https{.address = "127.0.0.1:8444"};
  std::string inventory = "127.0.0.1:8445";
  std::chrono::milliseconds delay{200};
};

void work(const Options& options, const tern::Context& context) {
  const tern::Context working = context.with_timeout(options.delay);
  working.done().recv();
}

// Only the products item-1, item-2 and so on exist.
Response list(const Options& options, const Request& request) {
  log("catalog for ", request.caller_id);
  work(options, request.context);
  constexpr std::string_view kItems = "/products/item-";
  if (!request.path.starts_with(kItems)) return {404};
  const std::string number(request.path.substr(kItems.size()));
  if (number.empty() || number.find_first_not_of("0123456789") != number.npos) return {404};
  return {.json = R"({"name":"Item )" + number + R"(","price":)" + std::to_string(100 * number.size()) + "}"};
}

int run(const Options& options) try {
  tern::rpc::Handlers handlers;
  handlers.add<shop::Inventory>("GetStock",
                                [&](tern::rpc::Call& call, const shop::StockRequest& request, shop::Stock& stock) {
                                  log("inventory for ", call.metadata("x-request-id").value_or(""));
                                  work(options, call.context());
                                  stock.set_count(std::ssize(request.product()));
                                });
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs = {{read_file(options.https.tls.key_file), read_file(options.https.tls.certificate_file)}};
  if (!options.https.tls.client_roots_file.empty()) {
    tls.pem_root_certs = read_file(options.https.tls.client_roots_file);
    tls.client_certificate_request = GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  const tern::rpc::Server inventory = tern::rpc::serve(options.inventory, grpc::SslServerCredentials(tls), handlers);
  log("inventory on ", inventory.address());
  return serve_https(options.https, [&](const Request& request) { return list(options, request); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "cannot start: %s\n", error.what());
  return 1;
}

}  // namespace
}  // namespace gateway

int main(int argc, char** argv) {
  gateway::Options options;
  std::vector<service::Flag> flags = gateway::flags_of(options.https);
  flags.insert(flags.end(), {{"inventory", "HOST:PORT", &options.inventory, "Where to serve gRPC"},
                             {"delay", "MS", &options.delay, "How long each answer takes"}});
  if (const auto status = service::parse_flags(argc, argv, flags)) return *status;
  return tern::run([&] { return gateway::run(options); });
}
