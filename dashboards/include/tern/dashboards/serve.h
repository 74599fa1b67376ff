// The web server: the page, its API, /metrics and /debug/pprof/.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tern/v1/dashboard.pb.h"

namespace tern::dashboards {

// The arguments of `tern serve`, whose help describes them.
struct ServerOptions {
  std::vector<std::string> targets;
  std::string listen = "127.0.0.1:7070";
  std::string public_url;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> patterns;
  std::string history;
  std::string history_size = "256MiB";
};

// Calls `ready` once it listens, and then serves until a signal ends it. Throws support::Error.
void serve(const ServerOptions& options, const std::function<void(const v1::Serving&)>& ready);

}  // namespace tern::dashboards
