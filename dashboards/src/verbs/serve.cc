#include <filesystem>
#include <memory>

#include "json.h"
#include "tern/agent/error.h"
#include "tern/agent/secrets.h"
#include "tern/agent/socket.h"
#include "tern/agent/text.h"
#include "tern/base/fields.h"
#include "tern/base/settings_syntax.h"
#include "uri.h"
#include "verb.h"
#include "web/access.h"
#include "web/api.h"
#include "web/assets.h"
#include "web/feed.h"
#include "web/fleet.h"
#include "web/http.h"
#include "web/metrics.h"
#include "web/pprof.h"

namespace tern::dashboards {
namespace {

struct Arguments {
  std::vector<std::string> targets;
  std::string listen = "127.0.0.1:7070";
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> patterns;
  std::string history;
  std::string history_size = "256MiB";
  bool json = false;
};

agent::BoundSocket bind_listener(const std::string& listen) {
  const bool bare_port = base::to_integer<uint16_t>(agent::trim(listen)).has_value();
  const auto address = agent::Address::parse(bare_port ? "127.0.0.1:" + std::string(agent::trim(listen)) : listen);
  if (address.is_unix()) throw agent::Error("--listen takes HOST:PORT, since a browser cannot open a unix socket");
  return agent::bind_tcp(address, "--listen");
}

// One for each port, since servers that run together cannot share a file.
std::string default_history_file(const std::string& listen) {
  std::filesystem::path directory = agent::environment("XDG_STATE_HOME");
  if (directory.empty()) directory = std::filesystem::path(agent::environment("HOME")) / ".local/state";
  if (!directory.is_absolute()) throw agent::Error("neither XDG_STATE_HOME nor HOME names a directory for the history");
  std::error_code ignored;
  std::filesystem::create_directories(directory /= "tern", ignored);
  return directory / ("history-" + std::string(agent::trim(listen.substr(listen.rfind(':') + 1))) + ".db");
}

std::unique_ptr<Store> open_store(const Arguments& arguments) {
  const auto size = base::parse_size(arguments.history_size);
  if (!size || size.value < Store::kLeastSize)
    throw agent::Error("--history-size takes a size from 1MiB up, such as 1GiB");
  // Memory is dearer than disk.
  const auto in_memory = [&] {
    return std::make_unique<Store>(Store::kInMemory, std::min(size.value, int64_t{64} << 20));
  };
  if (arguments.history == "off") return in_memory();
  if (!arguments.history.empty())
    return std::make_unique<Store>(std::filesystem::absolute(arguments.history), size.value);
  try {
    return std::make_unique<Store>(default_history_file(arguments.listen), size.value);
  } catch (const agent::Error& error) {
    notify(std::string(error.what()) + ". History is kept in memory meanwhile");
    return in_memory();
  }
}

void add_chores(HttpServer& server, Fleet& fleet, Store& store, const std::vector<std::string>& patterns) {
  using namespace std::chrono_literals;
  server.every(2s, [&store] { store.commit(); });
  server.every(30s, [&fleet, &store] {
    for (const auto& member : fleet.members()) member->history().save();
    store.drop_expired(base::unix_time());
  });
  if (patterns.empty()) return;
  fleet.discover(patterns);
  server.every(2s, [&fleet, &patterns] { fleet.discover(patterns); });
}

void run(const Arguments& arguments) {
  if (arguments.targets.empty() && arguments.patterns.empty()) {
    throw agent::Error("give a target, or --discover '*' for every service on this machine; see `tern serve --help`");
  }
  std::string token = agent::token_from_environment();
  if (token.empty()) token = agent::random_id();
  auto [socket, address] = bind_listener(arguments.listen);
  const Access access(token, arguments.allowed_hosts);
  const std::unique_ptr<Store> store = open_store(arguments);
  Fleet fleet(arguments.targets, *store);

  HttpServer server(std::move(socket), access);
  add_asset_routes(server);
  Feed feed(server, fleet);
  Errands errands(server);
  add_api_routes(server, fleet, errands);
  add_chores(server, fleet, *store, arguments.patterns);
  add_metrics_routes(server, fleet, errands);
  add_pprof_routes(server, fleet, errands);

  if (!address.is_loopback()) {
    notify("beyond loopback, the token and the data cross the network in the clear; put a TLS proxy in front");
  }
  if (address.host == "0.0.0.0" || address.host == "::") address.host = "127.0.0.1";
  v1::Serving serving;
  serving.set_url("http://" + address.text() + "/?token=" + uri_encode(token));
  serving.set_token(token);
  for (const auto& member : fleet.members()) serving.add_target_paths("/t/" + member->path_name());
  output((arguments.json ? to_json(serving) : serving.url()) + '\n');
  server.run();
}

}  // namespace

Verb serve_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "serve",
      .summary = "Serve a live dashboard, /metrics and /debug/pprof/ for one or more services",
      .details = R"(Prints the page's URL, which holds a token: TERN_TOKEN or TERN_TOKEN_FILE if set, else a random one.
A target may be down; the page says so, and the server keeps trying.
The first target has /metrics and /debug/pprof/, and each has them under /t/NAME/; NAME=TARGET chooses
the name. /api/targets lists them for Prometheus's http_sd_configs.

Examples:
  tern serve $(pidof cache)
  tern serve --discover '*'
  tern serve heap.snapshot
  tern serve cache=unix:/run/cache/tern.sock db1:7071 --listen 127.0.0.1:8080)",
      .options = {{"TARGET", "", "A pid, a name, unix:PATH, HOST:PORT, or a recording or a snapshot",
                   &arguments->targets, true},
                  {"--discover", "PATTERN", "Also follow local services whose name matches, as in 'cache*'; repeatable",
                   &arguments->patterns},
                  {"--history", "FILE", "Where history is kept, or off; by default in ~/.local/state/tern",
                   &arguments->history},
                  {"--history-size", "SIZE", "The most that the history may take", &arguments->history_size},
                  {"--listen", "HOST:PORT", "Where to serve; port 0 picks a free one", &arguments->listen},
                  {"--allow-host", "NAME", "A DNS name by which browsers may reach the page; repeatable",
                   &arguments->allowed_hosts},
                  {"--json", "", "Print the URL, the token and the targets' paths as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::dashboards
