#pragma once

#include "web/errands.h"
#include "web/fleet.h"

namespace tern::dashboards {

// Each target's /metrics, and /api/targets for Prometheus's HTTP service discovery.
void add_metrics_routes(HttpServer& server, const Fleet& fleet, Errands& errands);

}  // namespace tern::dashboards
