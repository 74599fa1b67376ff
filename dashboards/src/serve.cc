#include "tern/dashboards/serve.h"

#include <sys/resource.h>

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

// Each target takes two, and the usual soft limit of 1,024 exists only for the sake of select().
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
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

void add_chores(HttpServer& server, Fleet& fleet, Store& store) {
  using namespace std::chrono_literals;
  server.every(2s, [&store] { store.commit(); });
  server.every(30s, [&fleet, &store] {
    for (const auto& member : fleet.members()) member->history().save();
    store.drop_expired(support::unix_time());
  });
  server.every(2s, [&fleet] { fleet.discover(); });
}

}  // namespace

void serve(const ServerOptions& options, const std::function<void(const v1::Serving&)>& ready) {
  raise_descriptor_limit();
  const Tokens tokens = Tokens::from_environment();
  const auto public_url = options.public_url.empty() ? std::nullopt : std::optional(BaseUrl::parse(options.public_url));
  std::vector<std::string> allowed_hosts = options.allowed_hosts;
  if (public_url) allowed_hosts.push_back(public_url->authority);
  auto [socket, address] = bind_listener(options.listen);
  const Access access(tokens, allowed_hosts);
  const std::unique_ptr<Store> store = open_store(options);
  Fleet fleet(options.targets, options.patterns, *store);

  HttpServer server(std::move(socket), access);
  add_asset_routes(server);
  Feed feed(server, fleet);
  Errands errands(server);
  add_api_routes(server, fleet, errands);
  add_chores(server, fleet, *store);
  add_metrics_routes(server, fleet, errands, public_url);
  add_pprof_routes(server, fleet, errands);

  if (!address.is_loopback()) {
    support::notify("beyond loopback, the token and the data cross the network in the clear; put a TLS proxy in front");
  }
  if (address.host == "0.0.0.0" || address.host == "::") address.host = "127.0.0.1";
  if (public_url) support::notify("listening on http://" + address.text() + " for the proxy");
  // It names its target, so that a link outlives a change in their order.
  const std::string root = public_url.value_or(BaseUrl{"http", address.text()}).text();
  const auto url_with = [&](const std::string& token) {
    const auto first = fleet.find("");
    return root + "?token=" + client::uri_encode(token) + (first ? "&target=" + first->path_name() : "");
  };
  v1::Serving serving;
  serving.set_url(url_with(tokens.control));
  serving.set_token(tokens.control);
  serving.set_read_url(url_with(tokens.read));
  serving.set_read_token(tokens.read);
  for (const auto& member : fleet.members()) serving.add_target_paths("/t/" + member->path_name());
  ready(serving);
  server.run();
}

}  // namespace tern::dashboards
