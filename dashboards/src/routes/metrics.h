#pragma once

#include "fleet.h"
#include "http/errands.h"

namespace tern::dashboards {

// Each target's /metrics, and /api/targets for Prometheus's HTTP service discovery.
void add_metrics_routes(HttpServer& server, const Fleet& fleet, Errands& errands);

}  // namespace tern::dashboards
