#pragma once

#include <optional>

#include "fleet.h"
#include "http/base_url.h"
#include "http/errands.h"

namespace tern::dashboards {

// Each target's /metrics, and /api/targets for Prometheus's HTTP service discovery.
void add_metrics_routes(HttpServer& server, const Fleet& fleet, Errands& errands,
                        const std::optional<BaseUrl>& public_url);

}  // namespace tern::dashboards
