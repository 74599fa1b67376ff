#include "tern/dashboards/serve.h"

#include <filesystem>
#include <memory>

#include "fleet.h"
#include "http/access.h"
#include "http/http.h"
#include "routes/api.h"
#include "routes/assets.h"
#include "routes/debug_pprof.h"
#include "routes/feed.h"
#include "routes/metrics.h"
#include "tern/base/fields.h"
#include "tern/base/settings_syntax.h"
#include "tern/client/uri.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"
#include "tern/support/notify.h"
#include "tern/support/secrets.h"
#include "tern/support/socket.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

support::BoundSocket bind_listener(const std::string& listen) {
  const bool bare_port = base::to_integer<uint16_t>(support::trim(listen)).has_value();
  const auto address = support::Address::parse(bare_port ? "127.0.0.1:" + std::string(support::trim(listen)) : listen);
  if (address.is_unix()) throw support::Error("--listen takes HOST:PORT, since a browser cannot open a unix socket");
  return support::bind_tcp(address, "--listen");
}

// One for each port, since servers that run together cannot share a file.
std::string default_history_file(const std::string& listen) {
  std::filesystem::path directory = support::environment("XDG_STATE_HOME");
  if (directory.empty()) directory = std::filesystem::path(support::environment("HOME")) / ".local/state";
  if (!directory.is_absolute())
    throw support::Error("neither XDG_STATE_HOME nor HOME names a directory for the history");
  std::error_code ignored;
  std::filesystem::create_directories(directory /= "tern", ignored);
  return directory / ("history-" + std::string(support::trim(listen.substr(listen.rfind(':') + 1))) + ".db");
}

std::unique_ptr<Store> open_store(const ServerOptions& options) {
  const auto size = base::parse_size(options.history_size);
  if (!size || size.value < Store::kLeastSize)
    throw support::Error("--history-size takes a size from 1MiB up, such as 1GiB");
  // Memory is dearer than disk.
  const auto in_memory = [&] {
    return std::make_unique<Store>(Store::kInMemory, std::min(size.value, int64_t{64} << 20));
  };
  if (options.history == "off") return in_memory();
  if (!options.history.empty()) return std::make_unique<Store>(std::filesystem::absolute(options.history), size.value);
  try {
    return std::make_unique<Store>(default_history_file(options.listen), size.value);
  } catch (const support::Error& error) {
    support::notify(std::string(error.what()) + ". History is kept in memory meanwhile");
    return in_memory();
  }
}

void add_chores(HttpServer& server, Fleet& fleet, Store& store, const std::vector<std::string>& patterns) {
  using namespace std::chrono_literals;
  server.every(2s, [&store] { store.commit(); });
  server.every(30s, [&fleet, &store] {
    for (const auto& member : fleet.members()) member->history().save();
    store.drop_expired(support::unix_time());
  });
  if (patterns.empty()) return;
  fleet.discover(patterns);
  server.every(2s, [&fleet, &patterns] { fleet.discover(patterns); });
}

}  // namespace

void serve(const ServerOptions& options, const std::function<void(const v1::Serving&)>& ready) {
  std::string token = support::token_from_environment();
  if (token.empty()) token = support::random_id();
  auto [socket, address] = bind_listener(options.listen);
  const Access access(token, options.allowed_hosts);
  const std::unique_ptr<Store> store = open_store(options);
  Fleet fleet(options.targets, *store);

  HttpServer server(std::move(socket), access);
  add_asset_routes(server);
  Feed feed(server, fleet);
  Errands errands(server);
  add_api_routes(server, fleet, errands);
  add_chores(server, fleet, *store, options.patterns);
  add_metrics_routes(server, fleet, errands);
  add_pprof_routes(server, fleet, errands);

  if (!address.is_loopback()) {
    support::notify("beyond loopback, the token and the data cross the network in the clear; put a TLS proxy in front");
  }
  if (address.host == "0.0.0.0" || address.host == "::") address.host = "127.0.0.1";
  v1::Serving serving;
  serving.set_url("http://" + address.text() + "/?token=" + client::uri_encode(token));
  serving.set_token(token);
  for (const auto& member : fleet.members()) serving.add_target_paths("/t/" + member->path_name());
  ready(serving);
  server.run();
}

}  // namespace tern::dashboards
