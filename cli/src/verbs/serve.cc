#include <memory>

#include "tern/dashboards/serve.h"
#include "tern/proto/json.h"
#include "tern/support/error.h"
#include "verb.h"

namespace tern::cli {
namespace {

struct Arguments {
  dashboards::ServerOptions server;
  bool json = false;
};

void run(const Arguments& arguments) {
  if (arguments.server.targets.empty() && arguments.server.patterns.empty()) {
    throw support::Error("give a target, or --discover '*' for every service on this machine; see `tern serve --help`");
  }
  dashboards::serve(arguments.server, [&](const v1::Serving& serving) {
    output((arguments.json ? proto::to_json(serving) : serving.url()) + '\n');
  });
}

}  // namespace

Verb serve_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "serve",
      .summary = "Serve a live dashboard, /metrics and /debug/pprof/ for one or more services",
      .details =
          R"(Prints the page's URL. Its token can also change settings, and is random unless TERN_DASHBOARD_TOKEN fixes it.
Give Prometheus TERN_READ_TOKEN, which can only read. TERN_TOKEN is for agents on TCP.
TERN_DASHBOARD_TOKEN_FILE, TERN_READ_TOKEN_FILE and TERN_TOKEN_FILE name files that hold them.
A target may be down; the page says why, and the server keeps trying. NAME=PID goes on with the service's next run.
The first target has /metrics and /debug/pprof/, and each has them under /t/NAME/; NAME=TARGET chooses
the name. /api/targets lists them for Prometheus's http_sd_configs.

Examples:
  tern serve cache=$(pidof cache)
  tern serve --discover '*'
  tern serve before.snapshot after.snapshot
  tern serve cache=unix:/run/cache/tern.sock db1:7071 --listen 127.0.0.1:8080)",
      .options = {{"TARGET", "", "A pid, a name, unix:PATH, HOST:PORT, or a recording or a snapshot",
                   &arguments->server.targets, true},
                  {"--discover", "PATTERN", "Also follow local services whose name matches, as in 'cache*'; repeatable",
                   &arguments->server.patterns},
                  {"--history", "FILE", "Where history is kept, or off; by default in ~/.local/state/tern",
                   &arguments->server.history},
                  {"--history-size", "SIZE", "The most that the history may take", &arguments->server.history_size},
                  {"--listen", "HOST:PORT", "Where to serve; port 0 picks a free one", &arguments->server.listen},
                  {"--allow-host", "NAME", "A DNS name by which browsers may reach the page; repeatable",
                   &arguments->server.allowed_hosts},
                  {"--public-url", "URL", "Where a proxy shows the page, as in https://ops.example.com/tern/",
                   &arguments->server.public_url},
                  {"--json", "", "Print both URLs, both tokens and the targets' paths as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
