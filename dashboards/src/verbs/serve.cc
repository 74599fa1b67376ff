#include <memory>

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

namespace tern::dashboards {
namespace {

struct Arguments {
  std::vector<std::string> targets;
  std::string listen = "127.0.0.1:7070";
  std::vector<std::string> allowed_hosts;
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

  if (!address.is_loopback()) {
    notify("beyond loopback, the token and the data cross the network in the clear; put a TLS proxy in front");
  }
  if (address.host == "0.0.0.0" || address.host == "::") address.host = "127.0.0.1";
  output("http://" + address.text() + "/?token=" + uri_encode(token) + '\n');
  server.run();
}

}  // namespace

Verb serve_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "serve",
      .summary = "Serve a live dashboard of one or more services",
      .details = R"(Prints the page's URL, which holds a token: TERN_TOKEN or TERN_TOKEN_FILE if set, else a random one.
A target may be down; the page says so, and the server keeps trying.

Examples:
  tern serve $(pidof cache)
  tern serve unix:/run/cache/tern.sock db1:7071 --listen 127.0.0.1:8080)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->targets},
                  {"--listen", "HOST:PORT", "Where to serve; port 0 picks a free one", &arguments->listen},
                  {"--allow-host", "NAME", "A DNS name by which browsers may reach the page; repeatable",
                   &arguments->allowed_hosts}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::dashboards
