#include <memory>

#include "json.h"
#include "tern/agent/error.h"
#include "tern/agent/secrets.h"
#include "tern/agent/text.h"
#include "uri.h"
#include "verb.h"
#include "web/access.h"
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
  bool json = false;
};

agent::BoundSocket bind_listener(const std::string& listen) {
  const bool bare_port = agent::parse_integer<uint16_t>(agent::trim(listen)).has_value();
  const auto address = agent::Address::parse(bare_port ? "127.0.0.1:" + std::string(agent::trim(listen)) : listen);
  if (address.is_unix()) throw agent::Error("--listen takes HOST:PORT, since a browser cannot open a unix socket");
  return agent::bind_tcp(address, "--listen");
}

void run(const Arguments& arguments) {
  std::string token = agent::token_from_environment();
  if (token.empty()) token = agent::random_id();
  auto [socket, address] = bind_listener(arguments.listen);
  const Access access(token, arguments.allowed_hosts);
  Fleet fleet(arguments.targets);

  HttpServer server(std::move(socket), access);
  add_asset_routes(server);
  Feed feed(server, fleet);
  Errands errands(server);
  add_metrics_routes(server, fleet, errands);
  add_pprof_routes(server, fleet, errands);

  if (!address.is_loopback()) {
    notify("beyond loopback, the token and the data cross the network in the clear; put a TLS proxy in front");
  }
  if (address.host == "0.0.0.0" || address.host == "::") address.host = "127.0.0.1";
  v1::Serving serving;
  serving.set_url("http://" + address.text() + "/?token=" + uri_encode(token));
  serving.set_token(token);
  for (const Fleet::Member& member : fleet.members()) serving.add_target_paths(member.path);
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
  tern serve cache=unix:/run/cache/tern.sock db1:7071 --listen 127.0.0.1:8080)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->targets},
                  {"--listen", "HOST:PORT", "Where to serve; port 0 picks a free one", &arguments->listen},
                  {"--allow-host", "NAME", "A DNS name by which browsers may reach the page; repeatable",
                   &arguments->allowed_hosts},
                  {"--json", "", "Print the URL, the token and the targets' paths as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::dashboards
